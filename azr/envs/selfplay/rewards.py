"""The rewards of both roles. A reward of None leaves a reply out, because the fault was ours."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from azr.config.schema import RewardConfig, SelfPlayConfig
from azr.envs.selfplay.admission import TRIVIAL
from azr.envs.selfplay.buffer import DUPLICATE, REPEATED_SHAPE, RESERVED, SAME_BEHAVIOUR
from azr.envs.selfplay.intrinsic import IntrinsicRewards
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.sampling import GradedSample
from azr.tasks.task import Task

_REPEATS = (DUPLICATE, REPEATED_SHAPE, SAME_BEHAVIOUR)


def proposer_reward(
    proposal: Proposal, config: RewardConfig, intrinsic: IntrinsicRewards
) -> float | None:
    """A valid new task earns its learnability, with any intrinsic terms. Others earn a constant."""
    if proposal.task is None:
        return config.malformed if proposal.sample.verdict.verdict == "invalid" else None
    if proposal.refusal == TRIVIAL:
        return config.trivial
    if proposal.refusal in (*_REPEATS, RESERVED) and config.repeat is not None:
        return config.repeat
    if not needs_solve_rate(proposal, config):  # it is too long, a digest, or held out
        return config.unlearnable
    if proposal.solve_rate is None:
        return None
    if config.against_chance and proposal.is_guessable:
        return config.unlearnable
    worth = learnability(proposal.solve_rate, config)
    if worth == 0:  # always or never solved. No intrinsic term makes up for that
        return config.unlearnable
    return intrinsic.combine(worth, proposal.intrinsic)


def learnability(rate: float, config: RewardConfig) -> float:
    """Return what a task of this solve rate is worth. At 0 it earns `rewards.unlearnable`."""
    low, high = config.band
    return {
        "one_minus": 1 - rate if rate else 0.0,  # Absolute Zero, equation 4
        "inverse": 1 - rate,
        "peak": 1 - abs(2 * rate - 1),  # R-Zero (Huang et al., 2025)
        "band": float(low <= rate <= high),
        "constant": 1.0,
    }[config.learnability]


def repetition_shares(tasks: Sequence[Task]) -> list[float]:
    """Return, for each task, the share of the others that have most of its pairs of tokens."""
    texts = (" ".join(task.inputs) if task.message is not None else task.program for task in tasks)
    pairs = [set(pairwise(re.findall(r"\w+|\S", text))) for text in texts]
    alike = (sum(2 * len(own & other) >= len(own | other) for other in pairs) for own in pairs)
    return [(count - 1) / max(1, len(tasks) - 1) for count in alike]


def solver_reward(sample: GradedSample, config: RewardConfig) -> float | None:
    """An answer earns its credit, which is 1 if it is right, or else a penalty."""
    if sample.credit:
        return sample.credit
    return {"wrong": config.wrong, "invalid": config.malformed}.get(sample.verdict.verdict)


def with_help_penalty(
    reward: float | None, sample: GradedSample, config: SelfPlayConfig
) -> float | None:
    """Pay less if the cold start wrote part of the reply, so that the model stops needing it."""
    if reward is None or not sample.reply.given:
        return reward
    return reward - config.cold_start.penalty


def solve_rate(samples: Sequence[GradedSample]) -> float | None:
    """Return the mean credit of the answers that could be graded, or None if none could."""
    credits = [sample.credit for sample in samples if sample.verdict.verdict != "error"]
    return fmean(credits) if credits else None


def needs_solve_rate(proposal: Proposal, config: RewardConfig) -> bool:
    return proposal.is_new or (proposal.refusal in _REPEATS and config.repeat is None)
