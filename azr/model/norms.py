"""RMSNorm in few operations, since each of them is a pass over memory.

`torch.compile` on the norms and MLPs gained nothing on a CPU, so it is not used for them.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from azr.model.fast_parts import FastPart, noise, require_close

# The classes that compute weight * x / sqrt(mean(x^2) + epsilon), and feed only matrix products.
_PLAIN_NORMS = {
    f"{family}RMSNorm"
    for family in ("Llama", "Mistral", "Phi3", "Qwen2", "Qwen3", "SmolLM3", "Granite")
}
_TRIED_TOKENS = (1, 300, 8192)


def use_fused_norms(model: nn.Module, device: torch.device) -> FastPart | None:
    """Replace the model's plain norms. On CUDA, return the record of the kernel's trials."""
    norms: list[Any] = [m for m in model.modules() if type(m).__name__ in _PLAIN_NORMS]
    part = FastPart("normalisation", "rms_norm") if norms and device.type == "cuda" else None
    for norm in norms:
        width = len(norm.weight)
        if part is None or all(
            part.is_proven(f"{n} x {width}", partial(_try, type(norm), n, width, device))
            for n in _TRIED_TOKENS
        ):
            norm.forward = partial(_normalise, norm)
    return part


@torch.enable_grad()
def _try(kind: type[nn.Module], tokens: int, width: int, device: torch.device) -> None:
    for dtype in (torch.float32, torch.bfloat16):
        norm, random = kind(width).to(device, dtype), noise(device, dtype)
        states, upstream = random(tokens, width).requires_grad_(), random(tokens, width)
        fast, plain = (
            [output, *torch.autograd.grad(output, [states, *norm.parameters()], upstream)]
            for output in (_normalise(norm, states), norm(states))
        )
        require_close(fast, plain, dtype)


def _normalise(norm: Any, states: Tensor) -> Tensor:
    """Under autocast, narrow the result once. Each product that reads it would do so again."""
    dtype = torch.bfloat16 if torch.is_autocast_enabled(states.device.type) else states.dtype
    if states.is_cpu:
        return _CpuRmsNorm.apply(states, norm.weight.float(), norm.variance_epsilon, dtype)
    weight = norm.weight.to(states.dtype)  # or torch would not take its fused kernel
    return nn.functional.rms_norm(states, weight.shape, weight, norm.variance_epsilon).to(dtype)


class _CpuRmsNorm(torch.autograd.Function):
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
