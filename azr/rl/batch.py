"""The batch of an update: episodes with their log-probs, values and advantages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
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


class MicroBatch(NamedTuple):
    """What the loss needs for one forward pass, with one entry for each trained token.

    A number that a sample does not have, such as a value without a critic, is zero. Padding is
    neither sampled nor imitated, and has no weight.
    """

    weights: Tensor
    sampled: Tensor
    imitated: Tensor
    advantages: Tensor
    sampler_logprobs: Tensor
    old_logprobs: Tensor
    reference_logprobs: Tensor
    sequence_log_ratios: Tensor
    values: Tensor
    returns: Tensor
    episodes: Tensor  # the number of each token's episode in this pass
    sampled_places: Tensor  # a mask would make the host wait to learn how many there are

    @classmethod
    def of(
        cls, batch: Sequence[TrainSample], weights: Sequence[float], own: Tensor, size: int
    ) -> Self:
        """Join the samples' tokens, take those at the places `own`, and pad them to `size`."""
        sizes = [sample.episode.trained_tokens for sample in batch]

        def joined(read: Callable[[TrainSample], Tensor | None]) -> Tensor:
            parts = zip(map(read, batch), sizes, strict=True)
            return torch.cat(
                [torch.zeros(0), *(torch.zeros(n) if p is None else p for p, n in parts)]
            )

        old, sampler = joined(lambda x: x.old_logprobs), joined(lambda x: x.sampler_logprobs)
        owners = torch.from_numpy(np.repeat(np.arange(len(batch)), sizes))
        imitated = torch.tensor([sample.episode.imitated for sample in batch], dtype=torch.bool)
        columns = [
            torch.tensor(weights)[owners],
            ~imitated[owners],
            imitated[owners],
            joined(lambda x: x.advantages),
            sampler,
            old,
            joined(lambda x: x.reference_logprobs),
            torch.zeros(len(batch)).index_add(0, owners, logprob_gaps(old, sampler))[owners],
            joined(lambda x: x.values),
            joined(lambda x: x.returns),
            owners,
        ]
        columns = [torch.cat([x[own], x.new_zeros(size - len(own))]) for x in columns]
        return cls._make([*columns, torch.where(columns[1])[0]])


def logprob_gaps(old: Tensor, sampled: Tensor) -> Tensor:
    """Return the learner's log-probs minus the sampler's, or 0 where the sampler's is unknown."""
    return torch.where(sampled.isnan(), 0.0, old - sampled)
