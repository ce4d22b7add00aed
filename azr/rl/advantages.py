"""How much better each episode did than the ones that it is compared with."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from azr.episode import Episode


def reinforce_plus_plus(rewards: Tensor, lengths: Tensor, groups: Sequence[str]) -> Tensor:
    """Whiten the rewards over tokens, so that a long reply weighs more in the baseline."""
    if lengths.sum() < 2 or rewards.min() == rewards.max():
        return torch.zeros_like(rewards)
    centred = rewards - (lengths * rewards).sum() / lengths.sum()
    variance = (lengths * centred**2).sum() / (lengths.sum() - 1)
    return centred / (variance + 1e-8).sqrt()


def grpo(rewards: Tensor, lengths: Tensor, groups: Sequence[str]) -> Tensor:
    """Standardise the rewards within each group. A group of one has no baseline."""
    advantages = torch.zeros_like(rewards)
    for members in _indices_by(groups):
        group = rewards[members]
        if len(members) == 1:
            advantages[members] = group
        elif group.min() < group.max():  # a tie is exactly zero, which lets the learner skip it
            advantages[members] = (group - group.mean()) / (group.std() + 1e-6)
    return advantages


ESTIMATORS: dict[str, Callable[[Tensor, Tensor, Sequence[str]], Tensor]] = {
    "reinforce_plus_plus": reinforce_plus_plus,
    "grpo": grpo,
}


def estimate_advantages(episodes: Sequence[Episode], estimator: str) -> list[Tensor]:
    """An advantage for each token of each episode. Each kind and role is estimated apart."""
    rewards = torch.tensor([episode.reward for episode in episodes], dtype=torch.float64)
    lengths = torch.tensor([episode.trained_tokens for episode in episodes])
    advantages = torch.zeros_like(rewards)
    for members in _indices_by([episode.baseline for episode in episodes]):
        groups = [episodes[index].group for index in members]
        advantages[members] = ESTIMATORS[estimator](rewards[members], lengths[members], groups)
    return [
        torch.tensor(episode.loss_mask) * (advantage * episode.weight)
        for episode, advantage in zip(episodes, advantages.tolist(), strict=True)
    ]


def _indices_by(labels: Sequence[str]) -> list[list[int]]:
    indices = defaultdict(list)
    for index, label in enumerate(labels):
        indices[label].append(index)
    return list(indices.values())
