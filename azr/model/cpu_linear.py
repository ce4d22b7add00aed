"""Linear layers for a CPU, where moving the weights costs as much as using them."""

import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# With so few rows, BLAS is up to twice as fast in float32 when the weights are the left operand.
_FEW_ROWS = range(6, 40)


def use_cpu_linears(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = CpuLinear


def forget_copies(model: nn.Module) -> None:
    """Drop the layers' bfloat16 copies. Call this whenever the weights have changed."""
    for module in model.modules():
        if isinstance(module, CpuLinear):
            module.narrow = None


class CpuLinear(nn.Linear):
    """A linear layer that picks the fastest form of the matrix product for a CPU.

    Under autocast it keeps one bfloat16 copy of a float32 weight, where autocast would make a new
    one for every pass.
    """

    narrow: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        rows, weight = input.reshape(-1, self.in_features), self.weight
        if torch.is_autocast_enabled("cpu"):
            rows = rows.bfloat16()
            weight = weight if weight.dtype == torch.bfloat16 else self._narrow_weight()
        if torch.is_grad_enabled() and self.weight.requires_grad:
            output = _AccumulatingProduct.apply(rows, self.weight, weight)
        elif weight.is_mkldnn:
            output = torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
        elif len(rows) in _FEW_ROWS and weight.dtype == torch.float32:
            output = (weight @ rows.T).T.contiguous()
        else:
            output = rows @ weight.T
        if self.bias is not None:
            output = output + self.bias.to(output.dtype)
        return output.view(*input.shape[:-1], self.out_features)

    def _narrow_weight(self) -> Tensor:
        """Return the bfloat16 copy. Without gradients it is in oneDNN's own layout.

        oneDNN would otherwise rearrange the weight in every product, which is half of the cost of
        decoding. The backward pass cannot read that layout.
        """
        prepacked = not torch.is_grad_enabled() and _can_prepack()
        if self.narrow is None or self.narrow.is_mkldnn != prepacked:
            self.narrow = self.weight.detach().bfloat16()
            if prepacked:
                self.narrow = torch.ops.mkldnn._reorder_linear_weight(self.narrow, 64)
        return self.narrow


@cache
def _can_prepack() -> bool:
    is_x86 = platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
    return is_x86 and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class _AccumulatingProduct(torch.autograd.Function):
    """A matrix product whose backward pass adds straight into the weight's gradient.

    Autograd would first build the gradient in a float32 tensor of its own, and then add it.
    `operand` is the weight, or its bfloat16 copy.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, operand: Tensor) -> Tensor:
        context.save_for_backward(rows, operand)
        context.weight = weight
        return rows @ operand.T

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        rows, operand = context.saved_tensors
        add_to_gradient(context.weight, upstream, rows)
        return upstream @ operand, None, None


def add_to_gradient(weight: Tensor, upstream: Tensor, rows: Tensor) -> None:
    """Add the gradient of `rows @ weight.T` to the weight's own."""
    if weight.grad is None:
        weight.grad = (upstream.T @ rows).to(weight.dtype)
    elif rows.dtype == weight.dtype:
        weight.grad.addmm_(upstream.T, rows)
    else:
        weight.grad += upstream.T @ rows
