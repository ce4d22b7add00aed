"""A step as a whole: what it teaches, what it costs, and what it leaves in the archive."""

import asyncio
import json
from collections import Counter

import pytest

from azr.domains.python.code_o import OutputPrediction
from azr.errors import RejectedError
from azr_sandbox import SandboxError
from tests.selfplay.playing import SEED, Game, Watched
from tests.tiny import TOKENIZER

PROGRAM = "def f(x):\n    return [x] * 3 + [x % 7]"
OTHER = "def f(x):\n    return [x * x, str(x)]"
ONE_RIGHT = [" [4, 4, 4, 4]\n", " 5\n", " 6\n", " 7\n"]
OBJECTIVES = ("proposer_rl", "proposer_imitation", "solver_rl", "labels", "hindsight")
BOTH_WAYS = "selfplay.kinds=[code_o,code_i]"


def state(game):
    return json.loads(json.dumps(game.environment.state_dict()))


def rollouts(game, *steps):
    async def side_by_side():
        return await asyncio.gather(*(game.environment.rollout(game, step) for step in steps))

    return asyncio.run(side_by_side())


def history(row):
    return row["attempts"], row["successes"], row["solve_rate"]


def test_a_rollout_changes_nothing_until_it_is_committed(sandbox):
    keys = ["prompt.style=direct", "hints.schedule=adaback", "hints.no_hint_chance=0"]
    keys += ["selfplay.proposer.topics=builtins", "selfplay.intrinsic.terms=[diversity]"]
    game = Game(sandbox, *keys, programs=[PROGRAM], answer="```output\n[4, 4, 4, 4]\n```")
    before = state(game)
    (first,), (again,) = rollouts(game, 1), rollouts(game, 1)
    assert state(game) == before
    assert (first.episodes, first.samples) == (again.episodes, again.samples)
    first.commit()
    assert [key for key, part in state(game).items() if part == before[key]] == ["barren_steps"]


def test_a_step_without_a_valid_proposal_is_counted_when_it_is_committed(sandbox):
    game = Game(sandbox, programs=["def f(x):\n    return y"])
    (rollout,) = rollouts(game, 1)
    assert state(game)["barren_steps"] == 0
    rollout.commit()
    assert state(game)["barren_steps"] == 1


@pytest.mark.parametrize("second", [PROGRAM, PROGRAM.replace("x", "y")])
def test_two_rollouts_side_by_side_store_one_program_once(sandbox, second):
    game = Game(sandbox, BOTH_WAYS, "selfplay.proposer.prompts=1", programs=[PROGRAM, second])
    both = rollouts(game, 1, 2)
    assert [sum(row.get("new", 0) for row in rollout.samples) for rollout in both] == [1, 1]
    assert [rollout.commit()["propose/code_o/new"] for rollout in both] == [1, 0]
    for kind in ("code_o", "code_i"):
        assert [row["step"] for row in game.stored(kind)] == [0, 1]
        assert list(state(game)["shapes"][kind].values()) == [1, 1]


def objective_of(episode):
    if episode.role == "propose":
        return "proposer_imitation" if episode.imitated else "proposer_rl"
    if not episode.imitated:
        return "solver_rl"
    return (
        "hindsight" if "f(512)" in TOKENIZER.decode(episode.prompt + episode.tokens) else "labels"
    )


def taught(sandbox, objectives, *keys):
    keys = ("selfplay.kinds=[code_i]", f"selfplay.objectives=[{','.join(objectives)}]", *keys)
    keys += ("selfplay.rewards.learnability=constant",)
    played = Game(sandbox, *keys, programs=[PROGRAM], answer="(512)\n").step()
    return set(map(objective_of, played.episodes))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_acts_alone_and_only_if_it_is_listed(sandbox, objective):
    others = set(OBJECTIVES) - {objective}
    assert taught(sandbox, [objective]) == {objective}
    assert taught(sandbox, sorted(others)) == others


@pytest.mark.parametrize(
    ("key", "off"),
    [
        ("proposer.weight", {"proposer_rl", "proposer_imitation"}),
        ("proposer.imitation", {"proposer_imitation"}),
        ("solver.weight", {"solver_rl"}),
        ("labels.weight", {"labels", "hindsight"}),
        ("hindsight", {"hindsight"}),
    ],
)
def test_an_objective_without_weight_is_off(sandbox, key, off):
    assert taught(sandbox, OBJECTIVES, f"selfplay.{key}=0") == set(OBJECTIVES) - off


def test_attempts_and_successes_add_up_over_steps_and_a_resume(sandbox):
    keys = ("selfplay.objectives=[proposer_rl,solver_rl]", "selfplay.solver.estimates=4")
    game, resumed = (Game(sandbox, *keys, programs=[PROGRAM], answer=ONE_RIGHT) for _ in range(2))
    game.step()
    assert list(map(history, game.stored("code_o"))) == [(4, 0, 0), (8, 2, 0.25)]
    resumed.environment.load_state_dict(state(game))
    rollouts(resumed, 2)[0].commit()
    assert list(map(history, resumed.stored("code_o"))) == [(8, 0, 0), (12, 3, 0.25)]


def test_a_row_names_the_tasks_that_it_was_made_from(sandbox):
    composite = "def f(x):\n    return g_0(x % 3) * 2"
    keys = ("selfplay.kinds=[code_o,code_i,code_f]", "selfplay.composite.chance=1")
    game, resumed = (Game(sandbox, *keys, programs=[composite]) for _ in range(2))
    (proposal,) = game.step().proposals
    resumed.environment.load_state_dict(state(game))
    assert state(resumed) == state(game)
    rows = state(resumed)["buffers"]
    assert {kind: [row.get("parents") for row in rows[kind]] for kind in rows} == {
        "code_o": [None, [SEED.id]],
        "code_i": [None, [SEED.id]],
        "code_f": [None, [proposal["task_id"]]],
    }
    assert {rows[kind][1]["original_snippet"] for kind in rows} == {composite}


def test_a_target_and_a_wrongly_answered_task_are_parents_too(sandbox):
    game = Game(sandbox, "selfplay.proposer.targets=true", programs=[PROGRAM])
    game.environment.archive.buffers["code_o"].note_attempts(SEED.id, 4, 0, 0.0)
    game.step()
    assert game.stored("code_o")[-1]["parents"] == [SEED.id]

    keys = ("selfplay.kinds=[code_o,code_f]", "selfplay.solver.warmup_steps=1")
    game = Game(sandbox, *keys, answer=f"{OTHER.removeprefix('def f')}\n\nassert")
    (asked,) = {row["task_id"] for row in game.step().answers if row["kind"] == "code_f"}
    assert game.stored("code_o")[-1]["parents"] == [asked]


def test_a_full_buffer_drops_its_oldest_task_after_it_was_answered(sandbox):
    game = Game(sandbox, "selfplay.buffer.size=2", programs=[PROGRAM, OTHER])
    played = game.step()
    assert SEED.id in {row["task_id"] for row in played.answers}
    assert [row["snippet"] for row in game.stored("code_o")] == [PROGRAM, OTHER]
    assert played.metrics["buffer/code_o/tasks"] == played.metrics["buffer/code_o/shapes"] == 2


def test_a_task_that_is_not_kept_cannot_earn_its_reward_for_ever(sandbox):
    game = Game(sandbox, "selfplay.buffer.keep=sometimes_solved", programs=[PROGRAM])
    assert [game.step().proposals[0]["reward"] for _ in range(3)] == [1, 1, -0.5]
    assert len(game.stored("code_o")) == 1


def calls_for_the_program(watched):
    return [name for name, arguments in watched.calls if "% 7" in arguments]


@pytest.mark.parametrize("kinds", ["code_o", "code_o,code_i", "code_o,code_i,code_f"])
def test_a_new_program_costs_two_sandbox_calls_from_its_check_to_its_labels(sandbox, kinds):
    watched, keys = Watched(sandbox), ["selfplay.objectives=[labels]", f"selfplay.kinds=[{kinds}]"]
    game = Game(watched, *keys, programs=[PROGRAM])
    labels = [label for label in game.step().labels if "% 7" in label]
    assert len(labels) == 5 + len(kinds.split(","))  # one for each kind, and code_o's variants
    assert calls_for_the_program(watched) == ["grade", "study"]


def test_a_known_repeat_is_not_examined_again(sandbox):
    watched, keys = Watched(sandbox), ["selfplay.objectives=[proposer_imitation]", BOTH_WAYS]
    game = Game(watched, *keys, programs=[PROGRAM])
    game.step()
    watched.calls.clear()
    assert game.step().proposals[0]["refusal"] == "duplicate"
    assert calls_for_the_program(watched) == ["grade"]


@pytest.mark.parametrize("call", ["grade", "study"])
def test_a_fault_while_a_proposal_is_checked_or_examined_leaves_only_it_out(sandbox, call):
    watched = Watched(sandbox, lambda name, arguments: name == call and "% 7" in arguments)
    keys = [f"selfplay.objectives=[{','.join(OBJECTIVES)}]", "selfplay.proposer.samples=2"]
    game = Game(watched, *keys, "selfplay.proposer.prompts=1", programs=[PROGRAM, OTHER])
    played = game.step()
    lost, kept = played.proposals
    assert (lost["verdict"], lost["reward"], lost["task"], lost["new"]) == (
        "error",
        None,
        None,
        False,
    )
    assert kept["reward"] == 1 and played.metrics["sandbox/faults"] == 1
    assert Counter(e.imitated for e in played.episodes if e.role == "propose") == {0: 1, 1: 1}
    assert [row["snippet"] for row in game.stored("code_o")] == [SEED.program, OTHER]


def test_a_fault_while_variants_are_made_leaves_them_out_and_is_counted(sandbox):
    watched = Watched(sandbox, lambda name, arguments: name == "study")
    played = Game(watched, "selfplay.solver.warmup_steps=1").step()
    assert played.labels == [f"{SEED.program}\n\nassert f(0) == [0, 100, 3]\n"]
    assert played.metrics["sandbox/faults"] == 1 and len(played.answers) == 4


class Strict(OutputPrediction):
    """A user's kind, which raises where ours would return a verdict."""

    name = "strict"

    def grade(self, task, answer, verifier):
        if answer == "5":
            raise RejectedError.invalid("format", "a list is needed")
        return super().grade(task, answer, verifier)

    def reasoning(self, task, verifier):
        raise SandboxError("a worker died")


STRICT = ("selfplay.kinds=[tests.selfplay.test_step:Strict]", "selfplay.solver.warmup_steps=1")


def test_a_fault_while_a_label_is_written_leaves_it_out_and_is_counted(sandbox):
    played = Game(sandbox, *STRICT, "prompt.style=direct", answer="```output\n6\n```").step()
    assert not played.labels and played.metrics["sandbox/faults"] == 1


def test_an_answer_that_a_kind_rejects_does_not_spoil_the_others(sandbox):
    played = Game(sandbox, *STRICT, answer=[" [0, 100, 3]\n", " 5\n", " 6\n", " 6\n"]).step()
    assert [row["reward"] for row in played.answers] == [1, -1, -0.5, -0.5]
