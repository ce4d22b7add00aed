"""Draws from the archive, at a cost that does not grow with it."""

from collections.abc import Callable, Sequence
from random import Random

from azr.selfplay.archive import Buffer, Entry

_ENOUGH_LINES = 3
_TRIES = 200  # for each entry of a weighted draw, before any will do


class Pool:
    """The entries that some buffers held after a step, and any fresh ones."""

    def __init__(self, buffers: Sequence[Buffer], step: int, fresh: Sequence[Entry] = ()) -> None:
        self._parts = [(buffer, buffer.count_up_to(step) or len(buffer)) for buffer in buffers]
        self._fresh = fresh
        self._size = sum(count for _, count in self._parts) + len(fresh)

    def draw(self, count: int, how: str, random: Random) -> list[Entry]:
        """Draw up to `count` different entries, as `selfplay.proposer.choice` describes."""
        if how == "uniform":
            places = random.sample(range(self._size), max(0, min(count, self._size)))
            return list(map(self._entry, places))
        if how == "recent":
            last = [buffer.entries[buffer.ids[size - 1]] for buffer, size in self._parts if size]
            newest = max((entry.task.step for entry in (*last, *self._fresh)), default=0)
            return self._draw_by(count, lambda entry: (entry.task.step + 1) / (newest + 1), random)
        return self._draw_by(count, _leanness if how == "lean" else _uncertainty, random)

    def _draw_by(self, count: int, chance: Callable[[Entry], float], random: Random) -> list[Entry]:
        """Draw entries evenly, and take each with a chance of its own."""
        taken: dict[int, Entry] = {}
        tries = 0
        while len(taken) < min(count, self._size):
            entry = self._entry(place := random.randrange(self._size))
            tries += 1
            if random.random() < chance(entry) or tries > _TRIES * count:
                taken[place] = entry
        return list(taken.values())

    def draw_where(self, count: int, test: Callable[[Entry], bool], random: Random) -> list[Entry]:
        """Draw up to `count` entries that pass the test, and fewer if those are rare."""
        return list(filter(test, self._draw_by(count, test, random)))

    def _entry(self, place: int) -> Entry:
        for buffer, count in self._parts:
            if place < count:
                return buffer.entries[buffer.ids[place]]
            place -= count
        return self._fresh[place]


def _uncertainty(entry: Entry) -> float:
    """Highest at a solve rate of one half. A task that is never solved still gets a turn."""
    rate = entry.solve_rate
    return 0.5 if rate is None else 0.05 + 3.8 * rate * (1 - rate)


def _leanness(entry: Entry) -> float:
    lines = max(1, min(entry.task.program.count("\n"), _ENOUGH_LINES))
    return (lines / _ENOUGH_LINES) ** 2 if entry.profile.is_lean else 0.0
