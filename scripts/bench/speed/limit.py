"""The device's limits, which are its rates of matrix products and of memory, and a step's work."""

import time
from collections.abc import Callable

import torch

from azr.cluster.shape import ModelShape
from azr.data.hub import read_architecture
from scripts.bench.speed.workload import Workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def wait_for_device() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def rates(precision: str) -> dict[str, float]:
    """The best FLOP/s of a large matrix product, and the best bytes a second of a large copy."""
    size, copied = (8192, 1 << 30) if DEVICE == "cuda" else (2048, 1 << 28)
    matrix = torch.randn(size, size, device=DEVICE).to(getattr(torch, precision))
    source, target = torch.ones(2, copied, dtype=torch.uint8, device=DEVICE)
    return {
        "flops": 2 * size**3 / _least_seconds(lambda: torch.nn.functional.linear(matrix, matrix)),
        "bytes": 2 * copied / _least_seconds(lambda: target.copy_(source)),
    }


def _least_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(20):
        wait_for_device()
        began = time.perf_counter()
        work()
        wait_for_device()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def forward_flops(model: str, tokens: float, predictions: float) -> float:
    """Two for each weight and token. Attention's own products are not counted."""
    shape = _shape(model)
    body, head = shape.layers * shape.per_layer, shape.vocabulary * shape.hidden
    return 2 * (body * tokens + head * predictions)


def learning_flops(model: str, tokens: float, predictions: float) -> float:
    """The backward pass has twice the products of the forward pass."""
    return 3 * forward_flops(model, tokens, predictions)


def least_seconds_of(work: Workload, limits: dict[str, float]) -> dict[str, float]:
    """The time that each phase would take at the device's limit, if a prompt is computed once.

    Sampling is bound by its products, or else by reading the weights and the cache for each token.
    """
    shape, prompts = _shape(work.model), work.prompts * work.prompt_tokens
    replies = work.prompts * work.samples * work.reply_tokens
    read = work.reply_tokens * (shape.parameters + shape.weights.cached * (prompts + replies / 2))
    reading = read * getattr(torch, work.precision).itemsize / limits["bytes"]
    computing = forward_flops(work.model, prompts + replies, replies) / limits["flops"]
    return {"sampling": max(reading, computing), "learning": 3 * computing}


def _shape(model: str) -> ModelShape:
    shape = ModelShape.of(read_architecture(model, None))
    assert shape
    return shape
