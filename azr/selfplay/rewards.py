"""One number for each reply. None leaves a reply out, because the fault was ours."""

from collections.abc import Sequence
from statistics import fmean

from azr.config.schema import ColdStartConfig, RewardConfig
from azr.selfplay.buffer import DUPLICATE, RESERVED
from azr.selfplay.intrinsic import Intrinsic
from azr.selfplay.novelty import REPEATED_SHAPE, SAME_BEHAVIOUR
from azr.selfplay.proposing import TRIVIAL, Proposal
from azr.tasks.player import Attempt

_REPEATS = (DUPLICATE, REPEATED_SHAPE, SAME_BEHAVIOUR)


def solver_reward(attempt: Attempt, config: RewardConfig) -> float | None:
    if attempt.credit:
        return attempt.credit
    return {"wrong": config.wrong, "invalid": config.malformed}.get(attempt.verdict.verdict)


def less_help(reward: float | None, attempt: Attempt, cold_start: ColdStartConfig) -> float | None:
    """A reply that keeps the frame by itself earns more, so that it comes to need no help."""
    if reward is None or not attempt.reply.given:
        return reward
    return reward - cold_start.penalty


def solve_rate(attempts: Sequence[Attempt]) -> float | None:
    credits = [attempt.credit for attempt in attempts if attempt.verdict.verdict != "error"]
    return fmean(credits) if credits else None


def learnability(rate: float, shape: str) -> float:
    """Highest for a task that is rarely solved. `inverse` also rewards one that never is."""
    return 1 - rate if rate or shape == "inverse" else 0.0


def needs_solve_rate(proposal: Proposal, config: RewardConfig) -> bool:
    return proposal.is_new or (proposal.refusal in _REPEATS and config.repeat is None)


def proposer_reward(
    proposal: Proposal,
    rate: float | None,
    config: RewardConfig,
    intrinsic: Intrinsic,
    raw_terms: dict[str, float],
) -> float | None:
    if proposal.task is None:
        return config.malformed if proposal.attempt.verdict.verdict == "invalid" else None
    if proposal.refusal == TRIVIAL:
        return config.trivial
    if proposal.refusal in (*_REPEATS, RESERVED) and config.repeat is not None:
        return config.repeat
    if not needs_solve_rate(proposal, config):  # it cannot be posed
        return config.unlearnable
    if rate is None:
        return None
    if config.against_chance and proposal.is_guessable(rate):
        return config.unlearnable
    worth = learnability(rate, config.learnability)
    return intrinsic.combine(worth, raw_terms) if worth else config.unlearnable
