"""The distance from a reference model, and the controller of its weight in the reward."""

from torch import Tensor


def kl_estimate(logprobs: Tensor, reference: Tensor, estimator: str) -> Tensor:
    """For each sampled token."""
    gap = logprobs - reference
    if estimator == "k3":
        gap = gap.clamp(-20, 20)
        return ((-gap).exp() + gap - 1).clamp(-10, 10)
    return {"k1": gap, "k2": gap.square() / 2, "abs": gap.abs()}[estimator]


def adapted(coef: float, kl: float, target: float, episodes: int, horizon: int) -> float:
    return coef * (1 + max(-0.2, min(0.2, kl / target - 1)) * episodes / horizon)
