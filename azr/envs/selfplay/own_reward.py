"""A proposer's reward of the user's own, which sees all of a step's proposals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from azr.plugins import Plugin
from azr.tasks.task import Task


@dataclass(frozen=True)
class Answer:
    """One of the solver's answers to a proposed task. `text` is its whole reply."""

    text: str
    correct: bool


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
