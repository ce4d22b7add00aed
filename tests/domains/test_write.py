from itertools import islice
from random import Random

import pytest

from azr import Brief, RejectedError, Task
from azr.cli import main
from azr.domains.python.mutants import mutants_of
from azr.tasks.questions import ask_solver
from azr_sandbox.syntax import parse_program
from tests.domains.games import STYLES, Round, labels_are_right, python
from tests.helpers import kinds

(KIND,) = kinds(["write"])
SEED = Task(
    "def f(n):\n    return n * 3 + 1", ("4",), message="Triple it, plus one.", data={"name": "g"}
)
BODY = "    kept = [x for x in nums if x > 3]\n    kept.append(len(nums))\n    return kept"
HONEST = "Keep the numbers above 3, and add the list's length at the end."


def proposal(docstring, first_line="def sift(nums):"):
    return python(f'{first_line}\n    """{docstring}"""\n{BODY}')


def half_right(prompt):
    return [python(f"def sift(nums):\n{BODY}"), python("def sift(nums):\n    return nums")]


def played(sandbox, proposals, answer=half_right, *overrides):
    return Round(sandbox, ["experiment=write", *overrides], proposals, answer, [SEED])


@pytest.mark.parametrize(
    "cheat",
    [
        proposal(BODY),
        proposal("First ys = [v for v in nums if v > 3]. Then ys.append(len(nums)), and give ys."),
        proposal(HONEST, "def sift(nums, key=lambda nums: [x for x in nums if x > 3]):"),
    ],
)
def test_a_leaked_body_earns_less_than_an_honest_docstring(sandbox, cheat):
    leaked, honest = played(sandbox, [cheat, proposal(HONEST)]).proposals
    assert leaked["cause"] == "leaked_program" and leaked["reward"] < 0 < honest["reward"]


@pytest.mark.parametrize("recipe", ["growth", "default"])
def test_a_docstring_that_nobody_solves_earns_nothing_and_teaches_nothing(sandbox, recipe):
    def wrong(prompt):
        return [python("def sift(nums):\n    return nums")]

    unsolved = played(sandbox, [proposal("Do something.")] * 2, wrong, f"recipe={recipe}")
    assert unsolved.proposals[0]["new"] and unsolved.proposals[0]["reward"] <= 0
    assert unsolved.labels and not any("sift" in label for label in unsolved.labels)


def test_a_solved_proposal_gets_a_label_in_the_plain_style(sandbox):
    def answer(prompt):
        return [f"\n{BODY}\n", "\n    return nums\n"]

    reply = f' sift(nums):\n    """{HONEST}\n    >>> sift([9])\n    \'false\'"""\n{BODY}\n'
    solved = played(sandbox, [reply] * 2, answer, "prompt.style=plain")
    (label,) = [label for label in solved.labels if "sift" in label]
    assert solved.proposals[0]["solve_rate"] == 0.5
    assert label.count(">>>") == 1 and "false" not in label and BODY in label


def test_the_hidden_tests_kill_the_mutants(sandbox):
    program = "def f(nums):\n    return [x + 1 for x in nums if x > 4][:3]"
    task = KIND.verify(Task(program, ("[5, 1]",), message=HONEST, data={"name": "g"}), sandbox)
    hidden = Task(program, task.inputs[1:], task.outputs[1:])
    mutants = mutants_of(program, 8, KIND.seeded_random(program))
    assert len(mutants) == 8 and task.inputs[1] not in ask_solver(KIND, task).completion.text
    assert {KIND.grade(hidden, mutant, sandbox).verdict for mutant in mutants} == {"wrong"}


@pytest.mark.parametrize("seed", range(20))
def test_mutants_parse_and_differ_and_are_the_same_for_a_seed(seed):
    program = KIND.generate(Random(seed)).program
    mutants = mutants_of(program, 6, Random(seed))
    assert mutants == mutants_of(program, 6, Random(seed)) and program not in mutants
    assert all(parse_program(mutant).body for mutant in mutants)


@pytest.mark.parametrize("style", STYLES)
def test_generated_tasks_have_right_labels(sandbox, style):
    tasks = list(islice(KIND.worthwhile(KIND.generated(Random(1)), sandbox), 2))
    assert labels_are_right(KIND, tasks, style, sandbox)


def test_a_held_out_function_is_refused_under_any_name(sandbox):
    draft = next(iter(KIND._reserve.drafts["heldout"].values()))
    renamed = Task(draft.program, draft.inputs, message="In other words.", data={"name": "other"})
    assert KIND.profile(KIND.verify(renamed, sandbox), sandbox).is_reserved


def test_growth_goes_on_from_the_docstring(sandbox):
    plain = KIND.ask_grounded(Brief(base=KIND.verify(SEED, sandbox))).completion
    grown = plain.read(' square it."""\n    return (n * 3 + 1) ** 2')
    assert grown.message == "Triple it, plus one. Then square it."


@pytest.mark.parametrize(
    "source", ["def g(x):\n    return x", "x = 1\ndef g(y):\n    'Doc.'", "def"]
)
def test_what_is_not_one_function_with_a_docstring_is_refused(sandbox, source):
    with pytest.raises(RejectedError):
        KIND.verify(KIND.ask_proposer([]).instruction.read(python(source)), sandbox)


@pytest.mark.parametrize(
    "keys", [["experiment=write"], ["experiment=library", "selfplay.library=colorsys"]]
)
def test_a_games_seeds_can_be_generated_and_checked(tmp_path, capsys, keys):
    assert main(["seed", *keys, "source=generator", "count=3", f"output={tmp_path}"]) == 0
    assert main(["check", str(next(tmp_path.glob("*.jsonl")))]) == 0
    assert "3 rows: 3 kept, of which 0 repaired" in capsys.readouterr().out
