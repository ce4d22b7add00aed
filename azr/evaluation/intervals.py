"""95% intervals for a share of right answers, and for a change in it."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev

_Z = 1.959964


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Unlike the normal approximation, it stays honest near 0 and 1, where small models live."""
    centre = share + _Z**2 / (2 * count)
    reach = _Z * sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


def paired_change(before: Sequence[float], after: Sequence[float]) -> tuple[float, float]:
    """The mean change over the same problems, and the half-width of its interval."""
    changes = [new - old for old, new in zip(before, after, strict=True)]
    spread = stdev(changes) if len(changes) > 1 else 1.0
    return fmean(changes), _Z * spread / sqrt(len(changes))
