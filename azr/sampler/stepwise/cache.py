"""A KV cache that holds each prompt once, however many rows continue it."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from azr.model.attention import LayerSpec
from azr.types import Tokens

_FIRST_REPLY_ROOM = 32  # it doubles as replies grow


class SharedPromptCache:
    """A KV cache, and the attention layout of a decoding step: one new token for each live row."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        # By layer: [key or value, prompt or row, KV head, position, head size]
        self._prompts: dict[int, Tensor] = {}
        self._replies: dict[int, Tensor] = {}
        self._prompt_lengths: list[int] = []
        self._owners: list[int] = []  # each row's prompt
        self._reply_lengths: list[int] = []

    @property
    def extent(self) -> tuple[int, int]:
        """The number of prompts held, and the length of the longest."""
        return len(self._prompt_lengths), max(self._prompt_lengths, default=0)

    def make_room(self, groups: Sequence[tuple[Tokens, int]]) -> range:
        """Register each prompt with its number of rows, and return the prompts' indices."""
        first = len(self._prompt_lengths)
        for place, (prompt, rows) in enumerate(groups, first):
            self._prompt_lengths.append(len(prompt))
            self._owners += [place] * rows
            self._reply_lengths += [0] * rows
        return range(first, len(self._prompt_lengths))

    def store_prompt(self, layer: int, place: int, position: int, part: Tensor) -> None:
        """Store a part of a prompt, of shape [key or value, KV head, position, head size]."""
        prompts = self._prompts[layer] = _grown(self._prompts.get(layer), *self.extent, part)
        prompts[:, place, :, position : position + part.shape[2]] = part

    def keep(self, survivors: list[int]) -> None:
        """Keep only these rows, in this order."""
        moves = [(new, old) for new, old in enumerate(survivors) if new != old]
        # A row that has just joined has nothing to move, and may have no place yet.
        if moves := [(new, old) for new, old in moves if self._reply_lengths[old]]:
            new, old = torch.tensor(moves, device=self._device).T
            for replies in self._replies.values():
                filled = replies[:, :, :, : max(self._reply_lengths)]
                filled[:, new] = filled[:, old]
        self._owners = [self._owners[row] for row in survivors]
        self._reply_lengths = [self._reply_lengths[row] for row in survivors]
        self._drop_finished_prompts()

    def advance(self) -> Tensor:
        """Make room for one more token in each row, and return its positions."""
        # A row's slot is its index among the rows that share its prompt.
        rows_per_prompt: Counter[int] = Counter()
        row_info = []
        for owner, length in zip(self._owners, self._reply_lengths, strict=True):
            row_info.append((owner, rows_per_prompt[owner], self._prompt_lengths[owner], length))
            rows_per_prompt[owner] += 1
        self._max_rows_per_prompt = max(rows_per_prompt.values())
        self._prompt_of_row, slot, prompt_lengths, self._newest = torch.tensor(
            row_info, device=self._device
        ).T
        self._slot_of_row = slot
        self._rows = torch.arange(len(row_info), device=self._device)
        self._reply_lengths = [length + 1 for length in self._reply_lengths]
        self._longest_reply = max(self._reply_lengths)
        in_prompt = torch.arange(self.extent[1], device=self._device)
        in_reply = torch.arange(self._longest_reply, device=self._device)
        is_padding = [in_prompt >= prompt_lengths[:, None], in_reply > self._newest[:, None]]
        self._padding = torch.cat(is_padding, 1)[:, None, None]
        # How many tokens ago each cached one came, for sliding windows.
        ages = [
            (prompt_lengths + self._newest)[:, None] - in_prompt,
            self._newest[:, None] - in_reply,
        ]
        self._ages = torch.cat(ages, 1)[:, None, None]
        return prompt_lengths + self._newest

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows, kv_heads, size = key.shape
        prompt_keys, prompt_values = self._prompts[layer.number]
        room = max(_FIRST_REPLY_ROOM, 1 << (self._longest_reply - 1).bit_length())
        replies = _grown(self._replies.get(layer.number), rows, room, prompt_keys)
        self._replies[layer.number] = replies
        reply_keys, reply_values = replies[:, :rows, :, : self._longest_reply]
        reply_keys[self._rows, :, self._newest] = key
        reply_values[self._rows, :, self._newest] = value

        query = (query * layer.scale).reshape(rows, kv_heads, -1, size)
        scores = torch.cat(
            [self._times_own_prompt(query, prompt_keys.mT), query @ reply_keys.mT], -1
        )
        unseen = self._padding | (self._ages >= layer.window) if layer.window else self._padding
        scores = layer.capped(scores).masked_fill_(unseen, -torch.inf)
        weights = scores.softmax(-1, dtype=torch.float32)
        on_prompt, on_reply = weights.to(value.dtype).tensor_split([prompt_keys.shape[2]], -1)
        output = self._times_own_prompt(on_prompt, prompt_values) + on_reply @ reply_values
        return output.flatten(1, 2)

    def _times_own_prompt(self, by_row: Tensor, by_prompt: Tensor) -> Tensor:
        """Compute [row, head, a, b] @ [prompt, head, b, c] without copying a prompt per row."""
        prompts, heads, inner, outer = by_prompt.shape
        grouped = by_row.new_zeros(
            prompts, heads, self._max_rows_per_prompt, by_row.shape[2], inner
        )
        grouped[self._prompt_of_row, :, self._slot_of_row] = by_row
        product = (grouped.flatten(2, 3) @ by_prompt).view(
            prompts, heads, self._max_rows_per_prompt, -1, outer
        )
        return product[self._prompt_of_row, :, self._slot_of_row]

    def _drop_finished_prompts(self) -> None:
        """Drop prompts that have no rows. That copies the rest, so wait until a quarter can go."""
        live = sorted(set(self._owners))
        if len(live) <= 0.75 * len(self._prompt_lengths):
            place = {old: new for new, old in enumerate(live)}
            self._owners = [place[owner] for owner in self._owners]
            self._prompt_lengths = [self._prompt_lengths[old] for old in live]
            for layer, prompts in self._prompts.items():
                self._prompts[layer] = prompts[:, live, :, : self.extent[1]].contiguous()


def _grown(cache: Tensor | None, count: int, length: int, like: Tensor) -> Tensor:
    """Return the cache, enlarged if it is smaller than `count` by `length`.

    New space is zeroed, because a masked position still enters a product.
    """
    if cache is not None and cache.shape[1] >= count and cache.shape[3] >= length:
        return cache
    grown = like.new_zeros(2, count, like.shape[1], length, like.shape[3])
    if cache is not None:
        kept = cache[:, :count, :, :length]
        grown[:, : kept.shape[1], :, : kept.shape[3]] = kept
    return grown
