import os
import re
import subprocess
import sys
import tomllib

import pytest
import requests

from tests.helpers import ROOT


def test_the_azr_wheel_depends_on_all_that_the_standalone_sandbox_does():
    whole, alone = (
        tomllib.loads((ROOT / path).read_text())["project"]
        for path in ("pyproject.toml", "sandbox/pyproject.toml")
    )
    assert set(alone["dependencies"]) <= set(whole["dependencies"])
    assert alone["version"] == whole["version"]


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_works_in_any_folder(tmp_path):
    uv, site = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "site"
    subprocess.run(
        [*uv, "build", "--python", sys.executable, "--out-dir", tmp_path, ROOT], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, wheel],
        check=True,
    )
    assert {path.parent.name for path in site.glob("*/__init__.py")} == {
        "azr",
        "azr_sandbox",
        "azr_selfplay",
    }
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    def azr(line):
        subprocess.run([site / "bin/azr", *line.split()], check=True, **place)

    azr("seed source=generator count=4 output=seeds")
    azr("train experiment=smoke selfplay.seeds=seeds run.steps=1 eval.limit=1 run.dir=run")
    assert f"{site}/azr/_data/models/smoke" in (tmp_path / "run/config.yaml").read_text()
    assert (tmp_path / "run/report.html").exists()
    azr("eval responses=run/eval/step-000001 benchmarks=[heldout]")

    command = [site / "bin/azr-sandbox", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **place) as service:
        try:
            url = next(m[0] for line in service.stderr if (m := re.search(r"http://\S+", line)))
            reply = requests.post(f"{url}/run_code", json={"code": "print(6 * 7)"}, timeout=60)
        finally:
            service.terminate()
    assert reply.json()["run_result"]["stdout"] == "42\n"
