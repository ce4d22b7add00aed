"""A proposer's reward of the user's own, which sees all of a step's proposals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from azr.plugins import Plugin
from azr.selfplay import played
from azr.tasks.task import Answer, Task


@dataclass(frozen=True)
class Proposal:
    """One reply of the proposer, as the function in `selfplay.rewards.proposer` gets it.

    `task` is None if the proposal is invalid. `solve_rate` is None, and `answers` is empty, if the
    solver was not asked: that is so for an invalid or trivial task, and usually for a repeat.
    `reward` is what azr itself would give. `reason` says why a proposal is not new.
    """

    kind: str
    group: str  # the replies to one prompt share it
    text: str
    task: Task | None
    is_new: bool
    reason: str | None
    solve_rate: float | None
    answers: Sequence[Answer]
    reward: float


def with_own_rewards(own: Plugin, proposals: Sequence[played.Proposal]) -> list[played.Proposal]:
    """Replace each of our rewards with the user's."""
    shown = [_for_the_user(p, p.reward) for p in proposals if p.reward is not None]
    rewards = iter(own_rewards(own, shown) if shown else ())
    return [p if p.reward is None else replace(p, reward=next(rewards)) for p in proposals]


def _for_the_user(proposal: played.Proposal, reward: float) -> Proposal:
    return Proposal(
        proposal.kind,
        proposal.commission.group,
        proposal.sample.reply.text,
        proposal.task,
        proposal.is_new,
        None if proposal.is_new else proposal.refusal or proposal.sample.grade.verdict.cause,
        proposal.solve_rate,
        played.as_answers(proposal.answers),
        reward,
    )


def own_rewards(own: Plugin, proposals: Sequence[Proposal]) -> list[float]:
    """Call the user's function, and check what it returns."""
    returned: Any = own(list(proposals))
    try:
        values = None if isinstance(returned, str | dict | set) else list(returned)
    except TypeError:
        values = None
    if values is None or len(values) != len(proposals):
        got = type(returned).__name__ if values is None else f"{len(values)} rewards"
        raise own.error(
            f"returned {got}, and not a list with one for each of {len(proposals)} proposals."
        )
    for number, value in enumerate(values):
        if not _is_finite(value):
            raise own.error(f"returned {value!r:.60} for proposal {number}, not a finite number.")
    return list(map(float, values))


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False
