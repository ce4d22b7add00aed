"""With `algorithm.staleness`, later steps are already played when a checkpoint is written."""

import asyncio
import json
from copy import deepcopy

import pytest

import azr
from azr.selfplay.environment import SelfPlay
from azr.trainer.rollouts import RolloutQueue
from tests.helpers import read_rows
from tests.selfplay.playing import Game

PROGRAMS = [f"def f(x):\n    return {value}" for value in ("-~x", "x * x - 11", "[x] * (x % 3)")]
ANSWERS = ["```output\n5\n```", "```output\n6\n```"]
RULES = (
    *("prompt.style=direct", "selfplay.proposer.topics=builtins", "selfplay.proposer.prompts=1"),
    *("selfplay.proposer.max_tokens=300", "selfplay.intrinsic.terms=[diversity]"),
)


def saved(game):
    return json.loads(json.dumps(game.environment.state_dict()))


def test_a_step_that_ran_ahead_leaves_nothing_in_the_state_and_can_be_played_again(sandbox):
    def game(programs):
        return Game(sandbox, *RULES, programs=programs, answer=ANSWERS)

    async def play_two_and_commit_one(game):
        first = await game.environment.rollout(game, 1)
        ahead = await game.environment.rollout(game, 2)
        first.commit()
        return ahead

    in_turn, hurried = game(PROGRAMS), game(PROGRAMS)
    start = saved(in_turn)
    in_turn.step()
    after_one = saved(in_turn)
    assert all(after_one[part] != start[part] for part in ("buffers", "grounding", "labels"))

    ahead = asyncio.run(play_two_and_commit_one(hurried))
    assert [row["new"] for row in ahead.samples if row["role"] == "propose"] == [True]
    assert saved(hurried) == after_one

    resumed = game(PROGRAMS[1:])
    resumed.environment.load_state_dict(saved(hurried))
    asyncio.run(resumed.environment.rollout(resumed, 2)).commit()
    in_turn.step()
    assert saved(resumed) == saved(in_turn) != after_one


@pytest.mark.slow
def test_a_checkpoint_holds_the_committed_steps_alone_and_the_run_goes_on(tmp_path, monkeypatch):
    get, commit, states, played = RolloutQueue.get, SelfPlay._commit, [], []

    async def once_all_are_played(queue, step):
        rollout = await get(queue, step)
        played.extend(await asyncio.gather(*queue._under_way.values()))
        return rollout

    def recording(environment, step):
        metrics = commit(environment, step)
        states.append(deepcopy(environment.state_dict()))
        return metrics

    monkeypatch.setattr(RolloutQueue, "get", once_all_are_played)
    monkeypatch.setattr(SelfPlay, "_commit", recording)
    overrides = ["experiment=smoke", "algorithm.staleness=2", "run.steps=3", "eval.benchmarks=[]"]
    overrides += ["selfplay.kinds=[code_o]", "selfplay.max_seeds=6", f"run.dir={tmp_path}"]
    azr.train(overrides, callbacks=[lambda step: True])
    assert any(row.get("new") for rollout in played for row in rollout.samples)
    state = json.loads((tmp_path / "checkpoints/step-000001/state.json").read_text())
    assert [state["environments"]["selfplay"]] == json.loads(json.dumps(states))
    assert {row["step"] for row in read_rows(tmp_path / "buffers/code_o.jsonl")} == {0, 1}

    result = azr.train(overrides)
    tasks = [task for task in result.tasks if task["step"]]
    for row in result.history[1:]:
        assert sum(task["step"] == row["step"] for task in tasks) == row["propose/code_o/new"]
    assert [row["step"] for row in result.history] == [0, 1, 2, 3]
