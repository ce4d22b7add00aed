"""From rewards to advantages: which episodes count, and what each token gets."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from azr.config.schema import AlgorithmConfig
from azr.episode import Episode, Metrics
from azr.rl.advantages import estimate, gae, indices_by
from azr.rl.kl import adapted, kl_estimate
from azr.rl.lesson import Lesson


class Credit:
    """Its one piece of state is the adaptive weight of the KL penalty."""

    def __init__(self, config: AlgorithmConfig) -> None:
        self._config = config
        self._kl_coef = config.kl.reward_coef

    def select(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Leave out the groups whose success rate is out of bounds, but not their labels."""
        kept = []
        for members in indices_by([episode.group for episode in episodes]):
            group = [episodes[index] for index in members]
            marks = [episode.solved for episode in group if episode.solved is not None]
            low, high = self._config.min_success, self._config.max_success
            is_wanted = not marks or low <= fmean(marks) <= high
            kept += [e for e in group if e.trained_tokens and (is_wanted or e.imitated)]
        return kept

    def assign(self, lessons: Sequence[Lesson]) -> Metrics:
        """Fill in the advantages. Each baseline, such as one kind and role, is estimated apart."""
        played = [lesson for lesson in lessons if not lesson.episode.imitated]
        rewards = [_on_last_token(lesson.episode) for lesson in played]
        metrics = self._penalise_kl(played, rewards) if self._kl_coef and played else {}
        for members in indices_by([lesson.episode.baseline for lesson in played]):
            self._estimate([played[i] for i in members], [rewards[i] for i in members])
        return metrics

    def state_dict(self) -> dict[str, float]:
        return {"kl_coef": self._kl_coef}

    def load_state_dict(self, state: dict[str, float]) -> None:
        if self._config.kl.target and state["kl_coef"]:
            self._kl_coef = state["kl_coef"]

    def _estimate(self, lessons: list[Lesson], rewards: list[Tensor]) -> None:
        config = self._config
        if config.estimator == "gae":
            values = [lesson.values.double() for lesson in lessons if lesson.values is not None]
            advantages, returns = gae(rewards, values, config.gamma, config.lam)
            for lesson, its_returns in zip(lessons, returns, strict=True):
                lesson.returns = its_returns.float()
        else:
            advantages = estimate(rewards, [lesson.episode.group for lesson in lessons], config)
        for lesson, its_advantages in zip(lessons, advantages, strict=True):
            lesson.advantages = (its_advantages * lesson.episode.weight).float()

    def _penalise_kl(self, lessons: list[Lesson], rewards: list[Tensor]) -> Metrics:
        config, means = self._config.kl, []
        for lesson, reward in zip(lessons, rewards, strict=True):
            assert lesson.old_logprobs is not None and lesson.reference_logprobs is not None
            kl = kl_estimate(
                lesson.old_logprobs, lesson.reference_logprobs, config.reward_estimator
            )
            reward -= self._kl_coef * kl
            means.append(kl.mean().item())
        metrics = {"kl/in_reward": fmean(means), "kl/reward_coef": self._kl_coef}
        if config.target:
            self._kl_coef = adapted(
                self._kl_coef, fmean(means), config.target, len(lessons), config.horizon
            )
        return metrics


def _on_last_token(episode: Episode) -> Tensor:
    rewards = torch.zeros(episode.trained_tokens, dtype=torch.float64)
    rewards[-1] = episode.reward
    return rewards
