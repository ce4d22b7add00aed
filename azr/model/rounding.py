"""Narrowing trained weights without losing the training."""

import torch
from torch import Tensor


def round_without_bias(weight: Tensor, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    """Round each element to one of its two neighbours, the nearer one the likelier.

    RL moves most weights by less than half a bfloat16 step, so rounding to the nearest would put
    them back where they began. This keeps the update on average, and exact values as they are.
    """
    nearest = weight.to(dtype)
    error = weight - nearest.float()
    other = nearest.nextafter(torch.inf * error.sign().to(dtype))
    chance = error / (other.float() - nearest.float())  # nan, so never, where there is no error
    return torch.where(torch.rand(weight.shape, generator=generator) < chance, other, nearest)
