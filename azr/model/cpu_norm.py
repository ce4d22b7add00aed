"""RMSNorm for a CPU, where each of its small operations is a pass over memory."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

# The classes that compute weight * x / sqrt(mean(x^2) + epsilon), and feed only matrix products.
_PLAIN_NORMS = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Phi3", "Qwen2", "Qwen3")}


def use_cpu_norms(model: nn.Module) -> None:
    for module in model.modules():
        if type(module).__name__ in _PLAIN_NORMS:
            module.forward = partial(_normalise, module)


def _normalise(norm: Any, states: Tensor) -> Tensor:
    """Under autocast, narrow the result once. Each product that reads it would do so again."""
    dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else states.dtype
    return _RmsNorm.apply(states, norm.weight.float(), norm.variance_epsilon, dtype)


class _RmsNorm(torch.autograd.Function):
    """RMSNorm in float32, saving only its input for the backward pass."""

    @staticmethod
    def forward(
        context: Any, states: Tensor, weight: Tensor, epsilon: float, dtype: torch.dtype
    ) -> Tensor:
        wide = states.float()
        squares = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_()
        scale = squares.div_(len(weight)).add_(epsilon).rsqrt_()
        context.save_for_backward(states, weight, scale)
        return (wide * scale).mul_(weight).to(dtype)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        """Borrow LayerNorm's fused kernel, since RMSNorm is LayerNorm with the mean fixed at 0."""
        (states, weight, scale), upstream = context.saved_tensors, upstream.float()
        mean, wanted = torch.zeros_like(scale), [True, True, False]
        by_states, by_weight, _ = torch.ops.aten.native_layer_norm_backward(
            upstream, states.float(), weight.shape, mean, scale, weight, None, wanted
        )
        by_states += (upstream @ weight)[..., None] * scale / len(weight)  # what a mean would take
        return by_states.to(states.dtype), by_weight, None, None
