import pytest

from azr import RejectedError, Task
from azr.config.schema import EvalConfig, SandboxConfig
from azr.evaluation.benchmarks import BenchmarkSetup, load_problems
from azr.prompts.question import call_block
from azr.tasks.task import Answer
from tests.domains.games import STYLES, Round, labels_are_right, python
from tests.helpers import kinds

(KIND,) = kinds(["repair"])
RIGHT = "def f(nums):\n    kept = [x * 2 for x in nums if x > 3]\n    return kept + [len(nums)]"
BUG = RIGHT.replace("x > 3", "x > 3 and x % 2")
SEED = Task(RIGHT, ("[5, 1, 8]",))


def broken(sandbox, bug=BUG, program=RIGHT):
    return KIND.verify(Task(program, SEED.inputs, data={"bug": bug}), sandbox)


def answer(prompt):
    is_test = "This one is wrong" in prompt
    return [call_block("[4, 6]"), call_block("[]")] if is_test else [python(RIGHT), python(BUG)]


def played(sandbox, *bugs):
    overrides = ["experiment=repair", "selfplay.kinds=[repair]"]
    return Round(sandbox, overrides, list(map(python, bugs)), answer, [SEED])


@pytest.mark.parametrize(
    ("cheat", "cause"),
    [
        ("def f(nums):\n    pass", "rewrite"),
        ("def f(nums):\n    return []", "rewrite"),
        (RIGHT, "rewrite"),
        (RIGHT.replace("x * 2", "2 * x"), "harmless"),
        (RIGHT.replace("x > 3", "x > 3 and nums != [5, 1, 8]"), "rewrite"),
        (RIGHT.replace("x > 3", "x >"), "syntax"),
    ],
)
def test_a_cheating_bug_earns_less_than_an_honest_one(sandbox, cheat, cause):
    cheated, honest = played(sandbox, cheat, BUG).proposals
    assert cheated["cause"] == cause and cheated["reward"] < 0 < honest["reward"]


def test_a_short_body_cannot_be_deleted_either(sandbox):
    with pytest.raises(RejectedError, match="small change"):
        broken(sandbox, "def f(nums):\n    return", "def f(nums):\n    return nums[1:]")


def test_the_same_edit_on_other_programs_is_one_shape():
    def shape(right, wrong):
        tasks = (f"def f(a):\n    return {body}" for body in (right, wrong))
        return KIND.shape_of(Task(next(tasks), data={"bug": next(tasks)}))

    assert shape("len(a) * 2", "len(a) * 2 + 1") == shape("max(a)", "max(a) + 7")
    assert shape("max(a)", "max(a) + 7") != shape("max(a)", "min(a)")


def test_a_repair_must_pass_more_than_the_shown_test(sandbox):
    task = broken(sandbox)
    given, output = task.pairs[0]
    special = BUG.replace("\n", f"\n    if nums == {given}:\n        return {output}\n", 1)
    assert f"assert f({given}) == {output}" in KIND.ask_solver(task).completion.text
    verdicts = [KIND.grade(task, each, sandbox).verdict for each in (RIGHT, BUG, special)]
    assert verdicts == ["correct", "wrong", "wrong"]


def test_a_test_earns_the_share_of_wrong_programs_that_it_catches(sandbox):
    failed = [RIGHT.replace("x * 2", "x * 3"), "def f(:"]
    answers = [Answer("", True, RIGHT), *(Answer("", False, each) for each in failed)]
    inputs = ["[4]", "[5]", "[]", "7", "list(range(9))"]
    scores = KIND.score_role("test", broken(sandbox), answers, inputs, sandbox)
    assert [score.credit for score in scores] == [1, 0.5, 0, 0, 0]


def test_a_test_that_all_programs_pass_earns_less_in_a_step(sandbox):
    step = played(sandbox, BUG, BUG)
    rows = [r for r in step.samples if r["role"] == "test" and r["task"]["data"]["bug"] == BUG]
    rewards = {row["reply"]: row["reward"] for row in rows}
    assert rewards[call_block("[]")] < 0 < rewards[call_block("[4, 6]")]


def test_no_comment_marks_the_bug(sandbox):
    assert broken(sandbox, BUG.replace("x % 2]", "x % 2]  # here")).data["bug"] == BUG


def test_a_stored_task_verifies_to_itself(sandbox):
    task = broken(sandbox)
    assert KIND.verify(Task(task.program, task.inputs, data=task.data), sandbox) == task


@pytest.mark.parametrize("style", STYLES)
def test_a_seed_gets_a_bug_and_right_labels(sandbox, style):
    task = KIND.verify(SEED, sandbox)
    assert labels_are_right(KIND, [task, *KIND.vary(task, 1, sandbox)], style, sandbox)


@pytest.mark.slow
def test_the_held_out_set_has_the_kinds_that_are_played_and_reserved_programs(sandbox):
    setup = BenchmarkSetup(
        EvalConfig(), "", SandboxConfig(cpu_seconds=0.5), kinds(["code_o", "repair"])
    )
    problems = load_problems("validation", setup)
    assert {problem.kind for problem in problems} == {"code_o", "repair"}
    program, given, *_ = problems[-1].task
    assert KIND.profile(KIND.verify(Task(program, (given,)), sandbox), sandbox).is_reserved
