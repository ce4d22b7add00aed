"""What each release stored must open in this one. The folders in releases/ never change."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

import azr
from azr.cli import main
from azr.config.migration import FORMAT_KEY, REMOVED
from azr.config.schema import Config
from azr.config.stored import flat
from azr.runs.history import settings_of
from azr.runs.stored import StoredRun
from azr.trainer.launch import named_config
from scripts.write_public_names import exported_names
from tests.helpers import ROOT, read_rows

RELEASES = sorted(path.name for path in (ROOT / "tests/releases").iterdir())


@pytest.fixture(params=RELEASES)
def run(request, tmp_path):
    return shutil.copytree(ROOT / "tests/releases" / request.param, tmp_path / "run")


def test_its_run_resumes_with_all_of_its_state(run):
    overrides = (run / "overrides.txt").read_text().split()
    logged, tasks = read_rows(run / "metrics.jsonl"), read_rows(run / "buffers/code_o.jsonl")
    azr.train([*overrides, f"run.dir={run}", "run.steps=3", "learner.lr=0"])
    assert json.loads((run / "run.json").read_text())["resumed_from"] == [2]
    assert read_rows(run / "metrics.jsonl")[:-1] == logged
    now = read_rows(run / "buffers/code_o.jsonl")
    assert [row["snippet"] for row in now[: len(tasks)]] == [row["snippet"] for row in tasks]
    policies = list(run.glob("checkpoints/step-000002/*policy-*.safetensors"))
    assert policies
    for path in policies:
        old, new = load_file(path), load_file(run / "checkpoints/step-000003" / path.name)
        assert all(torch.equal(old[name], new[name]) for name in old if name.startswith("weights/"))
        assert {int(new[name]) for name in old if name.startswith("step/")} == {3}


def test_its_config_is_migrated_to_exactly_todays_keys(run):
    """A new key needs a value for old runs in azr/config/migration.py, and a removed one a step."""
    assert flat(StoredRun(run).settings()).keys() == {FORMAT_KEY, *settings_of(Config())}


def test_its_command_gives_the_settings_that_it_had(run):
    overrides = [*(run / "overrides.txt").read_text().split(), f"run.dir={run}"]
    had = StoredRun(run).history().at(2).settings | {"run.dir": str(run)}
    assert settings_of(named_config(overrides, None, None)) == had


@pytest.mark.parametrize("run", ["0.1.0"], indirect=True)
def test_a_run_in_the_think_style_goes_on_without_the_help_and_labels_that_came_later(run):
    stored = run / "config.yaml"
    stored.write_text(stored.read_text().replace("style: plain", "style: think"))
    overrides = [
        *(run / "overrides.txt").read_text().split(),
        "prompt.style=think",
        f"run.dir={run}",
    ]
    for _ in range(2):  # a resume writes the config anew
        config = named_config(overrides, None, None)
        assert not config.selfplay.cold_start.enabled and config.selfplay.labels.fade_at == 0
        stored.write_text(config.to_yaml())
    asked = named_config([*overrides, "selfplay.cold_start.enabled=true"], None, None)
    assert asked.selfplay.cold_start.enabled


def test_the_other_commands_read_it(run, tmp_path, capsys):
    assert main(["report", str(run)]) == 0
    assert main(["compare", *map(str, sorted(run.glob("eval/*")))]) == 0
    assert main(["share", str(run), "adapter", "--output", str(tmp_path / "adapter")]) == 0
    capsys.readouterr()
    assert main(["check", str(run / "buffers/code_f.jsonl"), "--json"]) == 0
    checked = json.loads(capsys.readouterr().out)
    assert checked["kept"] == checked["rows"] > checked["repaired"] == 0


@pytest.mark.parametrize("release", RELEASES)
def test_the_names_flags_and_keys_that_its_docs_show_are_still_there(release):
    promised = json.loads((ROOT / f"tests/public_names/{release}.json").read_text())
    now = exported_names()
    assert not promised.keys() - now.keys()
    for name, old in promised.items():
        if old is None:  # a class that users receive, and never make
            continue
        if " " in name:  # flags and keys, which have no order
            assert set(old) <= {*now[name], *REMOVED}, name
            continue
        kept, added = now[name][: len(old)], now[name][len(old) :]
        assert len(kept) == len(old), name
        assert all(new in (was, f"{was}=") for was, new in zip(old, kept, strict=True)), name
        assert all(new.endswith("=") for new in added), name
