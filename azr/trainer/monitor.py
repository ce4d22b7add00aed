"""Watching a run: the time of each phase, the progress display, and the checks that stop it."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from azr.config.schema import Config
from azr.errors import RunError
from azr.runs.display import Display
from azr.sampler.pool import EnginePool
from azr.types import Metrics, Progress

_LEARNERS = ("learner", "critic", "proposer/learner", "proposer/critic")


@dataclass
class StepLog:
    """What one step reports."""

    step: int
    phase: Callable[[str], None]  # call it as each phase begins
    began: float
    metrics: Metrics = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)

    def add(self, samples: list[dict[str, Any]], metrics: Metrics) -> None:
        self.samples += samples
        self.metrics |= metrics


class Monitor:
    """The `Progress` of a training run. It times each phase, and passes the rest to the display."""

    sampler: EnginePool  # set once the workers have started

    def __init__(self, config: Config, display: Display) -> None:
        self._runs_ahead = config.algorithm.staleness > 0
        self.display, self.health = display, HealthCheck(config)
        self.count, self.say, self.warn = display.count, display.say, display.warn
        self._phase, self._phase_began = "starting", time.monotonic()
        self._seconds: Counter[str] = Counter()

    def phase(self, name: str) -> None:
        now = time.monotonic()
        self._seconds.update({self._phase: now - self._phase_began})
        self._phase, self._phase_began = name, now
        self.display.phase(name)

    def for_environments(self) -> Progress:
        """Return the `Progress` that environments report to.

        It ignores phases when rollouts run ahead, or they would claim the time of the learner's.
        """
        return _WithoutPhases(self.display) if self._runs_ahead else self

    @property
    def learning_seconds(self) -> float:
        """How long this step has learned."""
        return self._seconds["learning"]

    def begin_step(self, step: int, seconds_left: float | None) -> StepLog:
        self.phase("waiting")
        self.display.begin_step(step, seconds_left)
        self.sampler.take_busy_seconds()
        return StepLog(step, self.phase, time.monotonic())

    def finish_step(self, log: StepLog) -> Metrics:
        """Check and show the step. Return its metrics, with those of its speed."""
        self.health.check(log.metrics)
        self.phase("saving")
        seconds = time.monotonic() - log.began
        self.display.finish_step(log.metrics, log.samples, seconds)
        learning = self._seconds["learning"] + self._seconds["publishing"]
        sampling = self.sampler.take_busy_seconds()
        return log.metrics | _throughput(log.metrics, seconds, learning, sampling)

    def take_timings(self) -> Metrics:
        """Return each phase's seconds since the last call. Saving counts toward the next step."""
        self.phase("saving")
        seconds, self._seconds = self._seconds, Counter()
        return {f"perf/{phase}_seconds": round(value, 3) for phase, value in seconds.items()}


class HealthCheck:
    """Stops a run whose updates stay non-finite, or whose sampler disagrees with the learner."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._skipped_steps = 0  # in a row

    def check(self, metrics: Metrics) -> None:
        skipped = any(metrics.get(f"{name}/skipped_updates") for name in _LEARNERS)
        self._skipped_steps = self._skipped_steps + 1 if skipped else 0
        if self._skipped_steps >= self._config.learner.max_skipped_steps:
            raise RunError(
                f"The loss or its gradient was not finite in {self._skipped_steps} steps in a row. "
                "Lower learner.lr or set model.precision=float32, and resume."
            )
        # Stale samples may differ by more, since the weights have moved on.
        gap = max(metrics.get(f"{name}/logprob_gap", 0) for name in _LEARNERS)
        limit = self._config.sampler.max_logprob_gap
        if limit and gap > limit * (1 + metrics.get("sampler/max_lag", 0)):
            raise RunError(
                f"The sampler's log-probs are {gap:.2f} from the learner's, so it is not running "
                "the learner's weights. Try cluster.transfer=files. If the gap is expected, as "
                "with a high learner.lr and staleness, raise sampler.max_logprob_gap."
            )

    def state_dict(self) -> dict[str, int]:
        return {"skipped_steps": self._skipped_steps}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._skipped_steps = state["skipped_steps"]


class _WithoutPhases:
    """A `Progress` that passes messages and counts to the display, and ignores phases."""

    def __init__(self, display: Display) -> None:
        self.count, self.say, self.warn = display.count, display.say, display.warn

    def phase(self, name: str) -> None:
        pass


def _throughput(metrics: Metrics, whole: float, learning: float, sampling: float) -> Metrics:
    """Return a step's speed metrics, from its seconds in all, in learning and in sampling."""
    generated = metrics["sampler/generated_tokens"]
    figures = {
        "perf/step_seconds": whole,
        "perf/sampler_idle_seconds": max(0.0, whole - sampling),
        "perf/learner_idle_seconds": whole - learning,
        "perf/learned_tokens_per_second": metrics["learner/computed_tokens"] / learning,
    }
    if generated and sampling:
        figures["perf/generated_tokens_per_second"] = generated / sampling
        figures["learner/trained_share"] = metrics["learner/sampled_tokens"] / generated
    return {name: round(value, 3) for name, value in figures.items()}
