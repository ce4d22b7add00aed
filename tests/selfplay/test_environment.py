"""The rules of a step, on replies that the test chooses. Real models are in tests/trainer/."""

import asyncio
from itertools import cycle

import pytest

from azr.config.compose import compose
from azr.config.schema import Config
from azr.domains.python.held_out import reserved_tasks
from azr.errors import UserError
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.tasks.task import Task
from azr.types import Reply
from azr_sandbox import SandboxError, Verdict
from tests import helpers
from tests.selfplay.playing import Watched
from tests.tiny import TOKENIZER

SEEDS = [Task(f"def f(x):\n    return x + {n}", ("0",), (str(n),)) for n in range(100, 104)]
CUT_OFF = "(x):\n    return"


def proposal(expression, given="0"):
    return f"(x):\n    return {expression}\n\nprint(f({given}))  #"


class ChosenReplies:
    """Answers 1, 2, 2, 2, 1, ... unless a program holds one of the keys of `answers`."""

    def __init__(self, proposals, answers):
        self.proposals, self.answers = iter(proposals), answers
        self.requests = []

    def submit(self, request):
        self.requests.append(request)
        prompt = TOKENIZER.decode(request.prompt)
        texts = self.proposals
        if not prompt.endswith("def f"):
            texts = cycle(
                next(
                    (a for key, a in self.answers.items() if key in prompt),
                    [" 1\n", " 2\n", " 2\n", " 2\n"],
                )
            )
        chosen = [next(texts) for _ in range(request.samples)]
        return asyncio.sleep(
            0, [Reply((5, 6), (-1.0, -1.0), (0, 0), text, text == CUT_OFF) for text in chosen]
        )


def play(verifier, recipe, proposals, *overrides, answers=None, steps=1):
    sizes = [
        f"selfplay.proposer.prompts={len(proposals)}",
        "selfplay.proposer.samples=1",
        "selfplay.solver.tasks=4",
    ]
    if recipe == "default":  # RL alone, with rates in eighths
        sizes += ["selfplay.objectives=[proposer_rl,solver_rl]", "selfplay.solver.samples=8"]
        sizes += ["selfplay.rewards.trivial=null"]
    config = compose(
        Config,
        ["experiment=smoke", f"recipe={recipe}", "selfplay.kinds=[code_o]", *sizes, *overrides],
    )
    prompts = PromptBuilder(
        make_style(config.prompt, Encoder(TOKENIZER, frozenset())), 4096, config.prompt.max_tokens
    )
    environment = helpers.selfplay(config, prompts, verifier)
    helpers.stock(environment, "code_o", *SEEDS)
    buffer = environment.archive.buffers["code_o"]
    sampler = ChosenReplies(cycle(proposals), answers or {})
    for step in range(1, steps + 1):
        rollout = helpers.play(environment, sampler, step)
    return (
        rollout,
        sampler.requests,
        [task.program.rpartition("return ")[2] for task in buffer if task.step],
    )


def rewards(rollout, role):
    return [episode.reward for episode in rollout.episodes if episode.baseline == f"{role}/code_o"]


PROPOSALS = [
    proposal("-~x"),  # solved 2 times in 8
    proposal("~x * -2"),  # 6 in 8
    proposal("~x"),  # never
    proposal("~~~~x"),  # always
    proposal("x + 1"),  # the seeds' shape; 2 in 8
    proposal("-~x"),  # a copy of the first
    proposal("1 / x"),
    "nonsense\ndef ",
    CUT_OFF,
]
ALWAYS = {"~~~~x": [" 0\n"]}


def test_the_papers_recipe(sandbox):
    rollout, requests, stored = play(sandbox, "paper", PROPOSALS, answers=ALWAYS)
    assert rewards(rollout, "propose") == [0.75, 0.25, -0.5, -0.5, 0.75, 0.75, -1, -1, -1]
    assert stored == ["-~x", "~x * -2", "~x", "~~~~x", "x + 1"]
    # Eight estimates that are not trained on and one answer that is, for each new task.
    assert [request.samples for request in requests[len(PROPOSALS) :]] == [9] * 5
    assert sorted(rewards(rollout, "solve")) == [-0.5, -0.5, 1, 1, 1]
    assert {request.temperature for request in requests} == {0.8}
    assert len({request.seed for request in requests}) == len(requests)


def test_the_papers_zero_can_be_chosen(sandbox):
    rollout, *_ = play(sandbox, "paper", [proposal("~x")], "selfplay.rewards.unlearnable=0")
    assert rewards(rollout, "propose") == [0]


def test_our_recipe_refuses_repeats_and_trains_on_every_answer(sandbox):
    rollout, _, stored = play(sandbox, "default", PROPOSALS, answers=ALWAYS)
    assert rewards(rollout, "propose") == [0.75, 0.25, -0.25, -0.25, -0.5, -0.5, -1, -1, -1]
    assert stored == ["-~x", "~x * -2", "~x", "~~~~x"]
    assert len(rewards(rollout, "solve")) == 4 * 8
    rejected = {key: count for key, count in rollout.metrics.items() if key.startswith("rejected/")}
    assert rejected == {
        f"rejected/{c}": 1 for c in ("repeated_shape", "duplicate", "raised", "format", "cut_off")
    }


def test_new_tasks_are_solved_first_and_the_buffer_makes_up_the_number(sandbox):
    rollout, requests, _ = play(sandbox, "paper", [proposal("-~x")], answers={"x + 10": [CUT_OFF]})
    posed = [sample["task"]["program"] for sample in rollout.samples if sample["role"] == "solve"]
    assert len(set(posed)) == 4
    assert rewards(rollout, "solve") == [1 if "-~x" in program else -1 for program in posed]
    assert sorted(request.samples for request in requests[1:]) == [1, 1, 1, 9]


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_a_held_out_shape_is_neither_stored_nor_solved(sandbox, recipe):
    task = reserved_tasks("heldout")["code_o"][0]
    reply = f"{task.program.removeprefix('def f')}\n\nprint(f({task.inputs[0]}))  #"
    rollout, requests, stored = play(sandbox, recipe, [reply])
    assert (rewards(rollout, "propose"), stored) == ([-0.5], [])
    assert not any(task.program in TOKENIZER.decode(request.prompt) for request in requests)


def test_a_task_too_long_to_pose_is_not_stored(sandbox):
    rollout, _, stored = play(sandbox, "paper", [proposal("len(x)", repr("q" * 400))])
    assert (rewards(rollout, "propose"), stored, rollout.metrics["rejected/too_long"]) == (
        [-0.5],
        [],
        1,
    )


def test_a_fault_of_ours_is_left_out_of_the_rate_and_the_batch(sandbox):
    class Faulty(Watched):
        def grade(self, row):
            fails = row.answer == "3" or "x | 7" in row.program
            return Verdict("error", "a worker died", "sandbox") if fails else sandbox.grade(row)

    answers = {"-~x": [" 1\n", " 2\n", " 3\n", " 3\n"]}
    proposals = [proposal("-~x"), proposal("x | 7")]
    rollout, *_ = play(Faulty(sandbox), "default", proposals, answers=answers)
    assert rewards(rollout, "propose") == [0.5]
    assert len(rewards(rollout, "solve")) == 4 * 8 - 4
    assert rollout.metrics["sandbox/faults"] == 5


def test_an_outage_stops_the_run_rather_than_teach_from_what_is_left():
    class Down:
        workers = 1

        def grade(self, row):
            return Verdict("error", "no service answered", "sandbox")

    with pytest.raises(SandboxError, match="no service answered"):
        play(Down(), "default", PROPOSALS)


def test_a_model_that_makes_no_valid_proposal_is_stopped_with_advice(sandbox):
    play(sandbox, "default", [CUT_OFF], "selfplay.patience=3", steps=2)
    with pytest.raises(
        UserError, match=r"no valid proposal in 3 steps.*selfplay.proposer.max_tokens"
    ):
        play(sandbox, "default", [CUT_OFF], "selfplay.patience=3", steps=3)


# Solved once in four, never, and always.
THREE = [proposal("-~x"), proposal("~x"), proposal("~~~~x")]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("selfplay.rewards.learnability=inverse", [0.75, 1, -0.25]),
        ("selfplay.intrinsic.terms=[diversity]", [1.25, -0.25, -0.25]),
        ("selfplay.intrinsic.terms=[tests.envs.rewards.brevity]", [0.75 + 10 / 24, -0.25, -0.25]),
    ],
)
def test_other_proposer_rewards(sandbox, override, expected):
    rollout, *_ = play(sandbox, "default", THREE, override, answers=ALWAYS)
    assert rewards(rollout, "propose") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keep", "kept"), [("all", 3), ("not_always_solved", 2), ("sometimes_solved", 1)]
)
def test_the_buffer_can_keep_by_solve_rate_and_rewards_stay(sandbox, keep, kept):
    rollout, *_ = play(sandbox, "default", THREE, f"selfplay.buffer.keep={keep}", answers=ALWAYS)
    assert rollout.metrics["buffer/code_o/tasks"] == len(SEEDS) + kept
    assert rewards(rollout, "propose") == [0.75, -0.25, -0.25]


@pytest.mark.parametrize(
    ("override", "new"), [("ablation=solver_only", 3), ("selfplay.solver.warmup_steps=1", 0)]
)
def test_the_solver_can_be_trained_alone(sandbox, override, new):
    rollout, *_ = play(sandbox, "default", THREE, override)
    assert {episode.baseline for episode in rollout.episodes} == {"solve/code_o"}
    assert rollout.metrics["propose/code_o/new"] == new


def test_a_proposal_that_is_not_trained_on_still_gets_its_solve_rate(sandbox):
    no_new = ("selfplay.solver.choice=half_new", "selfplay.solver.tasks=1")
    rollout, *_ = play(sandbox, "default", THREE, *no_new, answers=ALWAYS)
    solved = {sample["task"]["program"] for sample in rollout.samples if sample["role"] == "solve"}
    assert len(solved) == 1 and solved < {seed.program for seed in SEEDS}
    assert rewards(rollout, "propose") == [0.75, -0.25, -0.25]


def test_a_trivial_task_earns_its_own_reward_and_is_not_stored(sandbox):
    proposals = [proposal("~~x"), proposal("~x * 0 + 3"), proposal("-~x")]
    rollout, _, stored = play(sandbox, "default", proposals, "selfplay.rewards.trivial=-0.4")
    assert rewards(rollout, "propose")[:2] == [-0.4, -0.4] and stored == ["-~x"]
    assert rollout.metrics["propose/trivial"] == pytest.approx(2 / 3)


def test_labels_are_the_sandboxs_answers_whether_or_not_the_solver_was_right(sandbox):
    labels = ["selfplay.labels.weight=2", "selfplay.labels.variants=2", "selfplay.solver.tasks=2"]
    labels += ["selfplay.objectives=[solver_rl,labels]"]
    proposals, answers = [proposal("~x * 3"), proposal("-~-~x")], {"-~-~x": [" 2\n"]}
    rollout, *_ = play(sandbox, "default", proposals, *labels, answers=answers)
    shown = [TOKENIZER.decode(e.prompt + e.tokens) for e in rollout.episodes if e.imitated]
    assert len(set(shown)) == 6 and sum("~x * 3" in text for text in shown) == 3
    for text in shown:
        exec(text, {})  # the test's own program, and an assertion that must hold
    assert {episode.weight for episode in rollout.episodes if episode.imitated} == {2}
