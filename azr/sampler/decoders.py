"""Running the model one token at a time, for a batch of rows that changes as it goes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from azr.model.attention import AttentionLayout, LayerSpec
from azr.model.policy import Policy
from azr.model.segments import Segment, Tree, TreeLayout, split_at_stems
from azr.sampler.cache import SharedPromptCache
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
        for tree, paths in _prefill_rows(list(places)):
            stores = [(place, path) for prompt, path in paths.items() for place in places[prompt]]
            layout = _Prefill(TreeLayout(tree.segments, self._policy.device), self._cache, stores)
            hidden = self._forward(tree.tokens, self._tensor(tree.positions), layout)
            states |= {prompt: hidden[path[-1].end - 1].clone() for prompt, path in paths.items()}
        logits = self._policy.logits_of(torch.stack([states[prompt] for prompt, _ in groups]))
        return logits.repeat_interleave(self._tensor([rows for _, rows in groups]), 0)

    def extend(self, tokens: list[int]) -> Tensor:
        return self._policy.logits_of(self._forward(tokens, self._cache.advance(), self._cache))

    def _forward(self, tokens: list[int], positions: Tensor, layout: AttentionLayout) -> Tensor:
        output = self._policy.model.base_model(
            input_ids=self._tensor(tokens)[None],
            position_ids=positions[None],
            use_cache=False,
            layout=layout,
        )
        return output.last_hidden_state[0]

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._policy.device)


def _prefill_rows(prompts: Sequence[Tokens]) -> Iterator[tuple[Tree, dict[Tokens, list[Segment]]]]:
    tree, paths = Tree(), dict[Tokens, list[Segment]]()
    for prompt, pieces in split_at_stems(prompts).items():
        if paths and tree.size + tree.cost(pieces) > _PREFILL_TOKENS:
            yield tree, paths
            tree, paths = Tree(), {}
        paths[prompt] = tree.add(pieces)
    yield tree, paths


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


class PlainDecoder:
    """A decoder for any causal model. It runs one prompt, with the model's attention and cache."""

    extent = (0, 0)

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cache: Any = None
        self._rows: list[int] = []  # each row's place in the cache
        self._length = 0

    def join(self, groups: Sequence[tuple[Tokens, int]]) -> Tensor:
        ((prompt, rows),) = groups
        self._rows = [0] * rows
        return self._forward([list(prompt)]).expand(rows, -1).clone()

    def keep(self, survivors: list[int]) -> None:
        self._rows = [self._rows[survivor] for survivor in survivors]

    def extend(self, tokens: list[int]) -> Tensor:
        self._cache.reorder_cache(torch.tensor(self._rows, device=self._policy.device))
        self._rows = list(range(len(self._rows)))
        return self._forward([[token] for token in tokens])

    def _forward(self, tokens: list[list[int]]) -> Tensor:
        ids = torch.tensor(tokens, device=self._policy.device)
        self._length += ids.shape[1]
        output = self._policy.logits_at(
            ids.new_tensor([ids.shape[1] - 1]),
            input_ids=ids,
            attention_mask=ids.new_ones(len(ids), self._length),
            past_key_values=self._cache,
            use_cache=True,
        )
        self._cache = output.past_key_values
        return output.logits[:, -1]
