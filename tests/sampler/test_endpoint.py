"""A model behind an OpenAI-compatible URL, in evaluation and as the proposer."""

import shutil
from itertools import count, cycle

import pytest

import azr
from tests.helpers import SMOKE_MODEL, read_rows, write_rows
from tests.sampler.serving import Mock, transformers_serve

SECRET = "sk-never-written"
PROPOSAL = "```python\ndef f(x):\n    return [x] * 3 + [x % 7]\n```\n```input\nf(4)\n```"


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    rows = [{"question": f"What is {n} + 0?", "answer": str(n % 2)} for n in range(6)]
    settings = {"benchmarks": ["mine"], "data.mine": write_rows(tmp_path / "mine.jsonl", rows)}
    settings |= {"grader": "exact", "samples": 2, "model.name": "m", "output": tmp_path / "scores"}
    return lambda url, **more: azr.evaluate(settings | {"model.path": url} | more).results["mine"]


def test_it_retries_keeps_to_its_concurrency_and_stores_no_key(evaluate, tmp_path):
    faults = iter([429, 500, 503])
    with Mock(lambda _: next(faults, "1")) as server:
        assert evaluate(server.url, endpoint={"concurrency": 3})["pass@1"] == 0.5
    assert len(server.answered) == 12 and 1 < server.most_at_once <= 3
    assert server.keys == {f"Bearer {SECRET}"}
    assert not any(SECRET in file.read_text() for file in (tmp_path / "scores").iterdir())


def test_a_resume_pays_for_nothing_twice(evaluate):
    calls = count()
    with Mock(lambda _: "1" if next(calls) < 5 else 500) as server:
        with pytest.raises(azr.RunError, match="asks for nothing twice"):
            evaluate(server.url, endpoint={"retries": 1})
        server.say = lambda _: "1"
        assert evaluate(server.url)["n"] == 6
    assert len(server.answered) == len({str(body) for body in server.answered}) == 12


@pytest.mark.parametrize(("status", "advice"), [(401, "OPENAI_API_KEY"), (404, "ends in /v1")])
def test_a_refusal_says_what_to_do_and_hides_the_key(evaluate, status, advice):
    with Mock(lambda _: status) as server, pytest.raises(azr.UserError, match=advice) as error:
        evaluate(server.url)
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    ("url", "more", "message"),
    [
        ("http://me:pw@127.0.0.1:9/v1", {}, "no credentials"),
        ("http://127.0.0.1:9/v1", {"model.name": None}, "set model.name"),
        ("http://127.0.0.1:9/v1", {"model.precision": "float32"}, "no effect on an endpoint"),
        (SMOKE_MODEL, {}, "model.name has no effect"),
    ],
)
def test_settings_that_do_not_fit_are_refused(evaluate, url, more, message):
    with pytest.raises(azr.UserError, match=message):
        evaluate(url, **more)


def settings(url, name, folder):
    own = {"model": url, "model_name": name, "prompts": 2, "samples": 2}
    small = {"experiment": "smoke", "eval.benchmarks": [], "run.steps": 1, "run.dir": folder}
    return small | {"selfplay": {"kinds": ["code_o"], "max_seeds": 8, "proposer": own}}


def test_an_endpoint_proposes_and_only_the_solver_trains(tmp_path):
    replies = cycle([PROPOSAL, "no idea"])
    with Mock(lambda _: next(replies)) as server:
        given = settings(server.url, "m", tmp_path) | {"selfplay.proposer.style": "direct"}
        with azr.Trainer(given) as trainer:
            step = trainer.step()
        shutil.rmtree(tmp_path / "checkpoints"), shutil.rmtree(tmp_path / "model")
        again = azr.train(given)  # as after a kill before the first checkpoint
    assert len(server.answered) == 4 and "messages" in server.answered[0]
    assert "[x % 7]" in again.tasks[-1]["program"]
    assert step.episodes and not any("propose" in episode.group for episode in step.episodes)


@pytest.mark.slow
def test_a_real_server_scores_as_the_model_does_here_and_can_propose(tmp_path):
    scoring = {"benchmarks": ["validation"], "limit": 4, "prompt.style": "plain", "max_tokens": 24}
    here = azr.evaluate(
        scoring
        | {"model.path": SMOKE_MODEL, "model.precision": "float32", "output": tmp_path / "here"}
    )
    with transformers_serve(SMOKE_MODEL) as url:
        served = {"model.path": url, "model.name": SMOKE_MODEL, "output": tmp_path / "served"}
        there = azr.evaluate(scoring | served)
        result = azr.train(
            settings(url, SMOKE_MODEL, tmp_path / "run") | {"selfplay.proposer.samples": 6}
        )
    ours, theirs = (read_rows(r.output_dir / "validation.jsonl") for r in (here, there))
    assert [row["responses"] for row in ours] == [row["responses"] for row in theirs]
    assert result.history[1]["propose/code_o/valid"] > 0
