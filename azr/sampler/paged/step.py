"""One decoding step in fixed slots, from the last token to the next. The host has no part in it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from azr.model.policy import Policy
from azr.model.transfer import padded_size
from azr.sampler.draw import draw
from azr.sampler.paged.cache import DecodeLayout, PagedCache, PagedKernel, Spans
from azr.sampler.paged.pages import PAGE, SCRATCH_PAGE, Holding
from azr.sampler.scheduler import Row

_SLOT_UNIT = 8
_NARROWEST_TABLE = 4
NO_TOKEN = -1


class Slots(NamedTuple):
    """The state of a run of steps. A slot that is all zeros is idle."""

    turn: Tensor  # [1]: the steps done
    tokens: Tensor  # each slot's next input
    positions: Tensor
    gaps: Tensor  # see `Holding.gap`
    left: Tensor  # the tokens that it may still draw
    table: Tensor  # [slot, its pages in order]
    uniforms: Tensor  # [turn, slot]

    @classmethod
    def of(cls, holdings: Mapping[Row, Holding]) -> Self:
        """Fill slots on the host, in one of few shapes."""
        slots = padded_size(len(holdings), _SLOT_UNIT)
        longest = max(len(holding.pages) for holding in holdings.values())
        width = max(_NARROWEST_TABLE, 1 << (longest - 1).bit_length())
        columns, uniforms = np.zeros((4, slots), np.int64), np.zeros((PAGE, slots), np.float32)
        table = np.full((slots, width), SCRATCH_PAGE, np.int32)
        for slot, (row, holding) in enumerate(holdings.items()):
            prompt, reply = row.sample.request.prompt, row.sample.tokens
            last, position = (reply or prompt)[-1], len(prompt) + len(reply) - 1
            columns[:, slot] = last, position, holding.gap, row.tokens_left
            table[slot, : len(holding.pages)] = holding.pages
            uniforms[:, slot] = row.uniforms(PAGE)
        return cls(*map(torch.from_numpy, (np.zeros(1, np.int64), *columns, table, uniforms)))


class Step:
    """Decodes one token in every slot. Its tensors never move, so a graph can replay it."""

    def __init__(
        self,
        policy: Policy,
        cache: PagedCache,
        kernel: PagedKernel,
        like: Slots,
        temperature: float,
        top_p: float,
    ) -> None:
        self._policy, self._cache, self._kernel = policy, cache, kernel
        self.temperature, self._top_p = temperature, top_p
        self._slots = Slots(*map(torch.zeros_like, like))
        self._end_tokens = torch.tensor(sorted(policy.vocabulary.end_tokens), dtype=torch.long)
        self._end_tokens = self._end_tokens.to(policy.device)
        # [turn, token or log-prob, slot]. float32 holds every id exactly.
        self.drawn = torch.zeros(PAGE, 2, len(like.tokens), device=policy.device)

    def load(self, slots: Slots) -> None:
        for own, given in zip(self._slots, slots, strict=True):
            own.copy_(given)

    def __call__(self) -> Tensor:
        """Draw, note the result, and advance the slots. Return the logits."""
        turn, tokens, positions, gaps, left, table, uniforms = self._slots
        is_live, end = left > 0, gaps + positions + 1
        spans = Spans(table, torch.where(is_live, gaps, end - 1), end)  # an ended row reads nothing
        layout = DecodeLayout(self._cache, self._kernel, spans)
        logits = self._policy.logits_of(self._policy.states_of(tokens, positions, layout))
        new, logprobs = draw(
            logits, uniforms.index_select(0, turn)[0], self.temperature, self._top_p
        )
        self.drawn[turn] = torch.stack([torch.where(is_live, new, NO_TOKEN).float(), logprobs])

        is_end = (new[:, None] == self._end_tokens).any(1)
        left.copy_(torch.where(is_end, 0, left - 1))
        tokens.copy_(new)
        positions += 1
        turn += 1
        return logits
