"""Running the model one token at a time, for a batch of requests."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol

import torch
from torch import Tensor

from azr.episode import Request
from azr.model.attention import Layout
from azr.model.policy import Policy
from azr.sampler.cache import SharedPromptCache

_PREFILL_TOKENS = 2048  # per forward pass


class Decoder(Protocol):
    """Rows are the samples of all requests, in order. Both methods return [rows, vocabulary]."""

    def start(self) -> Tensor: ...

    def step(self, survivors: list[int], tokens: list[int]) -> Tensor:
        """Keep the rows `survivors`, in that order, and extend each by its token."""
        ...


class PackedDecoder:
    """Computes and stores each prompt once, and computes no padding."""

    def __init__(self, policy: Policy, requests: Sequence[Request]) -> None:
        self._policy = policy
        self._requests = requests
        self._cache = SharedPromptCache(requests, policy.device)

    def start(self) -> Tensor:
        states = []
        for chunk in self._prefill_chunks():
            prompts = [self._requests[index].prompt for index in chunk]
            tokens = [token for prompt in prompts for token in prompt]
            positions = [position for prompt in prompts for position in range(len(prompt))]
            hidden = self._forward(tokens, self._tensor(positions), self._cache.prefill(chunk))
            states.append(hidden[self._tensor(list(accumulate(map(len, prompts)))) - 1])
        return self._logits(torch.cat(states))[self._cache.prompt_of_row]

    def step(self, survivors: list[int], tokens: list[int]) -> Tensor:
        positions = self._cache.advance(survivors)
        return self._logits(self._forward(tokens, positions, self._cache))

    def _prefill_chunks(self) -> Iterator[list[int]]:
        chunk: list[int] = []
        size = 0
        for index, request in enumerate(self._requests):
            if chunk and size + len(request.prompt) > _PREFILL_TOKENS:
                yield chunk
                chunk, size = [], 0
            chunk.append(index)
            size += len(request.prompt)
        yield chunk

    def _forward(self, tokens: list[int], positions: Tensor, layout: Layout) -> Tensor:
        output = self._policy.model.base_model(
            input_ids=self._tensor(tokens)[None],
            position_ids=positions[None],
            use_cache=False,
            layout=layout,
        )
        return output.last_hidden_state[0]

    def _logits(self, hidden: Tensor) -> Tensor:
        return self._policy.model.get_output_embeddings()(hidden)

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._policy.device)


class PlainDecoder:
    """For any causal model: one request, with the model's own attention and cache."""

    def __init__(self, policy: Policy, requests: Sequence[Request]) -> None:
        (self._request,) = requests
        self._policy = policy
        self._cache: Any = None
        self._rows = [0] * self._request.samples  # each row's place in the cache
        self._length = 0

    def start(self) -> Tensor:
        return self._forward([list(self._request.prompt)]).expand(len(self._rows), -1)

    def step(self, survivors: list[int], tokens: list[int]) -> Tensor:
        rows = [self._rows[survivor] for survivor in survivors]
        self._cache.reorder_cache(torch.tensor(rows, device=self._policy.device))
        self._rows = list(range(len(rows)))
        return self._forward([[token] for token in tokens])

    def _forward(self, tokens: list[list[int]]) -> Tensor:
        ids = torch.tensor(tokens, device=self._policy.device)
        self._length += ids.shape[1]
        output = self._policy.model(
            input_ids=ids,
            attention_mask=ids.new_ones(len(ids), self._length),
            past_key_values=self._cache,
            use_cache=True,
        )
        self._cache = output.past_key_values
        return output.logits[:, -1]
