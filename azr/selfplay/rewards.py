"""One number for each reply. None leaves a reply out, because the fault was ours."""

from collections.abc import Sequence

from azr.config.schema import RewardConfig
from azr.tasks.player import Attempt


def solver_reward(attempt: Attempt, config: RewardConfig) -> float | None:
    rewards = {"correct": 1.0, "wrong": config.wrong, "invalid": config.malformed}
    return rewards.get(attempt.verdict.verdict)


def solve_rate(attempts: Sequence[Attempt]) -> float | None:
    verdicts = [
        attempt.verdict.verdict for attempt in attempts if attempt.verdict.verdict != "error"
    ]
    return verdicts.count("correct") / len(verdicts) if verdicts else None


def learnability(rate: float, config: RewardConfig) -> float:
    """Highest for a task that is solved rarely, but solved."""
    return 1 - rate if 0 < rate < 1 else config.unlearnable
