"""From the output head's logits to what the loss needs at each trained token."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from azr.rl.losses import entropy

# Takes the logits, the sampled tokens and their temperatures, and gives [token, score].
Readout = Callable[[Tensor, Tensor, Tensor], Tensor]

_CPU_BLOCK = 200_000  # logits at a time, so that their temporaries stay in the processor's cache


def logprob_and_entropy(entropy_gradient: bool) -> Readout:
    return lambda *tensors: _LogprobAndEntropy.apply(*tensors, entropy_gradient)


def value(logits: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
    return logits.float()


class _LogprobAndEntropy(torch.autograd.Function):
    """Autograd would keep several float32 tensors of the logits' size. This keeps the logits."""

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
        of_logprob, of_entropy = (upstream / temperatures[:, None]).split(1, -1)
        gradient = torch.empty_like(logits)
        for rows, logprobs in _blocks(logits, temperatures):
            # d logp = onehot - p, and d entropy = -p (log p + entropy)
            factor = of_logprob[rows]
            if context.entropy_gradient:
                factor = factor + of_entropy[rows] * (logprobs + scores[rows, 1:])
            block = logprobs.exp_().mul_(-factor)
            gradient[rows] = block.scatter_add_(-1, targets[rows, None], of_logprob[rows])
        return gradient, None, None, None


def _blocks(logits: Tensor, temperatures: Tensor) -> Iterator[tuple[slice, Tensor]]:
    size = max(1, _CPU_BLOCK // logits.shape[1] if logits.is_cpu else len(logits))
    for start in range(0, len(logits), size):
        rows = slice(start, start + size)
        yield rows, (logits[rows] / temperatures[rows, None]).log_softmax(-1)
