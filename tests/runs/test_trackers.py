"""Each tracker's real client, offline."""

import json
import sys
from contextlib import suppress
from unittest.mock import MagicMock

import pytest

import azr
from azr.config.schema import Config, TrackConfig
from azr.runs.trackers import Trackers
from tests.helpers import Notes, read_rows

SMALL = ["experiment=smoke", "eval.benchmarks=[]", "selfplay.kinds=code_o"]
SECRET = "0123456789abcdef" * 2 + "01234567"


@pytest.mark.slow
def test_each_tracker_gets_metrics_and_samples_across_a_resume(tmp_path, monkeypatch, capfd):
    for name in ("wandb", "tensorboard", "swanlab"):
        pytest.importorskip(name)
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name in ("WANDB", "SWANLAB"):
        monkeypatch.setenv(f"{name}_MODE", "offline")
    for name in ("WANDB_API_KEY", "SWANLAB_API_KEY", "HF_TOKEN", "AZR_SANDBOX_TOKEN"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    run = tmp_path / "run"
    for steps in (1, 2):
        to = "track.to=[wandb,tensorboard,swanlab]"
        azr.train([*SMALL, to, f"run.steps={steps}", f"run.dir={run}"])
    said = capfd.readouterr()
    assert "Not logging" not in said.err and not said.out

    logs = list(run.glob("wandb/offline-run-*/*.wandb"))
    assert [log.stem for log in logs] == [
        f"run-{json.loads((run / 'run.json').read_text())['id']}"
    ] * 2
    assert all(b"solve/code_o/correct" in log.read_bytes() for log in logs)
    table = json.loads(next(run.glob("wandb/*/files/media/table/samples*")).read_text())
    assert table["data"][0][2].startswith("def f")

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    logged = [(row["step"], row["learner/loss"]) for row in read_rows(run / "metrics.jsonl")[1:]]
    assert [(e.step, pytest.approx(e.value)) for e in events.Scalars("learner/loss")] == logged
    assert len(events.Tensors("samples/text_summary")) == 2

    logs = list(run.glob("swanlab/*/*.swanlab"))
    assert len(logs) == 2 and all(b"solve/code_o/correct" in log.read_bytes() for log in logs)

    files = (file.read_bytes() for file in run.rglob("*") if file.is_file())
    assert SECRET not in said.err and not any(SECRET.encode() in data for data in files)


def test_a_trackers_failure_does_not_stop_training(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.setattr("torch.utils.tensorboard.SummaryWriter.add_scalar", lambda *_: 1 / 0)
    azr.train([*SMALL, "track.to=[wandb,tensorboard]", "run.steps=1", f"run.dir={tmp_path}"])
    said = capsys.readouterr().err
    assert "pip install 'azr[wandb]'" in said and said.count("Not logging to tensorboard") == 1


@pytest.mark.parametrize(("failure", "exit_code"), [(None, 0), (ZeroDivisionError, 1)])
def test_wandb_is_told_of_a_crash(monkeypatch, failure, exit_code):
    monkeypatch.setitem(sys.modules, "wandb", wandb := MagicMock())
    config = Config(track=TrackConfig(["wandb"]))
    with suppress(ZeroDivisionError), Trackers(config, "id", 0, Notes()):
        if failure:
            raise failure
    wandb.init.return_value.finish.assert_called_once_with(exit_code=exit_code)
