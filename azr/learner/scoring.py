"""One forward pass: a log-prob and an entropy, or a value, at each trained token of a row."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from azr.learner.packing import PackedRow
from azr.learner.parallel import ParallelContext
from azr.learner.ulysses import UlyssesLayout
from azr.model.attention import AttentionLayout
from azr.model.policy import Policy
from azr.model.segments import TreeLayout
from azr.rl.losses import entropy

_CHUNK_LOGITS = 1 << 26  # 256 MB in float32

# Takes the logits, the sampled tokens and their temperatures, and gives [token, score].
Readout = Callable[[Tensor, Tensor, Tensor], Tensor]

_CPU_BLOCK = 200_000  # logits at a time, so that their temporaries stay in the processor's cache


class Scores(NamedTuple):
    """The result of one forward pass on this rank."""

    own: Tensor  # which of the row's trained tokens this rank scored
    values: Tensor  # [token, score]


class Scorer(nn.Module):
    """Runs the model on a row, and scores its trained tokens.

    This is the root module that FSDP wraps, so the output head stays unsharded while it is in use.
    """

    def __init__(self, policy: Policy, readout: Readout, parallel: ParallelContext) -> None:
        super().__init__()
        self.model = policy.model
        self._policy, self._readout, self._parallel = policy, readout, parallel

    def forward(self, row: PackedRow, temperatures: Tensor) -> Scores:
        """Score this rank's part of the row. If the model does not pack, a row is one episode."""
        width = math.ceil(row.size / self._parallel.sp_size)
        start = self._parallel.sp_rank * width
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

    def _layout(self, row: PackedRow) -> AttentionLayout:
        layout = TreeLayout(row.segments, self._policy.device)
        group = self._parallel.sp_group
        return layout if group is None else UlyssesLayout(layout, row.size, group)

    def _read_in_chunks(self, states: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
        """Apply the output head a chunk at a time, so that the logits never all exist at once."""
        head = self.model.get_output_embeddings()

        def read(states: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
            return self._readout(self._policy.logits_of(states), targets, temperatures)

        size = max(1, _CHUNK_LOGITS // head.weight.shape[0])
        *early, last = zip(*(x.split(size) for x in (states, targets, temperatures)), strict=True)
        # The backward pass starts at the last chunk, so only the others need computing again.
        chunks = [checkpoint(read, *chunk, use_reentrant=False) for chunk in early]
        return torch.cat([*chunks, read(*last)])


def logprob_and_entropy(entropy_gradient: bool) -> Readout:
    """Return the policy's readout, which gives each token's log-prob and entropy."""
    return lambda *tensors: _LogprobAndEntropy.apply(*tensors, entropy_gradient)


def value(logits: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
    """Return the value head's output. This is the critic's readout."""
    return logits.float()


class _LogprobAndEntropy(torch.autograd.Function):
    """Computes log-probs and entropies, saving only the logits for the backward pass.

    Autograd would save several float32 tensors of the logits' size.
    """

    @staticmethod
    def forward(
        context: Any, logits: Tensor, targets: Tensor, temperatures: Tensor, entropy_gradient: bool
    ) -> Tensor:
        scores = logits.new_empty(len(logits), 2, dtype=torch.float32)
        for rows, logprobs in _blocks(logits, temperatures):
            scores[rows, 0] = logprobs.gather(-1, targets[rows, None])[:, 0]
            scores[rows, 1] = entropy(logprobs)
        context.save_for_backward(logits, targets, temperatures, scores)
        context.entropy_gradient = entropy_gradient
        return scores

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        logits, targets, temperatures, scores = context.saved_tensors
        logprob_grad, entropy_grad = (upstream / temperatures[:, None]).split(1, -1)
        gradient = torch.empty_like(logits)
        for rows, logprobs in _blocks(logits, temperatures):
            # d logp = onehot - p, and d entropy = -p (log p + entropy)
            factor = logprob_grad[rows]
            if context.entropy_gradient:
                factor = factor + entropy_grad[rows] * (logprobs + scores[rows, 1:])
            block = logprobs.exp_().mul_(-factor)
            gradient[rows] = block.scatter_add_(-1, targets[rows, None], logprob_grad[rows])
        return gradient, None, None, None


def _blocks(logits: Tensor, temperatures: Tensor) -> Iterator[tuple[slice, Tensor]]:
    size = max(1, _CPU_BLOCK // logits.shape[1] if logits.is_cpu else len(logits))
    for start in range(0, len(logits), size):
        rows = slice(start, start + size)
        yield rows, (logits[rows] / temperatures[rows, None]).log_softmax(-1)
