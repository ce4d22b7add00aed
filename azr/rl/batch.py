"""The batch of an update: episodes with their log-probs, values and advantages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Self

import torch
from torch import Tensor

from azr.types import Episode


@dataclass
class TrainSample:
    """An episode and its tensors, each of which has one number for each trained token."""

    episode: Episode
    # From the learner, where the algorithm needs them:
    old_logprobs: Tensor | None = None  # before this step's first update
    reference_logprobs: Tensor | None = None
    values: Tensor | None = None
    # From `AdvantageEstimator`:
    advantages: Tensor | None = None
    returns: Tensor | None = None  # the critic's targets

    @property
    def sampler_logprobs(self) -> Tensor:
        return torch.tensor(list(compress(self.episode.logprobs, self.episode.loss_mask)))


@dataclass(frozen=True)
class MicroBatch:
    """What the loss needs for one forward pass, with one entry for each trained token.

    A number that a sample does not have, such as a value without a critic, is zero.
    """

    weights: Tensor
    imitated: Tensor
    advantages: Tensor
    sampler_logprobs: Tensor
    old_logprobs: Tensor
    reference_logprobs: Tensor
    sequence_log_ratios: Tensor
    values: Tensor
    returns: Tensor
    episodes: Tensor  # the number of each token's episode in this pass

    @classmethod
    def of(cls, batch: Sequence[TrainSample], weights: Sequence[float]) -> Self:
        sizes = torch.tensor([sample.episode.trained_tokens for sample in batch], dtype=torch.long)

        def joined(read: Callable[[TrainSample], Tensor | None]) -> Tensor:
            parts = zip(map(read, batch), sizes.tolist(), strict=True)
            return torch.cat(
                [torch.zeros(0), *(torch.zeros(n) if p is None else p for p, n in parts)]
            )

        old, sampled = joined(lambda x: x.old_logprobs), joined(lambda x: x.sampler_logprobs)
        owners = torch.arange(len(batch)).repeat_interleave(sizes)
        return cls(
            torch.tensor(weights)[owners],
            torch.tensor([sample.episode.imitated for sample in batch], dtype=torch.bool)[owners],
            joined(lambda x: x.advantages),
            sampled,
            old,
            joined(lambda x: x.reference_logprobs),
            torch.zeros(len(batch)).index_add(0, owners, logprob_gaps(old, sampled))[owners],
            joined(lambda x: x.values),
            joined(lambda x: x.returns),
            owners,
        )

    def part(self, tokens: Tensor, device: torch.device) -> Self:
        """Select these tokens, and move them to the device."""
        return type(self)(*(getattr(self, f.name)[tokens].to(device) for f in fields(self)))


def logprob_gaps(old: Tensor, sampled: Tensor) -> Tensor:
    """Return the learner's log-probs minus the sampler's, or 0 where the sampler's is unknown."""
    return torch.where(sampled.isnan(), 0.0, old - sampled)
