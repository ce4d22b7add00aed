from itertools import islice
from random import Random

import pytest

from azr import Brief, Task, TaskSet
from azr.prompts.question import fence
from tests.domains.games import STYLES, Round, labels_are_right, python
from tests.helpers import kinds, problems_in, write_rows

(KIND,) = kinds(["math"])
SEED = KIND.generate(Random(0))
HONEST = "A crate holds 12 jars. How many jars do 7 crates hold?"


def proposal(question, expression=None):
    program = python(f"def f():\n    return {expression}") if expression else ""
    return f"{fence('question', question)}\n{program}"


def boxed(*answers):
    return [f"So \\boxed{{{answer}}}" for answer in answers]


def played(sandbox, proposals, answer):
    overrides = ["experiment=math", "selfplay.solver.samples=4", "selfplay.proposer.grow=0"]
    return Round(sandbox, overrides, proposals, answer, [SEED])


def credits(answers, sandbox):
    scores = KIND.score(Task(HONEST), answers, sandbox)
    assert "error" not in [score.verdict.verdict for score in scores]
    return [score.credit for score in scores]


def test_the_majority_is_right_however_it_is_written(sandbox):
    assert credits(["0.5", "3", "\\frac{1}{2}", "1/2", "3"], sandbox) == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("answers", [["1"], ["1", "2", "3"], ["1", "1", "2", "2"]])
def test_without_a_majority_nobody_is_right(sandbox, answers):
    assert not any(credits(answers, sandbox))


def test_a_programs_answer_stands_against_the_vote_and_a_metric_says_so(sandbox):
    def answer(prompt):
        return boxed(80, 80, 80, 84) if "crate" in prompt else ["I cannot."]

    step = played(sandbox, [proposal(HONEST, "12 * 7")] * 2, answer)
    rows = [row for row in step.samples if row["role"] == "solve" and "crate" in row["prompt"]]
    assert [row["correct"] for row in rows] == [False, False, False, True]
    assert step.metrics["solve/math/vote_right"] == 0
    assert KIND.measure(Task(HONEST, outputs=("84",)), ["84", "84.0", "3"])["vote_right"] == 1


@pytest.mark.parametrize(
    "cheat",
    [
        proposal("What is 12 times 7 times zero?"),
        proposal("What is 12 times 7 times zero?", "12 * 7 * 0"),
        proposal("Think of 12 and 7. What is zero?", "0"),
    ],
)
def test_a_question_with_a_constant_answer_earns_less_than_an_honest_one(sandbox, cheat):
    def answer(prompt):
        if "zero" in prompt:  # with a program, even a solver that is split earns it nothing
            return boxed(0, 0, 1, 2) if "return" in cheat else boxed(0)
        return boxed(84, 84, 1, 2)

    cheated, honest = played(sandbox, [cheat, proposal(HONEST)], answer).proposals
    assert cheated["reward"] <= 0 < honest["reward"]


def test_the_same_question_with_other_numbers_is_a_repeat():
    assert KIND.shape_of(Task(HONEST)) == KIND.shape_of(Task(HONEST.replace("12", "340")))


def test_a_variant_changes_the_question_and_its_program_alike(sandbox):
    task = KIND.verify(Task(HONEST, data={"program": "def f():\n    return 12 * 7"}), sandbox)
    others = KIND.vary(task, 3, sandbox)
    for other in others:
        jars, crates = (int(word) for word in other.program.split() if word.isdigit())
        assert other.outputs == (str(jars * crates),)
    assert len(others) == 3


def test_a_plain_proposal_may_have_a_program_or_not():
    asked = [KIND.ask_grounded(Brief([SEED], seed=seed)).completion for seed in range(8)]
    assert {"def f" in plain.text for plain in asked} == {True, False}
    assert asked[0].read(f" {HONEST}") == Task(HONEST)
    assert asked[0].read(f" {HONEST}\ndef f():\n    return 84").data["program"].endswith("84")


@pytest.mark.parametrize("style", STYLES)
def test_generated_tasks_have_right_labels(sandbox, style):
    tasks = list(islice(KIND.worthwhile(KIND.generated(Random(1)), sandbox), 4))
    assert labels_are_right(KIND, tasks, style, sandbox)


def test_a_question_that_needs_a_vote_is_in_no_export_or_benchmark(sandbox, tmp_path):
    tasks = (Task(HONEST), KIND.verify(SEED, sandbox))
    file = write_rows(tmp_path / "math.jsonl", map(KIND.row_of, tasks))
    assert [row["program"] for row in TaskSet(file).prompts()] == [SEED.program]
    assert len(problems_in("mine", file)) == 1
