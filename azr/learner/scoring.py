"""One forward pass: a log-prob and an entropy, or a value, at each trained token of a row."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from azr.learner.packing import Row
from azr.learner.ranks import Ranks
from azr.learner.readout import Readout
from azr.learner.ulysses import UlyssesLayout
from azr.model.attention import Layout
from azr.model.policy import Policy
from azr.model.segments import TreeLayout

_CHUNK_LOGITS = 1 << 26  # 256 MB in float32


class Scores(NamedTuple):
    own: Tensor  # which of the row's trained tokens this rank scored
    values: Tensor  # [token, score]


class Scorer(nn.Module):
    """The root that FSDP wraps, so that the output head is at hand for as long as it is needed."""

    def __init__(self, policy: Policy, readout: Readout, ranks: Ranks) -> None:
        super().__init__()
        self.model = policy.model
        self._policy, self._readout, self._ranks = policy, readout, ranks

    def forward(self, row: Row, temperatures: Tensor) -> Scores:
        """A model that does not pack takes rows of one episode."""
        width = -(-row.size // self._ranks.sequence_parallel)
        start = self._ranks.seat * width
        sources, targets = (torch.tensor(x, dtype=torch.long) for x in (row.sources, row.targets))
        own = torch.nonzero((start <= sources) & (sources < start + width))[:, 0]
        sources, targets, temperatures = (
            x[own].to(self._policy.device) for x in (sources - start, targets, temperatures)
        )

        def own_part(numbers: list[int]) -> Tensor:
            part = numbers[start : start + width]
            return torch.tensor([part + [0] * (width - len(part))], device=self._policy.device)

        ids = own_part(row.tokens)
        if not self._policy.packs:
            output = self._policy.logits_at(
                sources, input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False
            )
            return Scores(own, self._readout(output.logits[0], targets, temperatures))

        output = self.model.base_model(
            input_ids=ids,
            position_ids=own_part(row.positions),
            use_cache=False,
            layout=self._layout(row),
        )
        states = output.last_hidden_state[0].index_select(0, sources)
        return Scores(own, self._read_in_chunks(states, targets, temperatures))

    def _layout(self, row: Row) -> Layout:
        layout = TreeLayout(row.segments, self._policy.device)
        group = self._ranks.team_group
        return layout if group is None else UlyssesLayout(layout, row.size, group)

    def _read_in_chunks(self, states: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
        head = self.model.get_output_embeddings()

        def read(states: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
            return self._readout(head(states), targets, temperatures)

        size = max(1, _CHUNK_LOGITS // head.weight.shape[0])
        *early, last = zip(*(x.split(size) for x in (states, targets, temperatures)), strict=True)
        # The backward pass starts at the last chunk, so only the others need computing again.
        chunks = [checkpoint(read, *chunk, use_reentrant=False) for chunk in early]
        return torch.cat([*chunks, read(*last)])
