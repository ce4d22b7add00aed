"""Giving a device its work without waiting for it: in one copy, and in few different shapes."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

_ALIGNMENT = 64  # bytes, so that kernels may use their widest loads
_SIZES_PER_DOUBLING = 4


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def padded_size(count: int, unit: int) -> int:
    """Return the next of a few sizes, all multiples of `unit`, that holds `count`.

    Kernels are compiled, checked and graphed for each shape. Large sizes waste at most a fifth.
    """
    while count > 2 * _SIZES_PER_DOUBLING * unit:
        unit *= 2
    return round_up(max(1, count), unit)


def padded(values: Tensor, size: int, filler: float = 0) -> Tensor:
    return torch.cat([values, values.new_full([size - len(values)], filler)])


def send(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Move the tensors in one copy. On CUDA the host goes on at once."""
    if device.type == "mps":  # its memory is the host's, so one buffer would gain nothing
        return [tensor.to(device) for tensor in tensors]
    *starts, size = accumulate((round_up(t.nbytes, _ALIGNMENT) for t in tensors), initial=0)

    def parts_of(buffer: Tensor) -> list[Tensor]:
        return [
            buffer[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            for start, tensor in zip(starts, tensors, strict=True)
        ]

    is_cuda = device.type == "cuda"
    buffer = torch.empty(size, dtype=torch.uint8, pin_memory=is_cuda)
    for part, tensor in zip(parts_of(buffer), tensors, strict=True):
        part.copy_(tensor)
    return parts_of(buffer.to(device, non_blocking=is_cuda))
