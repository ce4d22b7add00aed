"""The losses of the policy and the critic, token by token."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from azr.config.schema import AlgorithmConfig, Config
from azr.plugins import Plugin
from azr.rl.batch import MicroBatch, TrainSample, logprob_gaps
from azr.rl.groups import indices_by
from azr.types import Metrics, SampledTokens

UNUSABLE = "unusable_loss_share"  # a term for `check_own_loss`, and no metric


class Term(NamedTuple):
    """A number for each token, and which of the tokens count in its mean."""

    values: Tensor
    counted: Tensor


Terms = dict[str, Term]  # by the name of the metric


def policy_loss(
    logprobs: Tensor, entropies: Tensor, tokens: MicroBatch, config: Config
) -> tuple[Tensor, Terms]:
    """The policy's loss on one micro-batch, and its metrics.

    For a sampled token:   w * clipped PPO loss + kl_coef * KL - entropy_bonus * entropy
    For an imitated one:   -log p

    w is the importance weight, which corrects for a sampler that lags. Each token's term is
    multiplied by its weight from `loss_weights`, and all are summed.
    """
    algorithm = config.algorithm
    own = tokens.old_logprobs if needs_old_logprobs(config) else logprobs.detach()
    gaps = logprob_gaps(own, tokens.sampler_logprobs)
    old = own - gaps if algorithm.old_logprobs == "sampler" else own
    sampled = SampledTokens(logprobs, old, tokens.advantages, entropies, tokens.episodes)
    losses, clipped, dual_clipped = ppo(sampled, algorithm)
    terms = {
        "entropy": entropies,
        "clipped_share": clipped,
        "dual_clipped_share": dual_clipped,
        "update_kl": old - logprobs,
        "logprob_gap": gaps.abs(),
    }
    if algorithm.loss != "ppo":
        losses = _own_losses(sampled, tokens.sampled_places, algorithm)
        terms[UNUSABLE] = ~losses.isfinite() & logprobs.isfinite().all()
    if config.importance != "none":
        log_ratios = gaps if config.importance == "token" else tokens.sequence_log_ratios
        cap = algorithm.importance_cap
        losses = losses * importance_weights(log_ratios, cap, algorithm.importance_overflow)
        terms["importance_capped_share"] = log_ratios.exp() > (cap or torch.inf)
    if algorithm.kl.loss_coef:
        # A demonstration has zeros for reference log-probs, and a KL to them could overflow.
        reference = torch.where(tokens.sampled, tokens.reference_logprobs, logprobs.detach())
        kl = kl_estimate(logprobs, reference, algorithm.kl.loss_estimator)
        losses, terms["kl"] = losses + algorithm.kl.loss_coef * kl, kl
    losses = torch.where(tokens.imitated, -logprobs, losses - algorithm.entropy_bonus * entropies)
    means = {name: Term(values, tokens.sampled) for name, values in terms.items()}
    return losses @ tokens.weights, means | {"supervised_loss": Term(-logprobs, tokens.imitated)}


def ppo(tokens: SampledTokens, config: AlgorithmConfig) -> "PolicyLoss":
    """Our loss. A user's `algorithm.loss` takes the same arguments, and returns only losses."""
    log_ratios, high = tokens.logprobs - tokens.old_logprobs, config.clip_high or config.clip
    return clipped_policy_loss(log_ratios, tokens.advantages, config.clip, high, config.dual_clip)


def _own_losses(tokens: SampledTokens, places: Tensor, config: AlgorithmConfig) -> Tensor:
    """Call a user's loss on the tokens that are not imitated, and check what it returns."""
    own, losses = Plugin(config.loss, "algorithm.loss"), 0 * tokens.logprobs
    if not (count := len(places)):
        return losses
    returned = own(SampledTokens(*(part[places] for part in vars(tokens).values())), config)
    if not isinstance(returned, Tensor) or returned.shape != (count,):
        shape = list(returned.shape) if isinstance(returned, Tensor) else type(returned).__name__
        raise own.error(f"returned the shape {shape}, and not a loss for each of {count} tokens.")
    if not returned.requires_grad:
        raise own.error("returned a loss with no gradient. Compute it from tokens.logprobs.")
    return losses.index_copy(0, places, returned.to(losses.dtype))


def check_own_loss(means: Metrics, config: AlgorithmConfig) -> None:
    """Refuse a user's loss that was not finite, once the metrics that show it have been read."""
    if means.get(UNUSABLE):
        raise Plugin(config.loss, "algorithm.loss").error(
            "returned a loss that is NaN or infinite."
        )


def critic_loss(values: Tensor, tokens: MicroBatch, config: Config) -> tuple[Tensor, Terms]:
    """The critic's loss on one micro-batch, and its metrics."""
    losses, clipped = value_loss(values, tokens.values, tokens.returns, config.critic.clip)
    error = (tokens.values - tokens.returns).square()
    terms = {"error": error, "clipped_share": clipped, "value": values}
    return losses @ tokens.weights, {name: Term(x, tokens.sampled) for name, x in terms.items()}


def loss_weights(batch: Sequence[TrainSample], config: Config) -> list[float]:
    """Return the weight of each sample's tokens in the loss.

    Each environment's loss is aggregated separately, and then scaled by its share.
    """
    weights = [0.0] * len(batch)
    episodes = [sample.episode for sample in batch]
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


def has_gradient(sample: TrainSample, config: AlgorithmConfig) -> bool:
    """Whether training on the sample can change the weights. If not, the learner skips it."""
    regularised = bool(config.entropy_bonus or config.kl.loss_coef or config.loss != "ppo")
    return sample.advantages is None or regularised or bool(sample.advantages.any())


def needs_old_logprobs(config: Config) -> bool:
    """Whether the old log-probs need a forward pass of their own.

    If not, the sampler's are taken, or the step has one update, whose log-probs are the old ones.
    """
    algorithm = config.algorithm
    moves_on = algorithm.epochs * algorithm.mini_batches > 1 and algorithm.old_logprobs == "learner"
    return moves_on or algorithm.kl.reward_coef > 0 or config.importance == "sequence"


def needs_logprobs(config: Config) -> bool:
    """Whether any model must score the batch before the update."""
    algorithm = config.algorithm
    return needs_old_logprobs(config) or algorithm.kl.loss_coef > 0 or algorithm.estimator == "gae"


class PolicyLoss(NamedTuple):
    """Each token's PPO loss, and whether the clip or the dual clip acted on it."""

    losses: Tensor
    clipped: Tensor
    dual_clipped: Tensor


def clipped_policy_loss(
    log_ratios: Tensor, advantages: Tensor, low: float, high: float, dual: float | None
) -> PolicyLoss:
    """PPO's loss (Schulman et al., 2017): max(-A * r, -A * clip(r, 1 - low, 1 + high)).

    r is the new probability over the old. With `dual`, a token of negative advantage costs at
    most -A * dual (Ye et al., 2020).
    """
    ratios = log_ratios.clamp(-20, 20).exp()
    plain, limited = -advantages * ratios, -advantages * ratios.clamp(1 - low, 1 + high)
    clipped = limited > plain
    losses = torch.where(clipped, limited, plain)
    dual_clipped = (advantages < 0) & (ratios > (dual or torch.inf))
    losses = torch.where(dual_clipped, -advantages * (dual or 0), losses)
    return PolicyLoss(losses, clipped, dual_clipped)


def value_loss(values: Tensor, old: Tensor, returns: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """PPO's value loss: half the larger squared error, of the value or of the clipped value.

    Also returns whether the clip acted.
    """
    plain = (values - returns).square()
    limited = (old + (values - old).clamp(-clip, clip) - returns).square()
    return torch.where(limited > plain, limited, plain) / 2, limited > plain


def importance_weights(log_ratios: Tensor, cap: float | None, overflow: str) -> Tensor:
    """The learner's probability over the sampler's, truncated or dropped above `cap`."""
    weights = log_ratios.detach().clamp(-20, 20).exp()
    if cap is None:
        return weights
    return torch.where(weights > cap, cap if overflow == "truncate" else 0.0, weights)


def entropy(logprobs: Tensor) -> Tensor:
    """The entropy of each distribution along the last dimension."""
    return -(logprobs.exp() * logprobs).sum(-1)


def token_weights(lengths: Sequence[int], aggregation: str, max_length: int) -> list[float]:
    """Return, for each episode, the weight of each of its tokens in the loss.

    They are fixed over a whole update, so no split into micro-batches or ranks changes the loss.
    """
    tokens, episodes = sum(lengths), len(lengths)
    weights = []
    for length in lengths:
        divisors = {
            "token-mean": tokens,
            "seq-mean-token-sum": episodes,
            "seq-mean-token-mean": episodes * length,
            "seq-mean-token-sum-norm": episodes * max_length,
        }
        weights.append(1 / divisors[aggregation])
    return weights


def kl_estimate(logprobs: Tensor, reference: Tensor, estimator: str) -> Tensor:
    """Estimate the KL to the reference from each sampled token. With d = log p - log p_ref:

    k1 = d,  k2 = d^2 / 2,  k3 = exp(-d) + d - 1  (Schulman, "Approximating KL Divergence")
    """
    gap = logprobs - reference
    if estimator == "k3":
        gap = gap.clamp(-20, 20)
        return ((-gap).exp() + gap - 1).clamp(-10, 10)
    return {"k1": gap, "k2": gap.square() / 2, "abs": gap.abs()}[estimator]
