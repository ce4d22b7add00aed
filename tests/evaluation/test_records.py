"""An evaluation's folder says what really happened, whatever changes between two commands."""

import json
import os
import shutil
from contextlib import ExitStack

import pytest

import azr
from azr.cli import main
from azr.data.lock import hold
from azr.evaluation.comparison import compare, differences
from azr.evaluation.folder import EvalFolder
from azr.graders.problem import Problem
from tests.helpers import ROOT, SMOKE_MODEL, read_rows, write_rows
from tests.sampler.serving import Mock

OLD_RUN = ROOT / "tests/releases/0.2.0"


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(rows, output="out", **settings):
        data = write_rows(tmp_path / "mine.jsonl", rows) if isinstance(rows, list) else rows
        own = {"benchmarks": ["mine"], "data.mine": data, "grader": "exact"}
        return azr.evaluate(own | {"output": tmp_path / output} | settings).results["mine"]

    return evaluate


@pytest.fixture
def server():
    with Mock(lambda _: "1") as server:
        server.settings = {"model.path": server.url, "model.name": "m"}
        yield server


def questions(*golds):
    return [{"question": f"Number {n}?", "answer": gold} for n, gold in enumerate(golds)]


def saved(path, *texts):
    return write_rows(path, [{"id": n, "response": text} for n, text in enumerate(texts)])


def test_only_a_corrected_gold_is_graded_again_and_on_the_stored_response(
    evaluate, server, tmp_path, monkeypatch
):
    before = evaluate(questions("1", "2"), **server.settings)
    (tmp_path / "out/endpoint.log").unlink()
    graded, score = [], Problem.score
    monkeypatch.setattr(Problem, "score", lambda p, *rest: graded.append(p.id) or score(p, *rest))
    after = evaluate(questions("1", "1"), **server.settings)
    assert (before["pass@1"], after["pass@1"], graded, len(server.asked)) == (0.5, 1, ["1"], 2)
    assert before["data_digest"] != after["data_digest"]
    assert [row["correct"] for row in read_rows(tmp_path / "out/mine.jsonl")] == [[True], [True]]


def test_an_edited_grader_grades_again(evaluate, server, tmp_path):
    results = []
    for score in (0, 1):
        (tmp_path / f"rule{score}.py").write_text(f"def grade(**_):\n    return {score}\n")
        grader = f"{tmp_path / f'rule{score}.py'}:grade"
        results.append(evaluate(questions("1"), grader=grader, **server.settings))
    assert [result["pass@1"] for result in results] == [0, 1] and len(server.asked) == 1
    assert f"plugin {grader}" in results[1]["grading"]


def test_a_changed_system_message_is_not_resumed(evaluate, server):
    def rows(system):
        turns = [{"role": "system", "content": system}, {"role": "user", "content": "Well?"}]
        return [{"prompt": turns, "answer": "1"}]

    evaluate(rows("Say 1."), **server.settings)
    with pytest.raises(azr.UserError, match="the data has changed"):
        evaluate(rows("Say 2."), **server.settings)


def test_one_evaluation_holds_a_folder_at_a_time(evaluate, server, tmp_path):
    def second(_):
        with pytest.raises(azr.UserError, match="Another process"), ExitStack() as stack:
            hold(tmp_path / "out", stack, "output")
        return "1"

    server.say = second
    assert evaluate(questions("1"), **server.settings, endpoint={"retries": 0})["pass@1"] == 1
    with ExitStack() as stack, pytest.raises(azr.UserError, match="choose another output"):
        hold(tmp_path / "out", stack, "output")
        evaluate(questions("1"), **server.settings)


def test_a_users_own_settings_file_is_not_overwritten(evaluate, server, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/settings.json").write_text('{"theme": "dark"}')
    with pytest.raises(azr.UserError, match="is no evaluation's"):
        evaluate(questions("1"), **server.settings)


def test_other_responses_never_replace_a_folders_scores(evaluate, tmp_path):
    rows, folder = questions("1"), EvalFolder(tmp_path / "out")
    evaluate(rows, responses=saved(tmp_path / "a.jsonl", "1"))
    with pytest.raises(azr.UserError, match=r"holds the scores of responses=.*a\.jsonl"):
        evaluate(rows, responses=saved(tmp_path / "b.jsonl", "2"))
    assert folder.results()["mine"]["pass@1"] == 1
    assert folder.settings()["responses"].endswith("a.jsonl")

    assert evaluate(rows, responses=saved(tmp_path / "a.jsonl", "2"))["pass@1"] == 0
    earlier = EvalFolder(tmp_path / "out/replaced-1")
    assert earlier.results()["mine"]["pass@1"] == 1 and earlier.rows("mine")[0]["correct"] == [True]


def test_an_empty_cell_is_an_empty_response(evaluate, tmp_path):
    (tmp_path / "r.csv").write_text("id,response\n0,\n1,1\n")
    result = evaluate(questions("1", "1"), responses=tmp_path / "r.csv")
    assert (result["pass@1"], result["unparsed"]) == (0.5, 0.5)


def test_copies_of_a_question_are_samples_of_one_problem(evaluate, tmp_path):
    rows = questions(*["1"] * 9, *["2"] * 21) * 8
    responses = saved(tmp_path / "r.jsonl", *["1"] * 240)
    result = evaluate(rows, responses=responses)
    assert (result["n"], result["samples"], result["pass@8"]) == (30, 8, pytest.approx(0.3))
    assert result["interval"] == pytest.approx([0.167, 0.479], abs=1e-3)
    assert len(read_rows(tmp_path / "out/mine.jsonl")) == 240

    few = evaluate(rows, "few", responses=responses, limit=2)
    assert (few["n"], few["samples"]) == (2, 8)
    shutil.copytree(tmp_path / "out", tmp_path / "old")
    old = ("id", "responses", "correct", "parsed", "digest")
    stored = read_rows(tmp_path / "old/mine.jsonl")
    write_rows(tmp_path / "old/mine.jsonl", [{name: row[name] for name in old} for row in stored])
    assert compare(EvalFolder(tmp_path / "old"), EvalFolder(tmp_path / "out"))["mine"]["n"] == 30


def test_one_question_with_two_golds_is_two_problems(evaluate, tmp_path):
    rows = [{"question": "Pick one.", "answer": gold} for gold in "12"]
    assert evaluate(rows, responses=saved(tmp_path / "r.jsonl", "1", "1"))["n"] == 2


def test_a_comparison_names_other_golds(evaluate, tmp_path):
    for gold in "12":
        evaluate(questions(gold), gold, responses=saved(tmp_path / "r.jsonl", "1"))
    one, two = EvalFolder(tmp_path / "1"), EvalFolder(tmp_path / "2")
    assert differences(one, two) == ["mine has other problems or gold answers in each"]
    assert differences(one, one) == []


def test_a_suites_average_follows_a_member_that_is_scored_again(tmp_path):
    def result(score):
        return {"pass@1": score, "interval": [score, score], "n": 1}

    folder = EvalFolder(tmp_path)
    folder.write_results({n: result(0) for n in ("humaneval_plus", "mbpp_plus", "livecodebench")})
    folder.write_results({"mbpp_plus": result(0.75)})
    assert folder.results()["code_average"]["pass@1"] == 0.25


def test_the_results_say_when_confinement_was_weaker(evaluate, tmp_path):
    responses = saved(tmp_path / "r.jsonl", "1")
    result = evaluate(questions("1"), responses=responses, sandbox={"kernel": False})
    assert "does not confine a program's writes" in result["weaker_confinement"]


def test_a_runs_buffer_is_a_benchmark(evaluate, tmp_path):
    buffer = OLD_RUN / "buffers/code_o.jsonl"
    responses = saved(tmp_path / "r.jsonl", read_rows(buffer)[0]["output"], "None")
    result = evaluate(buffer, responses=responses)
    assert (result["pass@1"], list(result["kinds"])) == (0.5, ["code_o"])


@pytest.mark.slow
def test_an_export_and_a_folder_of_buffers_are_the_same_benchmark(evaluate, server, tmp_path):
    assert main(["share", str(OLD_RUN), "buffers", "--output", str(tmp_path / "tasks")]) == 0
    sources = {"export": tmp_path / "tasks", "buffers": OLD_RUN / "buffers"}
    export, buffers = (evaluate(path, name, **server.settings) for name, path in sources.items())
    assert export["kinds"] == buffers["kinds"] and len(export["kinds"]) == 3


@pytest.mark.slow
def test_a_local_model_is_known_by_its_content_and_an_old_folder_resumes(evaluate, tmp_path):
    model = shutil.copytree(SMOKE_MODEL, tmp_path / "model")
    own, file = {"model.path": model, "max_tokens": 4}, tmp_path / "out/settings.json"
    first = evaluate(questions("1"), **own)
    old = json.loads(file.read_text()) | {"format": 1, "weights": "0123456789abcd"}
    del old["inputs"]
    file.write_text(json.dumps(old))
    assert evaluate(questions("1"), **own) == first

    later = file.stat().st_mtime + 60
    os.utime(model / "model.safetensors", (later, later))
    assert evaluate(questions("1"), **own) == first
    settings = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(settings | {"rms_norm_eps": 0.1}))
    with pytest.raises(azr.UserError, match=r"with model\.path settings="):
        evaluate(questions("1"), **own)
    file.write_text(json.dumps(old))
    with pytest.raises(azr.UserError, match="with weights="):
        evaluate(questions("1"), **own)
