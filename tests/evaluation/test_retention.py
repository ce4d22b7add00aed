import json

import pytest

import azr
from tests.helpers import SMOKE_MODEL

SMALL = ("experiment=smoke", "eval.benchmarks=[retention]", "selfplay.max_seeds=8", "run.steps=1")


def score(tmp_path, name, *keys):
    keys = ["benchmarks=[retention]", "limit=20", f"output={tmp_path / name}", *keys]
    return azr.evaluate(keys).results["retention"]["pass@1"]


@pytest.mark.slow
def test_a_model_retains_itself_and_loses_what_a_harsh_run_overwrites(tmp_path, capsys):
    run = tmp_path / "run"
    result = azr.train(
        [*SMALL, "learner.lr=0.05", "sampler.max_logprob_gap=null", f"run.dir={run}"]
    )
    before, after = (row["eval/retention/pass@1"] for row in result.history)
    assert before > 0.95 and after < 0.7 and "moved far from its start" in capsys.readouterr().err

    assert score(tmp_path, "recorded", f"model.path={run}") == after
    assert score(tmp_path, "named", f"model.path={run}", f"start={SMOKE_MODEL}") == after
    replies = json.loads((run / "retention.json").read_text())
    azr.train([*SMALL, "run.steps=2", f"run.dir={run}"])  # it still compares with the start
    assert json.loads((run / "retention.json").read_text()) == replies


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([f"model.path={SMOKE_MODEL}"], "Add start=MODEL"),
        (["model.path=http://127.0.0.1:1/v1", "model.name=x"], "a model that runs here"),
        ([f"model.path={SMOKE_MODEL}", "start=x", "benchmarks=[heldout]"], "start has no effect"),
    ],
)
def test_without_both_models_it_is_refused(tmp_path, keys, message):
    with pytest.raises(azr.UserError, match=message):
        score(tmp_path, "out", *keys)
