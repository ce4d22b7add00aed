"""One forward pass: a log-prob and an entropy, or a value, at each trained token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from azr.learner.head import TOKEN_UNIT, Head
from azr.learner.packing import PackedRow, Pass, filler, predictions
from azr.learner.parallel import ParallelContext
from azr.learner.ulysses import UlyssesLayout
from azr.model.attention import AttentionLayout, ShapeRecorder
from azr.model.fast_parts import FastPart
from azr.model.policy import Policy
from azr.model.segments import ids_of
from azr.model.transfer import padded, padded_size, send
from azr.model.tree_attention import TreeAttention, TreeMask
from azr.types import Episode


class Inputs(NamedTuple):
    """The tensors of one forward pass."""

    # For each trained token that this rank scores:
    sources: Tensor  # the index, among this rank's tokens, whose output predicts it
    targets: Tensor
    temperatures: Tensor
    # For each token of the pass. The last three are a packed row's `TreeMask`.
    ids: Tensor
    positions: Tensor = torch.empty(0)
    ranks: Tensor = torch.empty(0)
    ends: Tensor = torch.empty(0)


class Scorer(nn.Module):
    """Runs the model on a pass's inputs, and scores its trained tokens.

    This is the root module that FSDP wraps, so the output head stays unsharded while it is in use.
    """

    def __init__(self, policy: Policy, head: Head, parallel: ParallelContext) -> None:
        super().__init__()
        self.model = policy.model
        self._policy, self._head, self._parallel = policy, head, parallel
        self._attention = TreeAttention("attention in training", policy, parallel.sp_size)

    @property
    def fast_parts(self) -> list[FastPart | None]:
        return [self._attention.part, self._head.part, self._policy.fused_norms]

    @torch.no_grad()
    def try_kernels(self, longest: int, with_gradient: bool) -> None:
        """Try each fast kernel on this model's shapes. Every rank must call this."""
        self._head.try_kernels(longest)
        if self._attention.part:
            (inputs, _), shapes = self.inputs_of(filler(packs=True), [], 1.0), ShapeRecorder()
            self(Inputs(*send(inputs, self._policy.device)), shapes)
            self._attention.start(shapes.distinct, longest * self._parallel.sp_size, with_gradient)

    def inputs_of(
        self, work: Pass, episodes: Sequence[Episode], temperature: float
    ) -> tuple[Inputs, Tensor]:
        """Build the inputs on the host. Also return which trained tokens are this rank's."""
        if isinstance(work, PackedRow):
            segments = work.padded(self._attention.row_size(work.size))
            tokens = [ids_of(segments), *TreeMask.of(segments)]
        else:
            tokens = [work.ids]
        members = [episodes[index] for index in work.episodes]
        temperatures = np.repeat(
            np.array([episode.scoring_temperature(temperature) for episode in members], np.float32),
            [episode.trained_tokens for episode in members],
        )
        (sources, targets), part = predictions(work, episodes), self._own_part(tokens[0].numel())
        (own,) = torch.where((part.start <= sources) & (sources < part.stop))
        size = len(own) if self._policy.kernels == "plain" else padded_size(len(own), TOKEN_UNIT)
        trained = (
            padded(sources[own] - part.start, size),
            padded(targets[own], size),
            padded(torch.from_numpy(temperatures)[own], size, 1.0),
        )
        return Inputs(*trained, *tokens), own

    def score(self, work: Pass, inputs: Inputs) -> Tensor:
        if not isinstance(work, PackedRow):
            return self(inputs, None)
        mask = TreeMask(inputs.positions, inputs.ranks, inputs.ends)
        return self(inputs, self._attention.layout(work.padded(len(inputs.ids)), mask))

    def forward(self, inputs: Inputs, layout: AttentionLayout | None) -> Tensor:
        policy, labels = self._policy, (inputs.targets, inputs.temperatures)
        with policy.autocast():
            if layout is not None:
                if (group := self._parallel.sp_group) is not None:
                    layout = UlyssesLayout(layout, group)
                part = self._own_part(len(inputs.ids))
                states = policy.states_of(inputs.ids[part], inputs.positions[part], layout)
            elif policy.batches:
                output = self.model.base_model(input_ids=inputs.ids, use_cache=False)
                states = output.last_hidden_state.flatten(0, 1)
            else:
                mask = torch.ones_like(inputs.ids)
                output = policy.logits_at(
                    inputs.sources, input_ids=inputs.ids, attention_mask=mask, use_cache=False
                )
                return self._head.from_logits(output.logits[0], *labels)
            return self._head.from_states(states.index_select(0, inputs.sources), *labels)

    def _own_part(self, tokens: int) -> slice:
        width = tokens // self._parallel.sp_size
        return slice(self._parallel.sp_rank * width, (self._parallel.sp_rank + 1) * width)
