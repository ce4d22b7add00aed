"""A KV cache that holds each prompt once, however many rows continue it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from azr.episode import Request
from azr.model.attention import Layout, attend


@dataclass
class _Layer:
    prompts: Tensor  # [key or value, prompt, KV head, position, head size]
    replies: Tensor  # [key or value, row, KV head, position, head size]


class SharedPromptCache:
    """The attention layout of a decoding step: one new token for each live row."""

    def __init__(self, requests: Sequence[Request], device: torch.device) -> None:
        self._device = device
        self._lengths = [len(request.prompt) for request in requests]
        self._max_reply = max(request.max_tokens for request in requests)
        self._layers: dict[int, _Layer] = {}
        self._reply_length = 0
        self._owners = [i for i, request in enumerate(requests) for _ in range(request.samples)]
        self._stored = list(range(len(requests)))  # the prompts that still have a place
        self._seat_rows()

    def prefill(self, prompts: list[int]) -> Layout:
        """The layout of a row that holds these prompts, one after another."""
        return _Prefill(self, {prompt: self._lengths[prompt] for prompt in prompts})

    def store_prompt(self, layer: int, prompt: int, key: Tensor, value: Tensor) -> None:
        length, heads, size = key.shape
        if layer not in self._layers:
            self._layers[layer] = _Layer(
                key.new_zeros(2, len(self._lengths), heads, max(self._lengths), size),
                key.new_empty(2, len(self._owners), heads, self._max_reply, size),
            )
        self._layers[layer].prompts[:, prompt, :, :length] = torch.stack([key, value]).transpose(
            1, 2
        )

    def advance(self, survivors: list[int]) -> Tensor:
        """Keep these rows, make room for one more token in each, and return its positions."""
        if survivors != list(range(len(self._owners))):
            self._move_rows(survivors)
            self._owners = [self._owners[row] for row in survivors]
            self._drop_finished_prompts()
            self._seat_rows()
        self._reply_length += 1
        return self._prompt_lengths + (self._reply_length - 1)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        rows, kv_heads, size = key.shape
        stored = self._layers[layer]
        reply_keys, reply_values = stored.replies[:, :rows, :, : self._reply_length]
        reply_keys[:, :, -1], reply_values[:, :, -1] = key, value
        prompt_keys, prompt_values = stored.prompts

        query = (query * scale).reshape(rows, kv_heads, -1, size)
        prompt_scores = self._times_own_prompt(query, prompt_keys.mT).masked_fill(
            self._padding, -torch.inf
        )
        scores = torch.cat([prompt_scores, query @ reply_keys.mT], -1)
        weights = scores.softmax(-1, dtype=torch.float32).to(value.dtype)
        on_prompt, on_reply = weights.tensor_split([prompt_scores.shape[-1]], -1)
        output = self._times_own_prompt(on_prompt, prompt_values) + on_reply @ reply_values
        return output.flatten(1, 2)

    def _times_own_prompt(self, by_row: Tensor, by_prompt: Tensor) -> Tensor:
        """[row, head, a, b] @ [prompt, head, b, c], with no copy of a prompt for each row."""
        prompts, heads, inner, outer = by_prompt.shape
        seated = by_row.new_zeros(prompts, heads, self._seats, by_row.shape[2], inner)
        seated[self.prompt_of_row, :, self._seat_of_row] = by_row
        product = (seated.flatten(2, 3) @ by_prompt).view(prompts, heads, self._seats, -1, outer)
        return product[self.prompt_of_row, :, self._seat_of_row]

    def _move_rows(self, survivors: list[int]) -> None:
        moves = [(new, old) for new, old in enumerate(survivors) if new != old]
        if moves:
            new, old = torch.tensor(moves, device=self._device).T
            for layer in self._layers.values():
                filled = layer.replies[:, :, :, : self._reply_length]
                filled[:, new] = filled[:, old]

    def _drop_finished_prompts(self) -> None:
        """This copies the prompts that stay, so wait until a quarter can go."""
        live = set(self._owners)
        if len(live) <= 0.75 * len(self._stored):
            places = [place for place, prompt in enumerate(self._stored) if prompt in live]
            self._stored = [self._stored[place] for place in places]
            longest = max(self._lengths[prompt] for prompt in self._stored)
            for layer in self._layers.values():
                layer.prompts = layer.prompts[:, places, :, :longest].contiguous()

    def _seat_rows(self) -> None:
        """Give each row its prompt's place, and a seat among the rows that share that prompt."""
        place = {prompt: index for index, prompt in enumerate(self._stored)}
        taken = dict.fromkeys(self._stored, 0)
        seating = []
        for prompt in self._owners:
            seating.append((place[prompt], taken[prompt], self._lengths[prompt]))
            taken[prompt] += 1
        self._seats = max(taken.values())
        self.prompt_of_row, self._seat_of_row, self._prompt_lengths = torch.tensor(
            seating, device=self._device
        ).T
        positions = torch.arange(max(self._lengths[p] for p in self._stored), device=self._device)
        self._padding = (positions >= self._prompt_lengths[:, None])[:, None, None]


@dataclass
class _Prefill:
    cache: SharedPromptCache
    lengths: dict[int, int]  # by prompt, in the row's order

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        parts = (x.split(list(self.lengths.values())) for x in (query, key, value))
        outputs = []
        for prompt, its_query, its_key, its_value in zip(self.lengths, *parts, strict=True):
            self.cache.store_prompt(layer, prompt, its_key, its_value)
            outputs.append(attend(its_query, its_key, its_value, scale))
        return torch.cat(outputs)
