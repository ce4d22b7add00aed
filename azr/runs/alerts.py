"""Plain warnings about a run, from its metrics. The terminal and the report show the same ones."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from statistics import fmean

from azr.evaluation.benchmarks.retention import RETENTION
from azr.evaluation.scores import wilson_interval
from azr.types import Metrics

_SHORTEST_WINDOW, _LONGEST_WINDOW = 2, 8  # steps
_MINUTES_A_STEP = 1  # on a CPU, where a timed run has the fewest steps
_LOW_RETENTION = 0.7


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
        "propose/*/valid",
        lambda first, now: now < first / 3,
        "{metric} has collapsed from {first:.0%} to {now:.0%}. Lower learner.lr, or "
        "selfplay.proposer.lr if the proposer is trained apart.",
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
        "solve/*/correct",
        lambda first, now: now == 0,
        "{metric} is 0%: that kind is never solved, so only labels can teach it. If it stays so, "
        "take it out of selfplay.kinds.",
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
    """Compares each metric's latest steps with its first ones, by the rules above.

    A run of few steps is judged on fewer, so that a warning comes while it is of use.
    """

    def __init__(self, steps: int, minutes: float | None = None) -> None:
        steps = min(steps, int(minutes / _MINUTES_A_STEP)) if minutes else steps
        self._window = max(_SHORTEST_WINDOW, min(_LONGEST_WINDOW, steps // 3))
        self._first: dict[str, list[float]] = {}
        self._latest: dict[str, deque[float]] = {}
        self._best: dict[str, tuple[float, int]] = {}  # each benchmark's score, and its step
        self.alerts: dict[str, str] = {}  # those that hold now, by metric
        self._told: set[str] = set()

    def note(self, row: Metrics) -> list[str]:
        """Take in a step's metrics, and return the alerts that hold for the first time."""
        for metric, value in row.items():
            if rules := _rules_for(metric):
                self._judge(metric, value, rules)
            elif benchmark := re.fullmatch(r"eval/([^/]+)/pass@1", metric):
                self._judge_score(metric, benchmark[1], row)
        fresh = [metric for metric in self.alerts if metric not in self._told]
        self._told.update(fresh)
        return [self.alerts[metric] for metric in fresh]

    def _judge(self, metric: str, value: float, rules: Sequence[_Rule]) -> None:
        early = self._first.setdefault(metric, [])
        if len(early) < self._window:
            early.append(value)
        latest = self._latest.setdefault(metric, deque(maxlen=self._window))
        latest.append(value)
        first, now = fmean(early), fmean(latest)
        self.alerts.pop(metric, None)
        broken = [rule for rule in rules if len(latest) == self._window and rule.is_bad(first, now)]
        if broken:
            self.alerts[metric] = broken[0].wording.format(metric=metric, first=first, now=now)

    def _judge_score(self, metric: str, benchmark: str, row: Metrics) -> None:
        """A score has fallen if its interval lies below the best that it has been."""
        score, step = row[metric], int(row["step"])
        best, best_step = self._best[metric] = max(
            self._best.get(metric, (score, step)), (score, step)
        )
        self.alerts.pop(metric, None)
        if benchmark == RETENTION:
            if score < _LOW_RETENTION:
                self.alerts[metric] = (
                    f"retention is {score:.0%}, so the model has moved far from its start in "
                    "ordinary chat and text. Lower learner.lr, or set learner.lora.rank."
                )
        elif (count := row.get(f"eval/{benchmark}/n")) and wilson_interval(score, count)[1] < best:
            self.alerts[metric] = (
                f"{benchmark} has fallen from {best:.1%} at step {best_step} to {score:.1%} at "
                f"step {step}. Lower learner.lr, or keep the best checkpoint with eval.best."
            )


def alerts_of(rows: Iterable[Metrics], steps: int, minutes: float | None = None) -> dict[str, str]:
    """The alerts that hold after the last of these steps, by metric."""
    monitor = MetricAlerts(steps, minutes)
    for row in rows:
        monitor.note(row)
    return monitor.alerts


@cache
def _rules_for(metric: str) -> list[_Rule]:
    # Names under these prefixes match the rules, but hold scores and counts, not a step's shares.
    if metric.startswith(("eval/", "rejected/")):
        return []
    return [rule for rule in _RULES if fnmatchcase(metric, rule.metric)]
