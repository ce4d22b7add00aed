"""`run.minutes`: how much training still fits, if the run is to be scored and exported in time."""

import time
from collections import deque
from collections.abc import Sequence

from azr.config.schema import Config, RunConfig
from azr.runs.stored import StoredRun, seconds_of
from azr.types import Metrics, Pace

_UNSEEN_SECONDS = 6  # for starting Python before the clock, and for the summary after it
_UNMEASURED_SCORING = 0.1  # the share of the time that is kept for it, until it has been timed
_SMALLEST_STEP = 0.15  # the share of a step's updates for which it is worth sampling


class Clock:
    """Counts a run's time, with that of the steps that it resumes after."""

    def __init__(self, config: Config) -> None:
        self._config, self._began = config.run, time.monotonic()
        self._smallest_step = max(_SMALLEST_STEP, 1 / config.algorithm.mini_batches)
        self._learning: deque[float] = deque([0.0], maxlen=3)  # the last may have been cut short
        self._timings: dict[str, float] = {}  # the latest of each phase

    def resume(self, rows: Sequence[Metrics]) -> None:
        self._began -= sum(map(seconds_of, rows))
        for row in rows:
            self.note(row)

    def note(self, metrics: Metrics) -> None:
        """Take in a step's timings. A phase that was skipped in it keeps its earlier one."""
        if learning := metrics.get("perf/learning_seconds"):
            self._learning.append(learning)
        is_scored = any(name.startswith("eval/") for name in metrics)
        for phase in ("loading", "step", "learning", *["evaluating"] * is_scored):
            if (seconds := metrics.get(f"perf/{phase}_seconds")) is not None:
                self._timings[phase] = seconds

    @property
    def seconds_left(self) -> float | None:
        """The time that there is for training, or None if the run has no limit."""
        if not self._config.minutes:
            return None
        whole, timings = 60 * self._config.minutes, self._timings
        # Saving and exporting move the weights about as much as loading them did.
        ending = timings.get("evaluating", _UNMEASURED_SCORING * whole) + timings.get("loading", 0)
        return whole - (time.monotonic() - self._began) - ending - _UNSEEN_SECONDS

    def pace(self, step: int) -> Pace:
        """Return the pace of a step that is about to learn."""
        left, each = self.seconds_left, self._timings.get("step")
        if left is None or not each:
            return Pace(self._config.steps, left)
        later_steps = max(0.0, left - self._timings.get("learning", 0)) / each
        return Pace(min(self._config.steps, step + later_steps), left)

    def has_time_for_a_step(self) -> bool:
        """A step must have time to sample, and for some of its updates."""
        if (left := self.seconds_left) is None:
            return True
        whole, learning = self._timings.get("step", 0), self._timings.get("learning", 0)
        return left > whole - learning + self._smallest_step * max(self._learning)


def end_if_out_of_time(config: RunConfig) -> None:
    """A run that has used these very minutes has no steps left, whatever `run.steps` allows."""
    run = StoredRun(config.path)
    if config.minutes and run.exists and not config.resume_step:
        stored = run.settings()["run"]
        has_ended = stored["steps"] in run.checkpoints.steps() and stored[
            "steps"
        ] == run.record().get("out_of_time")
        if has_ended and config.minutes <= stored["minutes"]:
            config.steps = min(config.steps, stored["steps"])
