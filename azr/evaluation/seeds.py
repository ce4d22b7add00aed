"""Scores over several random seeds, with intervals that cover both the seeds and the problems."""

from collections.abc import Sequence
from functools import cache
from math import sqrt
from statistics import fmean, variance
from typing import NamedTuple

import mpmath

from azr.evaluation.scores import wilson_interval

Scores = Sequence[Sequence[float]]  # [seed][problem], from 0 to 1

# With fewer changed problems, even all in one direction is not significant by the sign test.
_LEAST_CHANGED = 6


class Estimate(NamedTuple):
    """A mean, with the ends of its 95% interval."""

    mean: float
    low: float
    high: float


def mean_over_seeds(scores: Scores) -> Estimate:
    """Estimate what a new seed would score on new problems of the same sort, on average."""
    by_problem = _by_problem(scores)
    mean, reach = fmean(by_problem), reach_of([by_problem, _by_seed(scores)])
    # Near 0 and 1 the spread says too little, as when no problem was solved.
    low, high = wilson_interval(mean, len(by_problem) * len(scores))
    return Estimate(mean, max(0.0, min(low, mean - reach)), min(1.0, max(high, mean + reach)))


def difference_over_seeds(before: Scores, after: Scores) -> Estimate:
    """Estimate how far `after` is ahead. The problems are paired, and the seeds are not.

    Every verdict comes from this interval: a difference is real if it excludes zero.
    """
    changes = [new - old for old, new in zip(_by_problem(before), _by_problem(after), strict=True)]
    mean = fmean(changes)
    reach = reach_of([changes, _by_seed(before), _by_seed(after)]) if len(changes) > 1 else 2.0
    # So large a share of all problems could differ without one of them being among these.
    reach = max(reach, wilson_interval(0, len(changes))[1])
    if sum(change != 0 for change in changes) < _LEAST_CHANGED:
        reach = max(reach, abs(mean))
    return Estimate(mean, max(-1.0, mean - reach), min(1.0, mean + reach))


@cache
def t_quantile(freedom: float) -> float:
    """Return the half-width of Student's 95% interval, in standard errors."""

    def excess(t: float) -> float:
        tails = mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t**2), regularized=True)
        return float(tails) - 0.05

    return float(mpmath.findroot(excess, (1.9, 13), solver="ridder", tol=1e-12, verify=False))


def reach_of(samples: Sequence[Sequence[float]]) -> float:
    """Return the half-width for a sum of these samples' errors (Welch and Satterthwaite).

    Chance at one seed and one problem shows in both samples, so the interval errs on the wide side.
    """
    errors = [(variance(s) / len(s), len(s) - 1) for s in samples if len(s) > 1]
    if not (total := sum(error for error, _ in errors)):
        return 0.0
    freedom = total**2 / sum(error**2 / its_freedom for error, its_freedom in errors)
    # A quantile takes milliseconds to find, and many arms make many pairs, so they share a few.
    return t_quantile(float(f"{min(freedom, 1000):.2g}")) * sqrt(total)


def _by_problem(scores: Scores) -> list[float]:
    return [fmean(seeds) for seeds in zip(*scores, strict=True)]


def _by_seed(scores: Scores) -> list[float]:
    return [fmean(problems) for problems in scores]
