"""Plain warnings about a run, from its metrics. The terminal and the report show the same ones."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from statistics import fmean

from azr.types import Metrics

_WINDOW = 8  # steps


@dataclass(frozen=True)
class _Rule:
    """A condition on a metric, and the warning to show while it holds."""

    metric: str  # a pattern
    is_bad: Callable[[float, float], bool]  # from the means of the first and the latest window
    wording: str


_RULES = (
    _Rule(
        "propose/novelty",
        lambda first, now: now < max(0.03, first / 3),
        "Novelty has collapsed: {now:.0%} of proposals are new, and {first:.0%} were at first. "
        "Raise sampler.temperature, or lower learner.lr.",
    ),
    _Rule(
        "propose/program_size",
        lambda first, now: now < 0.6 * first,
        "Programs are shrinking, from {first:.0f} syntax nodes to {now:.0f}. Raise "
        "selfplay.proposer.max_tokens, or lower selfplay.proposer.weight.",
    ),
    _Rule(
        "propose/trivial",
        lambda first, now: now > 0.6,
        "A trivial rule solves {now:.0%} of valid proposals. To penalise them, have proposer_rl in "
        "selfplay.objectives, and lower selfplay.rewards.trivial.",
    ),
    _Rule(
        "*learner/entropy",
        lambda first, now: now < first / 3,
        "Entropy has collapsed from {first:.2f} to {now:.2f} ({metric}). Lower learner.lr, or "
        "raise algorithm.entropy_bonus.",
    ),
    _Rule(
        "*/cut_off",
        lambda first, now: now > 0.5,
        "{metric}: {now:.0%} of replies reach their token limit. Raise its max_tokens.",
    ),
    _Rule(
        "*/correct",
        lambda first, now: not 0.01 <= now <= 0.97,
        "{metric} is {now:.0%}. Answers that all score alike give RL nothing to learn from.",
    ),
    _Rule(
        "*/faults",
        lambda first, now: now >= 0.5,
        "{metric}: {now:.1f} replies a step are left out through no fault of the model's.",
    ),
    _Rule(
        "*learner/skipped_updates",
        lambda first, now: now > 0,
        "Updates were skipped because they were not finite. Lower learner.lr.",
    ),
)


class MetricAlerts:
    """Compares each metric's latest steps with its first ones, by the rules above."""

    def __init__(self) -> None:
        self._first: dict[str, list[float]] = {}
        self._latest: dict[str, deque[float]] = {}
        self.alerts: dict[str, str] = {}  # those that hold now, by metric
        self._told: set[str] = set()

    def note(self, row: Metrics) -> list[str]:
        """Take in a step's metrics, and return the alerts that hold for the first time."""
        for metric, value in row.items():
            if rule := _rule_for(metric):
                self._judge(metric, value, rule)
        fresh = [metric for metric in self.alerts if metric not in self._told]
        self._told.update(fresh)
        return [self.alerts[metric] for metric in fresh]

    def _judge(self, metric: str, value: float, rule: _Rule) -> None:
        early = self._first.setdefault(metric, [])
        if len(early) < _WINDOW:
            early.append(value)
        latest = self._latest.setdefault(metric, deque(maxlen=_WINDOW))
        latest.append(value)
        first, now = fmean(early), fmean(latest)
        self.alerts.pop(metric, None)
        if len(latest) == _WINDOW and rule.is_bad(first, now):
            self.alerts[metric] = rule.wording.format(metric=metric, first=first, now=now)


def alerts_of(rows: Iterable[Metrics]) -> list[str]:
    """The alerts that hold after the last of these steps."""
    monitor = MetricAlerts()
    for row in rows:
        monitor.note(row)
    return list(monitor.alerts.values())


@cache
def _rule_for(metric: str) -> _Rule | None:
    # Names under these prefixes match the rules, but hold scores and counts, not a step's shares.
    if metric.startswith(("eval/", "rejected/")):
        return None
    return next((rule for rule in _RULES if fnmatchcase(metric, rule.metric)), None)
