import os
import subprocess
import sys
import tomllib

import pytest

from tests.helpers import ROOT


def test_the_azr_wheel_depends_on_all_that_the_standalone_sandbox_does():
    whole, alone = (
        tomllib.loads((ROOT / path).read_text())["project"]
        for path in ("pyproject.toml", "sandbox/pyproject.toml")
    )
    assert set(alone["dependencies"]) <= set(whole["dependencies"])
    assert alone["version"] == whole["version"]


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_trains_in_any_folder(tmp_path):
    uv, site = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "site"
    subprocess.run(
        [*uv, "build", "--python", sys.executable, "--out-dir", tmp_path, ROOT], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, wheel],
        check=True,
    )
    assert {path.parent.name for path in site.glob("*/__init__.py")} == {"azr", "azr_sandbox"}
    command = [site / "bin/azr", "train", "experiment=smoke", "run.steps=1", "eval.limit=1"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert (
        f"{site}/azr/_data/models/smoke"
        in (tmp_path / "runs/smoke-default/config.yaml").read_text()
    )
