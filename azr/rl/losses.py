"""Per-token terms of the objective. The learner sums them and divides by the step's tokens."""

import torch
from torch import Tensor


def clipped_policy_loss(
    logprobs: Tensor, old_logprobs: Tensor, advantages: Tensor, clip: float
) -> tuple[Tensor, Tensor]:
    """PPO's loss for each token, and whether the clip acted on it."""
    ratio = (logprobs - old_logprobs).clamp(-20, 20).exp()
    unclipped = -advantages * ratio
    clipped = -advantages * ratio.clamp(1 - clip, 1 + clip)
    acted = clipped > unclipped
    return torch.where(acted, clipped, unclipped), acted


def entropy(logprobs: Tensor) -> Tensor:
    """Of each distribution along the last dimension."""
    return -(logprobs.exp() * logprobs).sum(-1)
