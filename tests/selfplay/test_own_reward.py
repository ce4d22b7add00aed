"""The proposer's reward: the field's usual shapes, and a user's own function."""

import pytest

from azr.config.schema import RewardConfig
from azr.errors import UserError
from azr.selfplay.rewards import learnability
from tests.selfplay.playing import Game

NEW, BROKEN = "def f(x):\n    return [x] * 3 + [x % 7]", "def f(x):\n    return y"
RIGHT = " [4, 4, 4, 4]\n"


@pytest.mark.parametrize(
    ("shape", "worths"),
    [
        ("teachable", [0, 0.875, 0.5, 0.25, 0]),
        ("one_minus", [0, 0.875, 0.5, 0.25, 0]),
        ("inverse", [1, 0.875, 0.5, 0.25, 0]),
        ("peak", [0, 0.25, 1, 0.5, 0]),
        ("band", [0, 0, 1, 1, 0]),
        ("constant", [1, 1, 1, 1, 1]),
    ],
)
def test_each_shape(shape, worths):
    config = RewardConfig(learnability=shape)
    assert [learnability(rate, config) for rate in (0, 0.125, 0.5, 0.75, 1)] == worths


@pytest.mark.parametrize(("objectives", "reward"), [("solver_rl,labels", 1), ("solver_rl", -0.25)])
def test_a_task_that_is_never_solved_earns_only_if_a_label_teaches_it(sandbox, objectives, reward):
    played = Game(sandbox, f"selfplay.objectives=[{objectives}]", programs=[NEW]).step()
    assert [(row["solve_rate"], row["reward"]) for row in played.proposals] == [(0, reward)]


def test_proposals_that_look_alike_pay_for_it(sandbox):
    programs = [
        NEW,
        NEW.replace("+ [x % 7]", "+ [x % 7, x]"),
        "def f(n):\n    return str(n).zfill(5)",
    ]

    def rewards(penalty):
        game = Game(sandbox, f"selfplay.rewards.repetition={penalty}", programs=programs)
        return [row["reward"] for row in game.step().proposals]

    assert [a - b for a, b in zip(rewards(0), rewards(2), strict=True)] == [1, 1, 0]


def play(sandbox, tmp_path, body, *overrides):
    (tmp_path / "mine.py").write_text(f"\n\ndef reward(proposals):\n    {body}\n")
    key = f"selfplay.rewards.proposer={tmp_path / 'mine.py'}:reward"
    return Game(
        sandbox, key, *overrides, programs=[NEW, BROKEN], answer=[RIGHT, " 0\n", " 0\n"]
    ).step()


def test_a_users_reward_sees_the_whole_step_and_is_what_is_trained_on(sandbox, tmp_path):
    body = (
        "return [10 * len(p.answers) + sum(a.correct for a in p.answers) + p.solve_rate "
        "if p.task else 7 * p.reward for p in proposals]"
    )
    played = play(sandbox, tmp_path, body, "selfplay.solver.samples=3")
    trained = [e.reward for e in played.episodes if e.role == "propose" and not e.imitated]
    assert trained == [row["reward"] for row in played.proposals] == [31 + 1 / 3, -7]
    assert played.metrics["propose/code_o/reward"] == pytest.approx(sum(trained) / 2)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"mine.py, line 4\) raised ZeroDivisionError"),
        ("return [1.0]", r"mine.py, line 3\) returned 1 rewards, .* each of 2"),
        ("return 1.0", r"line 3\) returned float"),
        ("return [1.0, float('nan')]", r"line 3\) returned nan for proposal 1"),
        ("return [[1.0], None]", r"line 3\) returned \[1.0\] for proposal 0"),
    ],
)
def test_a_bad_reward_is_reported_with_its_line(sandbox, tmp_path, body, message):
    with pytest.raises(UserError, match=message):
        play(sandbox, tmp_path, body)
