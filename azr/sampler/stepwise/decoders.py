"""Running the model one token at a time, for a batch of rows that changes as it goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from azr.model.attention import AttentionLayout, LayerSpec
from azr.model.policy import Policy
from azr.model.segments import BlockwiseLayout, Segment, ids_of, trees_of
from azr.model.tree_attention import TreeMask
from azr.sampler.stepwise.cache import SharedPromptCache
from azr.types import Tokens

_PREFILL_TOKENS = 1024  # per forward pass


class Decoder(Protocol):
    """Holds the KV cache of a batch of rows, and computes their next-token logits."""

    @property
    def extent(self) -> tuple[int, int]:
        """How many prompts it holds, and the length of the longest."""
        ...

    def join(self, groups: Sequence[tuple[Tokens, int]]) -> Tensor:
        """Add each prompt with its number of rows, and return the new rows' logits."""
        ...

    def keep(self, survivors: list[int]) -> None:
        """Keep these rows, in this order."""
        ...

    def extend(self, tokens: list[int]) -> Tensor:
        """Give each row a token, and return its logits."""
        ...


class PackedDecoder:
    """A decoder for models that pack. It computes and stores each prompt once, with no padding."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cache = SharedPromptCache(policy.device)
        self.keep = self._cache.keep

    @property
    def extent(self) -> tuple[int, int]:
        return self._cache.extent

    def join(self, groups: Sequence[tuple[Tokens, int]]) -> Tensor:
        places: dict[Tokens, list[int]] = {}
        for (prompt, _), place in zip(groups, self._cache.make_room(groups), strict=True):
            places.setdefault(prompt, []).append(place)
        states: dict[Tokens, Tensor] = {}
        for tree, paths in trees_of(places, _PREFILL_TOKENS):
            stores = [(place, path) for prompt, path in paths.items() for place in places[prompt]]
            segments, device = tree.segments, self._policy.device
            ids, positions = ids_of(segments).to(device), TreeMask.of(segments).positions.to(device)
            layout = _Prefill(BlockwiseLayout(segments, device), self._cache, stores)
            hidden = self._policy.states_of(ids, positions, layout)
            states |= {prompt: hidden[path[-1].end - 1].clone() for prompt, path in paths.items()}
        logits = self._policy.logits_of(torch.stack([states[prompt] for prompt, _ in groups]))
        return logits.repeat_interleave(self._tensor([rows for _, rows in groups]), 0)

    def extend(self, tokens: list[int]) -> Tensor:
        states = self._policy.states_of(self._tensor(tokens), self._cache.advance(), self._cache)
        return self._policy.logits_of(states)

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._policy.device)


@dataclass(frozen=True)
class _Prefill:
    """The attention layout of a prefill. It attends as in training, and fills the prompt cache."""

    layout: AttentionLayout
    cache: SharedPromptCache
    stores: list[tuple[int, list[Segment]]]

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        both = torch.stack([key, value]).transpose(1, 2)
        for place, path in self.stores:
            for segment in path:
                part = both[:, :, segment.start : segment.end]
                self.cache.store_prompt(layer.number, place, segment.first_position, part)
        return self.layout.attend(layer, query, key, value)


class PaddedDecoder:
    """A decoder with the model's own attention and cache, which no row can join once it has begun.

    Prompts are padded on the left. A model that does not batch is given only one.
    """

    extent = (0, 0)

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cache: Any = None
        self._rows: list[int] = []  # each row's place in the cache

    def join(self, groups: Sequence[tuple[Tokens, int]]) -> Tensor:
        width = max(len(prompt) for prompt, _ in groups)
        ids = self._tensor([[0] * (width - len(prompt)) + list(prompt) for prompt, _ in groups])
        self._mask = self._tensor([[0] * (width - len(p)) + [1] * len(p) for p, _ in groups])
        self._rows = [place for place, (_, rows) in enumerate(groups) for _ in range(rows)]
        return self._forward(ids)[self._rows]

    def keep(self, survivors: list[int]) -> None:
        self._rows = [self._rows[survivor] for survivor in survivors]

    def extend(self, tokens: list[int]) -> Tensor:
        if self._rows != list(range(len(self._mask))):
            self._cache.reorder_cache(self._tensor(self._rows))
            self._mask, self._rows = self._mask[self._rows], list(range(len(self._rows)))
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._forward(self._tensor(tokens)[:, None])

    def _forward(self, ids: Tensor) -> Tensor:
        inputs = {"input_ids": ids, "attention_mask": self._mask, "past_key_values": self._cache}
        if self._policy.batches:  # not every other model takes positions
            inputs["position_ids"] = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = self._policy.logits_at(self._tensor([ids.shape[1] - 1]), **inputs, use_cache=True)
        self._cache = output.past_key_values
        return output.logits[:, -1]

    def _tensor(self, values: list[Any]) -> Tensor:
        return torch.tensor(values, device=self._policy.device)
