"""What a new game can rely on, each shown in real steps."""

import json

import pytest

from tests.domains.scripted_steps import Steps
from tests.helpers import ROOT, write_rows

KINDS = f"{ROOT}/tests/domains/own_kinds.py"
TRIPLE = "[x, x + 100, 3]"


def python_game(sandbox, kinds, calls, *overrides, parameters="x"):
    """The proposer writes each of `calls`: what a function returns, and an input for it."""
    proposals = [f"({parameters}):\n    return {body}\n\nprint(f({x}))  #" for body, x in calls]
    return Steps(
        sandbox,
        lambda prompt: [" 0\n"] if "assert" in prompt else proposals,
        f"selfplay.kinds=[{kinds}]",
        f"selfplay.proposer.samples={len(calls)}",
        *overrides,
    )


@pytest.fixture
def sums(sandbox, tmp_path):
    def game(kinds, proposals, answers, *overrides, seed=("1 + 1", "2"), verdicts=()):
        def say(prompt):
            replies = {"New": proposals, "Sol": answers, "Is ": verdicts}[prompt[:3]]
            return [f" {reply}\n" for reply in replies]

        seeds = write_rows(tmp_path / "seed.jsonl", [{"program": seed[0], "input": seed[1]}])
        listed = ",".join(f"{KINDS}:{kind}" for kind in kinds.split())
        settings = [f"selfplay.kinds=[{listed}]", f"selfplay.seeds={seeds}"]
        settings += [f"selfplay.proposer.samples={len(proposals)}"]
        return Steps(sandbox, say, *settings, f"selfplay.solver.samples={len(answers)}", *overrides)

    return game


def column(name, rows):
    return [row[name] for row in rows]


def test_a_python_kind_that_is_added_to_the_usual_ones_is_prompted(sandbox):
    step = python_game(sandbox, f"code_i,code_o,code_f,{KINDS}:Terse", [(TRIPLE, 4)]).next()
    assert column("kind", step.rows("propose")) == ["code_o", "terse"]
    assert step.rows("solve", "terse")


def test_a_kind_whose_name_starts_like_ours_keeps_its_data_on_resume(sandbox):
    first, resumed = (python_game(sandbox, f"{KINDS}:Marked", [(TRIPLE, 4)]) for _ in range(2))
    first.next()
    resumed.environment.load_state_dict(json.loads(json.dumps(first.environment.state_dict())))
    assert resumed.tasks("code_marked") == first.tasks("code_marked")
    assert resumed.tasks("code_marked")[-1].data == {"lines": 1}
    assert column("refusal", resumed.next().rows("propose")) == ["duplicate"]


@pytest.mark.parametrize(
    ("kind", "refusals"),
    [
        ("code_o", [None, "repeated_shape", "same_behaviour", None]),
        (f"{KINDS}:ByText", [None, None, None, None]),
        (f"{KINDS}:ByInput", [None, None, None, "repeated_shape"]),
    ],
)
def test_a_kinds_own_shape_alone_decides_what_is_a_repeat(sandbox, kind, refusals):
    calls = [(TRIPLE, 4), ("[x, x + 101, 3]", 5), ("list((x, x + 100, 3))", 6), ("[[x], 3]", 4)]
    step = python_game(sandbox, kind, calls, "selfplay.buffer.max_per_shape=1").next()
    assert column("refusal", step.rows("propose")) == refusals


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        (TRIPLE, (4, 9)),
        ("[x, 3] if x != 1234 else [x]", (4, 1234)),  # which no shared input is like
        ("[x, 3] if x != 1234 else [x]", (1234, 4)),
    ],
)
def test_a_program_with_another_input_of_the_same_types_is_a_repeat(sandbox, body, inputs):
    calls = [(body, given) for given in inputs]
    step = python_game(sandbox, "code_o", calls, "selfplay.buffer.max_per_shape=9").next()
    assert column("refusal", step.rows("propose")) == [None, "same_behaviour"]


def test_two_specifications_of_one_program_are_two_tasks(sandbox):
    def say(prompt):
        return [" A list\n", " Three numbers\n", " A list\n"]

    steps = Steps(sandbox, say, f"selfplay.kinds={KINDS}:Specified", "selfplay.proposer.samples=3")
    rows = steps.next().rows("propose")
    first, second, again = column("task_id", rows)
    assert first == again != second and column("refusal", rows) == [None, None, "duplicate"]
    assert [task.message for task in steps.tasks("specified")[-2:]] == ["A list", "Three numbers"]


def test_a_program_without_arguments_is_trivial_only_if_it_computes_nothing(sandbox):
    calls = [("sum(n * n for n in range(5))", ""), ("[1, 2]", "")]
    steps = python_game(sandbox, "code_o,code_i", calls, parameters="")
    assert column("refusal", steps.next().rows("propose")) == [None, "trivial"]
    assert steps.tasks("code_o")[-1].outputs == ("30",)
    assert not any(task.step for task in steps.tasks("code_i"))  # there is no input to find


def test_a_kind_can_use_the_math_grader(sums):
    step = sums("Sums", [r"Half of 1 = \frac{1}{2}"], ["0.5", "2/4", "0.6"]).next()
    assert column("correct", step.rows("solve")) == [True, True, False]


def test_a_kind_can_use_the_test_runner_and_broken_tests_cost_only_their_proposal(sums):
    proposals = ["assert f(2) == 4 and f(3) == 9 = x * x", "f(2) = x", "assert f( = x"]
    step = sums("Tested", proposals, ["x ** 2", "x + x"], seed=("assert f(1) == 1", "x")).next()
    assert column("correct", step.rows("solve")) == [True, False]
    assert column("reward", step.rows("propose")) == [0.5, -1, -1]
    assert step.metrics["rejected/tests"] == 2


def test_a_kind_can_score_a_groups_answers_together(sums):
    step = sums("Voted", ["6 * 7 = unknown"], ["42", "41", "42", "42"]).next()
    assert [e.reward for e in step.episodes if e.role == "solve"] == [0.75, -0.5, 0.75, 0.75]
    assert column("solve_rate", step.rows("propose")) == [0.5625]


def test_a_kinds_own_limits_bind_it_and_no_other(sums):
    steps = sums("Compared Limited", ["2 + 2 = 4", "2 + 2 = four", "3 + 3 = 6"], ["4", "5"])
    step = steps.next()
    sizes = [(prompt[:3], r.samples, r.max_tokens) for prompt, r in steps.requests]
    assert sorted(sizes) == [
        *[("New", 3, 11)] * 2,
        ("New", 3, 64),
        *[("Sol", 2, 300)] * 3,
        ("Sol", 3, 7),
    ]
    assert column("refusal", step.rows("propose", "sums")) == [None, None, None]
    assert column("refusal", step.rows("propose", "limited"))[:3] == [None, "repeated_shape", None]


def test_a_third_role_has_its_own_episodes_rows_and_metrics(sums):
    proposals, verdicts = ["2 + 2 = 4", "2 + 3 = 5"], ["no", "yes"]
    step = sums("Judged", proposals, ["5", "5"], verdicts=verdicts).next()
    rows = step.rows("judge")
    assert column("prompt", rows) == ["Is 2 + 2 = 5?"] * 2  # it was not asked about the other
    assert column("correct", rows) == [True, False]
    episodes = [episode for episode in step.episodes if episode.role == "judge"]
    assert [(e.reward, e.baseline) for e in episodes] == [(1, "judge/sums"), (-0.5, "judge/sums")]
    assert {episode.group for episode in episodes} == set(column("group", rows))
    assert not {episode.group for episode in episodes} & set(column("group", step.rows("solve")))
    assert (step.metrics["judge/sums/correct"], step.metrics["judge/sums/reward"]) == (0.5, 0.25)
    assert column("solve_rate", step.rows("propose")) == [0, 1]  # which the judge does not move
