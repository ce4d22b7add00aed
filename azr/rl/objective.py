"""The loss of each trained token: the policy's, and the critic's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from azr.config.schema import AlgorithmConfig, Config
from azr.rl.advantages import indices_by
from azr.rl.kl import kl_estimate
from azr.rl.lesson import Lesson
from azr.rl.losses import clipped_policy_loss, importance_weights, token_weights, value_loss

Terms = dict[str, Tensor]  # by metric: the values, for some tokens, whose mean it is


@dataclass(frozen=True)
class Targets:
    """The lessons of one forward pass, token by token. What they lack is zero."""

    weights: Tensor
    imitated: Tensor
    advantages: Tensor
    sampler_logprobs: Tensor
    old_logprobs: Tensor
    reference_logprobs: Tensor
    sequence_log_ratios: Tensor
    values: Tensor
    returns: Tensor

    @classmethod
    def of(cls, lessons: Sequence[Lesson], weights: Sequence[float]) -> Self:
        sizes = torch.tensor(
            [lesson.episode.trained_tokens for lesson in lessons], dtype=torch.long
        )

        def joined(read: Callable[[Lesson], Tensor | None]) -> Tensor:
            parts = zip(map(read, lessons), sizes.tolist(), strict=True)
            return torch.cat(
                [torch.zeros(0), *(torch.zeros(n) if p is None else p for p, n in parts)]
            )

        old, sampled = joined(lambda x: x.old_logprobs), joined(lambda x: x.sampler_logprobs)
        owners = torch.arange(len(lessons)).repeat_interleave(sizes)
        return cls(
            torch.tensor(weights)[owners],
            torch.tensor([lesson.episode.imitated for lesson in lessons], dtype=torch.bool)[owners],
            joined(lambda x: x.advantages),
            sampled,
            old,
            joined(lambda x: x.reference_logprobs),
            torch.zeros(len(lessons)).index_add(0, owners, _gaps(old, sampled))[owners],
            joined(lambda x: x.values),
            joined(lambda x: x.returns),
        )

    def part(self, tokens: Tensor, device: torch.device) -> Self:
        return type(self)(*(getattr(self, f.name)[tokens].to(device) for f in fields(self)))


def _gaps(old: Tensor, sampled: Tensor) -> Tensor:
    """Where the sampler's log-prob is unknown, the learner's own stands for it."""
    return torch.where(sampled.isnan(), 0.0, old - sampled)


def loss_weights(lessons: Sequence[Lesson], config: Config) -> list[float]:
    """Each environment's loss is aggregated alone, and then counts by its share."""
    weights = [0.0] * len(lessons)
    episodes = [lesson.episode for lesson in lessons]
    for members in indices_by([(episode.source, episode.imitated) for episode in episodes]):
        first = episodes[members[0]]
        aggregation = "token-mean" if first.imitated else config.algorithm.aggregation
        lengths = [episodes[index].trained_tokens for index in members]
        for index, weight in zip(
            members, token_weights(lengths, aggregation, config.longest_reply), strict=True
        ):
            episode = episodes[index]
            masked = episode.truncated and config.algorithm.mask_cut_off
            scale = episode.share * (episode.weight if episode.imitated else 1)
            weights[index] = 0.0 if masked else weight * scale
    return weights


def has_gradient(lesson: Lesson, config: AlgorithmConfig) -> bool:
    regularised = bool(config.entropy_bonus or config.kl.loss_coef)
    return lesson.advantages is None or regularised or bool(lesson.advantages.any())


def needs_old_logprobs(config: Config) -> bool:
    """Otherwise the one update's own log-probs are the old ones."""
    algorithm = config.algorithm
    several_updates = algorithm.epochs * algorithm.mini_batches > 1
    return several_updates or algorithm.kl.reward_coef > 0 or config.importance == "sequence"


def needs_assessment(config: Config) -> bool:
    algorithm = config.algorithm
    return needs_old_logprobs(config) or algorithm.kl.loss_coef > 0 or algorithm.estimator == "gae"


def policy_loss(
    logprobs: Tensor, entropies: Tensor, targets: Targets, config: Config
) -> tuple[Tensor, Terms]:
    algorithm = config.algorithm
    old = targets.old_logprobs if needs_old_logprobs(config) else logprobs.detach()
    losses, clipped, dual_clipped = clipped_policy_loss(
        logprobs - old,
        targets.advantages,
        algorithm.clip,
        algorithm.clip_high or algorithm.clip,
        algorithm.dual_clip,
    )
    gaps = _gaps(old, targets.sampler_logprobs)
    terms = {
        "entropy": entropies,
        "clipped_share": clipped,
        "dual_clipped_share": dual_clipped,
        "update_kl": old - logprobs,
        "logprob_gap": gaps.abs(),
    }
    if config.importance != "none":
        log_ratios = gaps if config.importance == "token" else targets.sequence_log_ratios
        cap = algorithm.importance_cap
        losses = losses * importance_weights(log_ratios, cap, algorithm.importance_overflow)
        terms["importance_capped_share"] = log_ratios.exp() > (cap or torch.inf)
    if algorithm.kl.loss_coef:
        # A demonstration has no reference, and a distance from zero could overflow.
        reference = torch.where(targets.imitated, logprobs.detach(), targets.reference_logprobs)
        kl = kl_estimate(logprobs, reference, algorithm.kl.loss_estimator)
        losses, terms["kl"] = losses + algorithm.kl.loss_coef * kl, kl
    losses = torch.where(targets.imitated, -logprobs, losses - algorithm.entropy_bonus * entropies)
    terms = {name: term[~targets.imitated] for name, term in terms.items()}
    return losses @ targets.weights, terms | {"supervised_loss": -logprobs[targets.imitated]}


def critic_loss(values: Tensor, targets: Targets, config: Config) -> tuple[Tensor, Terms]:
    losses, clipped = value_loss(values, targets.values, targets.returns, config.critic.clip)
    error = (targets.values - targets.returns).square()
    return losses @ targets.weights, {"error": error, "clipped_share": clipped, "value": values}
