"""Which pages of the KV cache each row has. A prompt's pages are stored once, for all its rows.

A prompt ends where a page ends, so no row ever writes to a page that it shares. The prompt's last
token is not in those pages: it is the first input of each row.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from azr.sampler.scheduler import Group, Row
from azr.types import Tokens

PAGE = 16  # tokens. A row fills one page in each run, so this is also how often the host looks
SCRATCH_PAGE = 0  # where padding writes
_HEADROOM = 4  # pages for each row to grow into, or it would soon have to pause


@dataclass
class _Prompt:
    tokens: Tokens
    pages: list[int]
    users: int = 0


@dataclass
class Holding:
    """A row's pages in order, of which the first are its prompt's."""

    prompt: _Prompt
    pages: list[int]

    @property
    def gap(self) -> int:
        """The unused cells before the first token."""
        return -len(self.prompt.tokens) % PAGE

    def cells(self, start: int, end: int) -> NDArray[np.int64]:
        """Return the places in the cache of the tokens at these positions."""
        numbers, offsets = np.divmod(np.arange(start, end) + self.gap, PAGE)
        return np.array(self.pages, np.int64)[numbers] * PAGE + offsets


class Unfilled(NamedTuple):
    """A text whose last tokens have cells, and still need their keys and values."""

    text: Tokens
    cells: NDArray[np.int64]


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class Pages:
    """Hands out pages as replies grow, so that no row reserves room that it may never use."""

    def __init__(self, cache_tokens: int) -> None:
        self.limit = cache_tokens // PAGE
        self.size = SCRATCH_PAGE + 1  # the pages that the cache must have
        self.holdings: dict[Row, Holding] = {}  # the oldest first
        self._prompts: dict[Tokens, _Prompt] = {}
        self._free: list[int] = []

    @property
    def used(self) -> int:
        return self.size - 1 - len(self._free)

    def overflow(self) -> list[Row]:
        """Return the newest rows, as many as must go for each of the others to get a page."""
        rows, room = list(self.holdings), self.limit - self.used
        kept, users = len(rows), {id(p): p.users for p in self._prompts.values()}
        while kept > max(1, room):  # one row goes on, even past the limit
            kept -= 1
            holding = self.holdings[rows[kept]]
            users[id(holding.prompt)] -= 1
            shared = len(holding.prompt.pages) if users[id(holding.prompt)] else 0
            room += len(holding.pages) - shared
        return rows[kept:]

    def admit(self, groups: Iterable[Group]) -> tuple[int, list[Unfilled]]:
        """Take groups while they fit. Return how many, and what has to be computed for them."""
        admitted, unfilled, promised = 0, list[Unfilled](), sum(map(_headroom, self.holdings))
        for group in groups:
            prompt, done = group[0].sample.request.prompt[:-1], len(group[0].sample.tokens)
            promised += sum(map(_headroom, group))
            needed = len(group) * pages_for(done)
            if prompt not in self._prompts:
                needed += pages_for(len(prompt))
            if self.holdings and self.used + promised + needed > self.limit:
                break
            unfilled += filter(None, (self._hold(row, prompt) for row in group))
            admitted += 1
        return admitted, unfilled

    def add_a_page_to_each(self) -> None:
        for holding, page in zip(
            self.holdings.values(), self._take(len(self.holdings)), strict=True
        ):
            holding.pages.append(page)

    def release(self, rows: Iterable[Row]) -> None:
        for holding in map(self.holdings.pop, rows):
            holding.prompt.users -= 1
            if holding.prompt.users:
                self._free += holding.pages[len(holding.prompt.pages) :]
            else:
                self._free += holding.pages
                del self._prompts[holding.prompt.tokens]

    def _hold(self, row: Row, tokens: Tokens) -> Unfilled | None:
        """Give the row pages for its text so far. `tokens` is the part that it shares."""
        if tokens not in self._prompts:
            self._prompts[tokens] = _Prompt(tokens, self._take(pages_for(len(tokens))))
        prompt, done = self._prompts[tokens], len(row.sample.tokens)
        start, end = len(tokens) if prompt.users else 0, len(tokens) + done
        holding = self.holdings[row] = Holding(prompt, prompt.pages + self._take(pages_for(done)))
        prompt.users += 1
        return Unfilled(row.text[:-1], holding.cells(start, end)) if start < end else None

    def _take(self, count: int) -> list[int]:
        if (missing := count - len(self._free)) > 0:
            self._free += range(self.size, self.size + missing)
            self.size += missing
        return [self._free.pop() for _ in range(count)]


def _headroom(row: Row) -> int:
    return min(_HEADROOM, pages_for(row.tokens_left))
