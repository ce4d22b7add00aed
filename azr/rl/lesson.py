"""An episode on its way through an update."""

from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor

from azr.episode import Episode


@dataclass
class Lesson:
    """Each tensor has one number for each trained token, so masked tokens are stepped over."""

    episode: Episode
    # From the learner, where the algorithm needs them:
    old_logprobs: Tensor | None = None  # before this step's first update
    reference_logprobs: Tensor | None = None
    values: Tensor | None = None
    # From `Credit`:
    advantages: Tensor | None = None
    returns: Tensor | None = None  # the critic's targets

    @property
    def sampler_logprobs(self) -> Tensor:
        return torch.tensor(list(compress(self.episode.logprobs, self.episode.loss_mask)))
