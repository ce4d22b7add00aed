"""Linear layers for float32 on a CPU, where moving the weights costs as much as using them."""

from typing import Any

import torch
from torch import Tensor, nn

# With so few rows, BLAS is up to twice as fast when the weights are the left operand.
_FEW_ROWS = range(6, 40)


def use_cpu_linears(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = CpuLinear


class CpuLinear(nn.Linear):
    """A linear layer that picks the fastest form of the matrix product for a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        rows = input.reshape(-1, self.in_features)
        if torch.is_grad_enabled() and self.weight.requires_grad:
            output = _AccumulatingProduct.apply(rows, self.weight)
        elif len(rows) in _FEW_ROWS:
            output = (self.weight @ rows.T).T.contiguous()
        else:
            output = rows @ self.weight.T
        if self.bias is not None:
            output = output + self.bias
        return output.view(*input.shape[:-1], self.out_features)


class _AccumulatingProduct(torch.autograd.Function):
    """A matrix product whose backward pass adds straight into the weight's gradient.

    Autograd would first build the gradient in a tensor of its own, and then add it.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(rows)
        context.weight = weight
        return rows @ weight.T

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        (rows,), weight = context.saved_tensors, context.weight
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        weight.grad.addmm_(upstream.T, rows)
        return upstream @ weight, None
