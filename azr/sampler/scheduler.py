"""Which samples the torch engine runs next. A runner holds their cache and computes them."""

import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from azr.model.fast_parts import FastPart
from azr.sampler.engine import SampleInFlight
from azr.types import Request, Tokens, derive_seed


class Batch(NamedTuple):
    """What rows must have in common to run together."""

    temperature: float
    top_p: float
    wave: int | None  # its first request's id, or None if waves may overlap


@dataclass(eq=False)
class Row:
    """A sample with random numbers of its own, so that its batch cannot change what it draws."""

    sample: SampleInFlight
    batch: Batch
    random: random.Random

    def uniforms(self, count: int) -> list[float]:
        # 24 bits, so that float32 holds the number exactly and it stays below 1.
        return [self.random.getrandbits(24) / 2**24 for _ in range(count)]

    @property
    def text(self) -> Tokens:
        return self.sample.request.prompt + tuple(self.sample.tokens)

    @property
    def tokens_left(self) -> int:
        return self.sample.request.max_tokens - len(self.sample.tokens)


Group = list[Row]  # rows that continue one text
Drawn = tuple[Row, list[int], list[float]]  # new tokens, and their log-probs


class Runner(Protocol):
    """Runs the model for a set of rows that changes as it goes."""

    @property
    def rows(self) -> Sequence[Row]: ...

    @property
    def fast_parts(self) -> Sequence[FastPart | None]: ...

    def overflow(self) -> list[Row]:
        """Return the rows that must pause, so that the cache holds the others' next tokens."""
        ...

    def admit(self, groups: Iterable[Group]) -> int:
        """Take groups while they fit, and return how many. An idle runner takes at least one."""
        ...

    def run(self) -> list[Drawn]:
        """Draw one or more tokens for each row."""
        ...

    def release(self, rows: Iterable[Row]) -> None: ...


class Scheduler:
    """Continuous batching: rows that end or no longer fit leave the runner, and waiting ones join.

    Without `overlap`, each wave of requests waits for the previous one to end, so that no batch
    depends on timing.
    """

    def __init__(self, runner: Runner, max_rows: int, overlap: bool) -> None:
        self._runner, self._max_rows, self._overlap = runner, max_rows, overlap
        self._waiting: deque[Group] = deque()

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._runner.rows)

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        """Queue requests. Prompts of similar length go together, since some caches pad them."""
        wave_id = None if self._overlap or not wave else wave[0][0]
        for id, request in sorted(
            wave, key=lambda w: (w[1].temperature, w[1].top_p, len(w[1].prompt))
        ):
            batch = Batch(request.temperature, request.top_p, wave_id)
            rows = [
                Row(sample, batch, random.Random(derive_seed(request.seed, sample.number)))
                for sample in SampleInFlight.all_of(id, request)
            ]
            for start in range(0, len(rows), self._max_rows):
                self._waiting.append(rows[start : start + self._max_rows])

    def schedule(self) -> None:
        """Settle the rows of the runner's next run."""
        self.pause(self._runner.overflow())
        for _ in range(self._runner.admit(self._candidates())):
            self._waiting.popleft()

    def pause(self, rows: Sequence[Row]) -> None:
        """Drop these rows' cache, and queue them first, each to continue from its text so far."""
        self._waiting.extendleft([row] for row in reversed(rows))
        self._runner.release(list(rows))

    def _candidates(self) -> Iterator[Group]:
        count, batch = len(self._runner.rows), None
        if count:
            batch = self._runner.rows[0].batch
        for group in self._waiting:
            count, batch = count + len(group), batch or group[0].batch
            if count > self._max_rows or group[0].batch != batch:
                return
            yield group
