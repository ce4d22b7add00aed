"""Per-token terms of the objective, and the weights under which they are summed."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class PolicyLoss(NamedTuple):
    losses: Tensor
    clipped: Tensor
    dual_clipped: Tensor


def clipped_policy_loss(
    log_ratios: Tensor, advantages: Tensor, low: float, high: float, dual: float | None
) -> PolicyLoss:
    ratios = log_ratios.clamp(-20, 20).exp()
    plain, limited = -advantages * ratios, -advantages * ratios.clamp(1 - low, 1 + high)
    clipped = limited > plain
    losses = torch.where(clipped, limited, plain)
    dual_clipped = (advantages < 0) & (ratios > (dual or torch.inf))
    losses = torch.where(dual_clipped, -advantages * (dual or 0), losses)
    return PolicyLoss(losses, clipped, dual_clipped)


def value_loss(values: Tensor, old: Tensor, returns: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """The loss, and whether the clip acted."""
    plain = (values - returns).square()
    limited = (old + (values - old).clamp(-clip, clip) - returns).square()
    return torch.where(limited > plain, limited, plain) / 2, limited > plain


def importance_weights(log_ratios: Tensor, cap: float | None, overflow: str) -> Tensor:
    """For tokens that a policy other than the learner's sampled."""
    weights = log_ratios.detach().clamp(-20, 20).exp()
    if cap is None:
        return weights
    return torch.where(weights > cap, cap if overflow == "truncate" else 0.0, weights)


def entropy(logprobs: Tensor) -> Tensor:
    """Of each distribution along the last dimension."""
    return -(logprobs.exp() * logprobs).sum(-1)


def token_weights(lengths: Sequence[int], aggregation: str, max_length: int) -> list[float]:
    """For each episode, what each of its tokens weighs in the loss.

    They are fixed over a whole update, so no split into micro-batches or ranks changes the loss.
    """
    tokens, episodes = sum(lengths), len(lengths)
    return [
        1
        / {
            "token-mean": tokens,
            "seq-mean-token-sum": episodes,
            "seq-mean-token-mean": episodes * length,
            "seq-mean-token-sum-norm": episodes * max_length,
        }[aggregation]
        for length in lengths
    ]
