"""A model behind an OpenAI-compatible URL, in evaluation and as the proposer."""

import json
import shutil
from itertools import count, cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import azr
from azr.sampler.endpoint_replies import message_of, whole_text
from azr_sandbox.replies.layout import answer_block
from tests.helpers import SMOKE_MODEL, read_rows, write_rows
from tests.sampler.serving import Mock, chat, transformers_serve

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


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        *((chat("0", why), why) for why in ("abort", "error", "insufficient_system_resource")),
        (chat(None, None), "finish reason None"),
        ((200, {"error": {"message": "upstream is overloaded", "code": 502}}), "overloaded"),
        ((200, {"choices": [{"error": {"message": "cut"}, "finish_reason": "stop"}]}), "cut"),
        ((200, {"choices": []}), "no choices"),
    ],
)
def test_a_failure_with_status_200_is_retried_and_never_kept(evaluate, tmp_path, failure, told):
    with Mock(lambda _: failure) as server:
        with pytest.raises(azr.RunError, match=told):
            evaluate(server.url, endpoint={"retries": 0})
        assert not (tmp_path / "scores/endpoint.log").exists()
        failures = iter([failure] * 3)
        server.say = lambda _: next(failures, "1")
        assert evaluate(server.url)["pass@1"] == 0.5
    assert len(server.answered) == 12


def test_a_failure_that_an_old_folder_kept_is_asked_for_again(evaluate, tmp_path):
    log, scores = tmp_path / "scores/endpoint.log", tmp_path / "scores/mine.jsonl"
    with Mock(lambda body: "aborted" if "is 1 +" in str(body) else "1") as server:
        assert evaluate(server.url)["pass@1"] == pytest.approx(2 / 6)
        finishes = {"aborted": "abort", "1": "stop"}
        write_rows(log, [r | {"format": 1, "finish": finishes[r["text"]]} for r in read_rows(log)])
        old = ("id", "responses", "correct", "parsed", "cut_off", "digest")
        write_rows(scores, [{name: row[name] for name in old} for row in read_rows(scores)])
        server.say = lambda _: "1"
        assert evaluate(server.url)["pass@1"] == evaluate(server.url)["pass@1"] == 0.5
    assert len(server.asked) == 14 and "abort" not in log.read_text() + scores.read_text()


@pytest.mark.parametrize(
    "refusal",
    [
        lambda name: (400, {"error": {"message": f"'{name}' is not supported", "param": name}}),
        lambda name: (400, {"error": f"Unknown name {name}"}),
        lambda name: (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", name]}]}),
    ],
)
def test_refused_parameters_are_left_out_and_the_results_say_so(evaluate, refusal):
    refused = ("max_tokens", "temperature", "seed", "stop")

    def say(body):
        return next((refusal(n) for n in refused if n in body), "</think><answer>1</answer> More.")

    own = {"prompt.style": "think", "max_tokens": 99, "endpoint.concurrency": 1}
    with Mock(say) as server:
        result, again = evaluate(server.url, **own), evaluate(server.url, **own)
    assert result == again and result["pass@1"] == 0.5 and len(server.asked) == 12 + 4
    assert server.answered[0].keys() == {"model", "messages", "max_completion_tokens", "top_p"}
    assert sorted(result["not_sent"]) == sorted(refused)
    sent = [result["settings"][key] for key in ("temperature", "top_p", "max_completion_tokens")]
    assert sent == [None, 1, 99]


@pytest.mark.parametrize(
    "refusal",
    [(400, {"error": {"message": f"filtered, so we stop. {SECRET}"}}), chat("", "content_filter")],
)
def test_a_refused_prompt_is_counted_apart_and_asked_again_later(evaluate, refusal):
    with Mock(lambda body: refusal if "is 2 +" in str(body) else "1") as server:
        result = evaluate(server.url, **{"prompt.style": "think"})
        assert (result["n"], result["pass@1"], list(result["refused"])) == (5, 0.6, ["2"])
        assert "filter" in result["refused"]["2"] and SECRET not in json.dumps(result)
        assert "not_sent" not in result
        server.say = lambda _: "1"
        healed = evaluate(server.url, **{"prompt.style": "think"})
    assert healed["n"] == 6 and "refused" not in healed and len(server.answered) == 12


def test_a_refused_length_can_be_lowered_in_the_same_folder(evaluate):
    too_long = 400, {"message": "'max_tokens' or 'max_completion_tokens' is too large: 8096"}
    with Mock(lambda body: too_long if body["max_tokens"] > 100 else "1") as server:
        with pytest.raises(azr.UserError, match=r"too large.*lower max_tokens"):
            evaluate(server.url)
        assert evaluate(server.url, max_tokens=100)["n"] == 6


THOUGHT = "Is it <answer>0</answer>, after </think>? No."
HIDDEN = {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 5}}
PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]},
    *({"type": "text", "text": text} for text in ("<answer>1", "</answer>")),
]


@pytest.mark.parametrize(
    "reply",
    [
        chat("<answer>1", reasoning_content=THOUGHT),
        chat("\n<answer>1</answer>", reasoning=THOUGHT),
        chat("<answer>1</answer>", usage=HIDDEN),
        chat(PARTS),
    ],
)
def test_reasoning_that_comes_apart_is_read_as_reasoning(evaluate, tmp_path, reply):
    with Mock(lambda _: reply) as server:
        assert evaluate(server.url, **{"prompt.style": "think"})["pass@1"] == 0.5
    assert answer_block(read_rows(tmp_path / "scores/mine.jsonl")[0]["responses"][0]) == "1"


def test_reasoning_alone_is_no_answer(evaluate):
    with Mock(lambda _: chat(None, "length", reasoning_content="1")) as server:
        result = evaluate(server.url)
    assert (result["pass@1"], result["cut_off"]) == (0, 1)


def test_a_stop_string_that_ends_the_reasoning_is_no_longer_sent(evaluate):
    def say(body):
        return chat(None if "stop" in body else "<answer>1</answer>", reasoning="Use <answer>")

    with Mock(say) as server:
        result = evaluate(server.url, **{"prompt.style": "think"})
    assert (result["pass@1"], result["not_sent"]) == (0.5, ["stop"])


TAGS = st.lists(st.sampled_from(["<think>", "</think>", "<answer>", "</answer>", "x", "\n"]))


@given(TAGS.map("".join))
def test_no_reasoning_changes_the_answer(reasoning):
    assert answer_block(whole_text("<answer>1</answer>", reasoning, ["</answer>"])) == "1"


@given(
    st.recursive(
        st.none() | st.integers() | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=6,
    )
)
def test_an_error_of_any_layout_becomes_one_line(error):
    assert len(message_of(error).splitlines()) <= 1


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
def test_an_endpoint_proposes_in_the_think_style_and_may_be_cut_off_or_refuse(tmp_path):
    good = chat(f"<answer>{PROPOSAL}</answer>", reasoning_content="Let me see.")
    replies = cycle([good, chat(None, "length", reasoning_content="Hm"), 400, chat("x", "length")])
    with Mock(lambda _: next(replies)) as server:
        given = settings(server.url, "m", tmp_path) | {"selfplay.proposer.style": "think"}
        metrics = azr.train(given).history[-1]
    assert metrics["propose/code_o/valid"] == pytest.approx(1 / 3)
    counts = ("rejected/cut_off", "rejected/endpoint", "sandbox/faults")
    assert [metrics[name] for name in counts] == [2, 1, 0]


@pytest.mark.slow
def test_a_frozen_proposer_may_think_while_the_solver_does_not(tmp_path):
    given = settings("frozen", None, tmp_path) | {"selfplay.proposer.style": "think"}
    del given["selfplay"]["proposer"]["model_name"]
    metrics = azr.train(given | {"prompt.max_tokens": 2000, "selfplay.proposer.max_tokens": 40})
    assert "propose/unaided" in metrics.history[-1] and "solve/unaided" not in metrics.history[-1]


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
