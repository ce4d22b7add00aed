"""A metric's curve for each arm, over its seeds, against steps, tokens or time."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from azr.config.validate import nearest
from azr.errors import UserError
from azr.runs.arms import Arm
from azr.runs.stored import StoredRun, seconds_of
from azr.types import Metrics

# Each axis: its title, and what a row of the metrics adds to it. Steps are not summed.
AXES: dict[str, tuple[str, Callable[[Metrics], float] | None]] = {
    "steps": ("Training step", None),
    "tokens": ("Trained tokens", lambda row: row.get("learner/trained_tokens", 0)),
    "minutes": ("Minutes", lambda row: seconds_of(row) / 60),
}


class Curve(NamedTuple):
    """An arm's mean at each place, with the lowest and the highest of its seeds."""

    arm: str
    seeds: int
    places: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


def curves_of(arms: Sequence[Arm], metric: str, axis: str = "steps") -> list[Curve]:
    """Seeds that logged at other places are interpolated, within the stretch that all reached."""
    curves = []
    for arm in arms:
        runs = [points for run in arm.runs if (points := _points(run, metric, axis))]
        if runs:
            start, end = max(min(run) for run in runs), min(max(run) for run in runs)
            places = sorted({x for run in runs for x in run if start <= x <= end})
            values = np.array([np.interp(places, list(run), list(run.values())) for run in runs])
            spread = (summary(values, axis=0).tolist() for summary in (np.mean, np.min, np.max))
            curves.append(Curve(arm.name, len(runs), places, *spread))
    if not curves:
        known = {name for arm in arms for run in arm.runs for row in run.metrics() for name in row}
        advice = nearest(metric, sorted(known), list_all=True)
        raise UserError(f"None of these runs has logged {metric!r}. {advice}")
    return curves


def _points(run: StoredRun, metric: str, axis: str) -> dict[float, float]:
    rows, amount = run.metrics(), AXES[axis][1]
    places = accumulate(map(amount, rows)) if amount else (row["step"] for row in rows)
    return {x: row[metric] for x, row in zip(places, rows, strict=True) if metric in row}
