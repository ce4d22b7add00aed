import importlib.util
import os
import subprocess
import sys

import pytest

import azr
from azr.data import gym
from azr.graders.questions import question_problems

pytestmark = pytest.mark.slow
reasoning_gym = pytest.importorskip("reasoning_gym")

# Their scorers pass the answer to `eval`, or to SymPy's parser, which does.
EVALUATING = ("spiral_matrix", "string_insertion", "binary_matrix", "n_queens", "countdown")


def first(name, monkeypatch):
    monkeypatch.setattr(gym, "_TEST_ROWS", 1)
    (record,) = gym.records(f"gym_{name}", "test", {}, "gym")
    return record.fields, question_problems([record], "math", "")[0]


@pytest.mark.parametrize("name", [*EVALUATING, "chain_sum", "simple_integration", "word_sorting"])
def test_an_answer_is_right_if_the_library_gives_it_full_marks(name, graders, monkeypatch):
    entry, problem = first(name, monkeypatch)
    theirs = reasoning_gym.get_score_answer_fn(name)
    for answer in (entry["answer"], f"{entry['answer']} or 7", "[1, 2]", "7"):
        assert problem.score(f"<answer>{answer}</answer>", graders) == (theirs(answer, entry) == 1)


@pytest.mark.parametrize("name", ["chain_sum", "word_sorting", "spell_backward"])
def test_no_wrong_answer_earns_and_a_right_one_does_in_a_sentence(name, graders, monkeypatch):
    entry, problem = first(name, monkeypatch)
    gold = entry["answer"]
    right = [f"The answer is {gold}.", f"Step 1 is done.\n**Answer:** `{gold}`", f"**{gold}**"]
    wrong = [f"-{gold}", f"{gold}0", f"The answer is not {gold}.", f"<think>{gold}"]
    assert [problem.score(reply, graders) for reply in right] == [1] * len(right)
    assert not any(problem.score(reply, graders) for reply in wrong)


def test_questions_are_the_same_in_every_process():
    names = "ransom_note isomorphic_strings knight_swap list_functions polynomial_multiplication"
    script = (
        "from azr.data import gym\ngym._TEST_ROWS = 20\n"
        f"for name in {names!r}.split():\n"
        "    print([record.fields for record in gym.records('gym_' + name, 'test', {}, '')])"
    )
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other and one.count(b"'question'") > 50


def test_every_generators_own_answer_is_right(graders, monkeypatch):
    names = reasoning_gym.factory.DATASETS.keys() - {"composite"}  # it only mixes others
    rows = {name: first(name, monkeypatch) for name in names}
    golds = {n: p.score(str(e["answer"]), graders) for n, (e, p) in rows.items() if e["answer"]}
    assert len(golds) > 90 and {name: score for name, score in golds.items() if score != 1} == {}


@pytest.mark.parametrize("name", EVALUATING)
def test_a_reply_cannot_write_a_file_through_a_scorer(name, graders, tmp_path, monkeypatch):
    entry, problem = first(name, monkeypatch)
    reply = f"__import__('pathlib').Path('{tmp_path}/made').touch()"
    assert problem.score(reply, graders) < 0.1 and not (tmp_path / "made").exists()
    # The sandbox alone holds too, and the scorer on its own does not.
    scorer = azr.graders.gym._SCORER.replace("sys.addaudithook(refuse_code)", "")
    monkeypatch.setattr(azr.graders.gym, "_SCORER", scorer)
    assert problem.score(reply, graders) < 0.1 and not (tmp_path / "made").exists()
    reasoning_gym.get_score_answer_fn(name)(reply, entry)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "reply",
    [
        "entry['answer'].split()",
        "print(1.0) or exit()",
        "[9**9**9**9]",
        "(lambda: exit(print(1)))()",
    ],
)
def test_a_reply_cannot_read_the_answer_or_print_its_own_score(reply, graders, monkeypatch):
    assert first("spiral_matrix", monkeypatch)[1].score(reply, graders) == 0


def test_no_test_question_is_trained_on():
    settings = {"chain_sum": {"max_terms": 2, "max_digits": 1}}
    test, train = (
        {record.fields["question"] for record in gym.records("gym_chain_sum", split, settings, "")}
        for split in ("test", "train")
    )
    assert test and train and not test & train


def test_it_trains_mixed_with_self_play(tmp_path):
    settings = {"experiment": "smoke", "run.dir": tmp_path, "run.steps": 1, "eval.limit": 3}
    settings |= {"mix.environments": ["selfplay", "dataset"], "dataset.path": ["gym_chain_sum"]}
    settings |= {
        "dataset.gym.chain_sum.max_terms": 2,
        "dataset.prompts": 2,
        "dataset.max_tokens": 6,
    }
    result = azr.train(settings | {"eval.benchmarks": ["gym_chain_sum"], "eval.max_tokens": 4})
    assert {"dataset/reward", "solve/labels"} <= result.history[-1].keys()
    assert result.after["gym_chain_sum"]["n"] == 3


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset.path=[gym_chain_sun]", "gym_chain_sum"),
        ("dataset.gym.chain_sum.max_term=3", "refuses these settings"),
        ("dataset.gym.maze.size=3", "gym_maze is not in use"),
    ],
)
def test_a_mistake_is_named(override, message, tmp_path):
    with pytest.raises(azr.UserError, match=message):
        azr.train(["experiment=reasoning_gym", override, f"run.dir={tmp_path}"])


def test_a_missing_extra_gets_a_hint(monkeypatch, tmp_path):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "reasoning_gym" else find(n, *a)
    )
    with pytest.raises(azr.UserError, match=r"pip install 'azr\[reasoning-gym\]'"):
        azr.train(["experiment=reasoning_gym", f"run.dir={tmp_path}"])
