"""Ulysses sequence parallelism.

Each rank holds some of a row's tokens. For attention, the ranks exchange them, so that each has all
the tokens for some of the heads.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from azr.model.attention import AttentionLayout, LayerSpec


@dataclass(frozen=True)
class UlyssesLayout:
    """An attention layout that runs the whole row's layout across a sequence-parallel group."""

    whole: AttentionLayout
    group: Any

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        sp_size = dist.get_world_size(self.group)
        if key.shape[1] % sp_size:  # the KV heads do not divide among the ranks
            key, value = (
                x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value)
            )
        by_heads = [
            _Exchange.apply(x.unflatten(1, (sp_size, -1)).transpose(0, 1), self.group).flatten(0, 1)
            for x in (query, key, value)
        ]
        output = self.whole.attend(layer, *by_heads)
        by_tokens = _Exchange.apply(output.unflatten(0, (sp_size, -1)), self.group)
        return by_tokens.transpose(0, 1).flatten(1, 2)


class _Exchange(torch.autograd.Function):
    """An all-to-all that sends slice i to rank i.

    It is its own inverse, and so its own gradient.
    """

    @staticmethod
    def forward(context: Any, sent: Tensor, group: Any) -> Tensor:
        context.group, sent = group, sent.contiguous()
        received = torch.empty_like(sent)
        dist.all_to_all_single(received, sent, group=group)
        return received

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Exchange.apply(gradient, context.group), None
