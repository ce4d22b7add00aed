"""From rewards to advantages: how much better each token did than those it is compared with.

A group is the episodes that answer one prompt. A baseline is the episodes whose rewards can be
compared, such as those of one task kind and role.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from azr.config.schema import AlgorithmConfig
from azr.plugins import Plugin, is_import_path
from azr.rl.batch import TrainSample
from azr.rl.groups import indices_by
from azr.rl.losses import kl_estimate
from azr.types import Episode, Metrics


class AdvantageEstimator:
    """Applies `algorithm.estimator`. Its only state is the adaptive weight of the KL penalty."""

    def __init__(self, config: AlgorithmConfig) -> None:
        self._config = config
        self._kl_coef = config.kl.reward_coef
        self._own = None
        if is_import_path(config.estimator):
            self._own = Plugin(config.estimator, "algorithm.estimator")

    def filter_groups(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Drop the groups whose success rate is out of bounds, but keep their demonstrations."""
        low, high = self._config.min_success, self._config.max_success
        kept: list[Episode] = []
        for members in indices_by([episode.group for episode in episodes]):
            group = [episodes[index] for index in members]
            solved = [episode.solved for episode in group if episode.solved is not None]
            is_wanted = not solved or low <= fmean(solved) <= high
            kept += [e for e in group if e.trained_tokens and (is_wanted or e.imitated)]
        return kept

    def add_advantages(self, batch: Sequence[TrainSample]) -> tuple[list[TrainSample], Metrics]:
        """Return the batch with its advantages, and the metrics of the KL penalty.

        Each baseline is estimated separately. Demonstrations get no advantage.
        """
        batch = [replace(sample) for sample in batch]
        sampled = [sample for sample in batch if not sample.episode.imitated]
        rewards = [_reward_on_last_token(sample.episode) for sample in sampled]
        metrics = self._subtract_kl(sampled, rewards) if self._kl_coef and sampled else {}
        for members in indices_by([sample.episode.baseline for sample in sampled]):
            self._estimate([sampled[i] for i in members], [rewards[i] for i in members])
        return batch, metrics

    def state_dict(self) -> dict[str, float]:
        return {"kl_coef": self._kl_coef}

    def load_state_dict(self, state: dict[str, float]) -> None:
        if self._config.kl.target and state["kl_coef"]:
            self._kl_coef = state["kl_coef"]

    def _estimate(self, samples: list[TrainSample], rewards: list[Tensor]) -> None:
        config, groups = self._config, [sample.episode.group for sample in samples]
        if config.estimator == "gae":
            values = [sample.values.double() for sample in samples if sample.values is not None]
            advantages, returns = gae(rewards, values, config.gamma, config.lam)
            for sample, its_returns in zip(samples, returns, strict=True):
                sample.returns = its_returns.float()
        elif self._own:
            advantages = _per_token(self._own, self._own(rewards, groups, config), rewards)
        else:
            advantages = estimate(rewards, groups, config)
        for sample, its_advantages in zip(samples, advantages, strict=True):
            sample.advantages = (its_advantages * sample.episode.weight).float()

    def _subtract_kl(self, samples: list[TrainSample], rewards: list[Tensor]) -> Metrics:
        """Subtract the KL penalty from each token's reward, in place, and adapt its weight."""
        config, means = self._config.kl, []
        for sample, reward in zip(samples, rewards, strict=True):
            old, reference = sample.old_logprobs, sample.reference_logprobs
            assert old is not None and reference is not None
            kl = kl_estimate(old, reference, config.reward_estimator)
            reward -= self._kl_coef * kl
            means.append(kl.mean().item())
        metrics = {"kl/in_reward": fmean(means), "kl/reward_coef": self._kl_coef}
        if config.target:
            self._kl_coef = adapted_kl_coef(
                self._kl_coef, fmean(means), config.target, len(samples), config.horizon
            )
        return metrics


def estimate(
    rewards: Sequence[Tensor], groups: Sequence[str], config: AlgorithmConfig
) -> list[Tensor]:
    """Return the advantages of one baseline's tokens, by any estimator that needs no critic.

    Each episode has a tensor of its tokens' rewards, and the name of its group. A user's own
    `algorithm.estimator` has this signature too.
    """
    if config.estimator == "reinforce_plus_plus":  # Hu, 2025: the whitened returns
        return whiten([discounted(reward, config.gamma) for reward in rewards])
    within_group: dict[str, Callable[[Tensor], Tensor]] = {
        "reinforce_plus_plus_baseline": centred,
        "grpo": standardised,
        "dr_grpo": centred,
        "rloo": leave_one_out,
        "grpo_neg": partial(standardised_with_penalty, penalty=config.mean_penalty),
    }
    scores = torch.stack([reward.sum() for reward in rewards])
    for members in indices_by(groups):
        scores[members] = within_group[config.estimator](scores[members])
    spread = [score.expand(len(reward)) for score, reward in zip(scores, rewards, strict=True)]
    return whiten(spread) if config.estimator == "reinforce_plus_plus_baseline" else spread


def gae(
    rewards: Sequence[Tensor], values: Sequence[Tensor], gamma: float, lam: float
) -> tuple[list[Tensor], list[Tensor]]:
    """Generalised advantage estimation (Schulman et al., 2016).

    A_t = sum over k of (gamma * lam)^k * d_(t+k),  where d_t = r_t + gamma * V_(t+1) - V_t

    Returns the whitened advantages, and the critic's targets A + V.
    """
    advantages = [
        discounted(reward + gamma * torch.cat([value[1:], value.new_zeros(1)]) - value, gamma * lam)
        for reward, value in zip(rewards, values, strict=True)
    ]
    return whiten(advantages), [a + value for a, value in zip(advantages, values, strict=True)]


def centred(scores: Tensor) -> Tensor:
    """Dr. GRPO (Liu et al., 2025): A = r - mean(r).

    A group of one has no baseline. A tie is exactly zero, which lets the learner skip it.
    """
    if len(scores) == 1:
        return scores
    return scores - scores.mean() if scores.min() < scores.max() else torch.zeros_like(scores)


def standardised(scores: Tensor) -> Tensor:
    """GRPO (Shao et al., 2024): A = (r - mean(r)) / std(r)."""
    return centred(scores) / (scores.std() + 1e-6) if len(scores) > 1 else scores


def leave_one_out(scores: Tensor) -> Tensor:
    """RLOO (Ahmadian et al., 2024): A = r - the mean of the other rewards."""
    return centred(scores) * len(scores) / max(1, len(scores) - 1)


def standardised_with_penalty(scores: Tensor, penalty: float) -> Tensor:
    """GRPO, except that a group without a success is pushed down a little."""
    return standardised(scores) - (penalty if scores.max() <= 0 else 0.0)


def whiten(by_episode: Sequence[Tensor]) -> list[Tensor]:
    """Scale to mean 0 and variance 1 over all tokens, so that a long reply weighs more."""
    tokens = torch.cat(list(by_episode))
    if tokens.min() == tokens.max():
        return [torch.zeros_like(values) for values in by_episode]
    whitened = (tokens - tokens.mean()) / (tokens.var() + 1e-8).sqrt()
    return list(whitened.split([len(values) for values in by_episode]))


def discounted(rewards: Tensor, factor: float) -> Tensor:
    """The return at each token: G_t = r_t + factor * G_(t+1)."""
    if factor == 1:
        return rewards.flip(0).cumsum(0).flip(0)
    sums = [0.0]
    for reward in reversed(rewards.tolist()):
        sums.append(reward + factor * sums[-1])
    return torch.tensor(sums[:0:-1], dtype=rewards.dtype)


def adapted_kl_coef(coef: float, kl: float, target: float, episodes: int, horizon: int) -> float:
    """Move the KL penalty's weight toward a target KL (Ziegler et al., 2019)."""
    error = max(-0.2, min(0.2, kl / target - 1))
    return coef * (1 + error * episodes / horizon)


def _per_token(own: Plugin, returned: Any, rewards: Sequence[Tensor]) -> list[Tensor]:
    """Check what a user's estimator returned. One number for an episode serves all its tokens."""
    try:
        advantages = [
            torch.as_tensor(advantage).detach().double().expand(len(reward))
            for advantage, reward in zip(returned, rewards, strict=True)
        ]
    except (TypeError, ValueError, RuntimeError):
        raise own.error(
            f"returned the wrong shape. For each of the {len(rewards)} episodes, it must give one "
            "number, or a tensor with a number for each token."
        ) from None
    if not torch.cat(advantages).float().isfinite().all():
        raise own.error("returned an advantage that is NaN or infinite.")
    return advantages


def _reward_on_last_token(episode: Episode) -> Tensor:
    rewards = torch.zeros(episode.trained_tokens, dtype=torch.float64)
    rewards[-1] = episode.reward
    return rewards
