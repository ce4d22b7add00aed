"""The machine's limit, which is its rate of matrix products, and a step's work in that unit."""

import time

import torch

from azr.cluster.memory import ModelShape
from azr.data.hub import read_architecture


def product_rate(precision: str) -> dict[str, float]:
    """The best FLOP/s of a large matrix product."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    matrix, seconds = torch.randn(2048, 2048, device=device).to(getattr(torch, precision)), []
    for _ in range(20):
        began = time.perf_counter()
        torch.nn.functional.linear(matrix, matrix)[0, 0].item()
        seconds.append(time.perf_counter() - began)
    return {"flops": 2 * 2048**3 / min(seconds)}


def forward_flops(model: str, tokens: float, predictions: float) -> float:
    """Two for each weight and token. Attention's own products are not counted."""
    shape = ModelShape.of(read_architecture(model, None))
    assert shape
    body, head = shape.layers * shape.per_layer, shape.vocabulary * shape.hidden
    return 2 * (body * tokens + head * predictions)


def learning_flops(model: str, tokens: float, predictions: float) -> float:
    """The backward pass has twice the products of the forward pass."""
    return 3 * forward_flops(model, tokens, predictions)
