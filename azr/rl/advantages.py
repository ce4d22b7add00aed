"""How much better each token did than those that it is compared with.

The functions take the episodes of one baseline: for each, a tensor over its trained tokens.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch
from torch import Tensor

from azr.config.schema import AlgorithmConfig


def estimate(
    rewards: Sequence[Tensor], groups: Sequence[str], config: AlgorithmConfig
) -> list[Tensor]:
    """By any estimator that needs no critic."""
    if config.estimator == "reinforce_plus_plus":
        return whiten([discounted(reward, config.gamma) for reward in rewards])
    within_group: Callable[[Tensor], Tensor] = {
        "reinforce_plus_plus_baseline": centred,
        "grpo": standardised,
        "dr_grpo": centred,
        "rloo": leave_one_out,
        "grpo_neg": partial(standardised_with_penalty, penalty=config.mean_penalty),
    }[config.estimator]  # type: ignore[assignment]
    scores = torch.stack([reward.sum() for reward in rewards])
    for members in indices_by(groups):
        scores[members] = within_group(scores[members])
    spread = [score.expand(len(reward)) for score, reward in zip(scores, rewards, strict=True)]
    return whiten(spread) if config.estimator == "reinforce_plus_plus_baseline" else spread


def gae(
    rewards: Sequence[Tensor], values: Sequence[Tensor], gamma: float, lam: float
) -> tuple[list[Tensor], list[Tensor]]:
    """Whitened advantages, and the critic's targets."""
    advantages = [
        discounted(reward + gamma * torch.cat([value[1:], value.new_zeros(1)]) - value, gamma * lam)
        for reward, value in zip(rewards, values, strict=True)
    ]
    return whiten(advantages), [a + value for a, value in zip(advantages, values, strict=True)]


def centred(scores: Tensor) -> Tensor:
    """A group of one has no baseline. A tie is exactly zero, which lets the learner skip it."""
    if len(scores) == 1:
        return scores
    return scores - scores.mean() if scores.min() < scores.max() else torch.zeros_like(scores)


def standardised(scores: Tensor) -> Tensor:
    return centred(scores) / (scores.std() + 1e-6) if len(scores) > 1 else scores


def leave_one_out(scores: Tensor) -> Tensor:
    return centred(scores) * len(scores) / max(1, len(scores) - 1)


def standardised_with_penalty(scores: Tensor, penalty: float) -> Tensor:
    """A group without a success, on which GRPO is silent, is pushed down a little."""
    return standardised(scores) - penalty * bool(scores.max() <= 0)


def whiten(by_episode: Sequence[Tensor]) -> list[Tensor]:
    """Over all tokens, so that a long reply weighs more."""
    tokens = torch.cat(list(by_episode))
    if tokens.min() == tokens.max():
        return [torch.zeros_like(values) for values in by_episode]
    whitened = (tokens - tokens.mean()) / (tokens.var() + 1e-8).sqrt()
    return list(whitened.split([len(values) for values in by_episode]))


def discounted(rewards: Tensor, factor: float) -> Tensor:
    """Each token's sum of the rewards from it on."""
    if factor == 1:
        return rewards.flip(0).cumsum(0).flip(0)
    sums = [0.0]
    for reward in reversed(rewards.tolist()):
        sums.append(reward + factor * sums[-1])
    return torch.tensor(sums[:0:-1], dtype=rewards.dtype)


def indices_by(labels: Sequence[Hashable]) -> list[list[int]]:
    indices = defaultdict(list)
    for index, label in enumerate(labels):
        indices[label].append(index)
    return list(indices.values())
