"""How much of a rationale a prompt reveals: by a schedule, or for each problem by AdaBack."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any, TypeVar

from azr.config.schema import Config
from azr.types import Metrics, derive_seed

T = TypeVar("T")

_ENDS = {"beta": ([5.0, 5.0], [0.05, 10.0]), "uniform": ([0.0, 1.0], [0.0, 0.0])}
_AVERAGING_RATE = 0.05


@dataclass(frozen=True)
class Hint:
    """The share of a problem's rationale that its prompt reveals."""

    problem: str
    portion: float
    adapts: bool = False  # whether its result moves the problem's interval


def revealed(pieces: Sequence[T], portion: float) -> Sequence[T]:
    """Return the first `portion` of the pieces, but never the last piece."""
    return pieces[: min(int(portion * len(pieces)), max(0, len(pieces) - 1))]


class HintCurriculum:
    """Chooses how much of each rationale to reveal. It is falsy if hints are off.

    AdaBack keeps an interval of portions for each of the last `memory` problems, or for all.
    """

    def __init__(self, config: Config, memory: int | None = None) -> None:
        self._config, self._seed, self._memory = config.hints, config.run.seed, memory
        self._first_step = config.mix.warmup_steps + 1
        self._steps = config.hints.steps or config.run.steps - config.mix.warmup_steps
        self._intervals: dict[str, list[float]] = {}
        self._average = [0.0, 1.0]

    def __bool__(self) -> bool:
        return self._config.schedule != "none"

    def draw(self, problem: str, group: str, step: int) -> Hint:
        """Draw one hint for a whole group, so that its baseline compares like with like."""
        random = Random(derive_seed(self._seed, "hint", group))
        if self._config.schedule != "adaback":
            draw = random.betavariate if self._config.schedule == "beta" else random.uniform
            return Hint(problem, draw(*self.parameters(step - self._first_step)))
        if random.random() < self._config.no_hint_chance:
            return Hint(problem, 0.0)
        return Hint(problem, random.uniform(*self._intervals.get(problem, self._average)), True)

    def parameters(self, steps_done: float) -> list[float]:
        config, (start, end) = self._config, _ENDS[self._config.schedule]
        share = (steps_done - config.hold_steps) / max(1, self._steps - config.hold_steps)
        pairs = zip(config.start or start, config.end or end, strict=True)
        return [first + min(1, max(0, share)) * (last - first) for first, last in pairs]

    def learn(self, results: Sequence[tuple[Hint, float]]) -> Metrics:
        """Update the intervals from each group's hint and mean score, and return the metrics."""
        for hint, score in results:
            if hint.adapts:
                self._narrow(hint, score)
        return {"hints/portion": fmean(hint.portion for hint, _ in results)} if results else {}

    def state_dict(self) -> dict[str, Any]:
        return {"intervals": dict(self._intervals), "average": self._average}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._intervals, self._average = state["intervals"], state["average"]

    def _narrow(self, hint: Hint, score: float) -> None:
        _, high = self._intervals.pop(hint.problem, self._average)
        needs_more = score < self._config.threshold
        interval = [hint.portion, max(high, hint.portion)] if needs_more else [0.0, hint.portion]
        self._intervals[hint.problem] = interval
        self._average = [
            mean + _AVERAGING_RATE * (bound - mean)
            for mean, bound in zip(self._average, interval, strict=True)
        ]
        if self._memory and len(self._intervals) > self._memory:
            del self._intervals[next(iter(self._intervals))]
