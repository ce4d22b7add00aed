"""Estimates from scored samples, and their 95% intervals over problems."""

from collections.abc import Sequence
from math import comb, sqrt
from statistics import fmean, pvariance, stdev

_Z = 1.959964


def pass_at(k: int, marks: Sequence[bool]) -> float:
    """The unbiased estimate of the chance that one of `k` samples is right."""
    return 1 - comb(len(marks) - sum(marks), k) / comb(len(marks), k)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Unlike the normal approximation, it stays honest near 0 and 1, where small models live."""
    centre = share + _Z**2 / (2 * count)
    reach = _Z * sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


def mean_interval(scores: Sequence[float], samples: int) -> tuple[float, float]:
    """Wilson's, at the number of right-or-wrong trials that would vary as much as these scores."""
    share, spread = fmean(scores), pvariance(scores)
    worth = min(samples, share * (1 - share) / spread) if spread else 1
    return wilson_interval(share, len(scores) * worth)


def paired_change(before: Sequence[float], after: Sequence[float]) -> tuple[float, float]:
    """The mean change over the same problems, and the half-width of its interval."""
    changes = [new - old for old, new in zip(before, after, strict=True)]
    spread = stdev(changes) if len(changes) > 1 else 1.0
    return fmean(changes), _Z * spread / sqrt(len(changes))
