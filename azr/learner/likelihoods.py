"""How likely the policy was to write each demonstration, from the pass that first learned it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from azr.learner.parallel import ParallelContext
from azr.types import Episode


class Likelihoods:
    """Keeps one update's log-probs on the device, so that no pass waits to read them."""

    def __init__(self, batch: Sequence[Episode] = ()) -> None:
        self._batch = batch
        self._places = {id(episode): place for place, episode in enumerate(batch)}
        self._passes: list[tuple[Sequence[Episode], Tensor, Tensor]] = []

    def note(self, episodes: Sequence[Episode], own: Tensor, logprobs: Tensor) -> None:
        """`own` picks the episodes' trained tokens that this rank has scored."""
        if episodes:
            self._passes.append((episodes, own, logprobs.detach()))

    def by_group(self, parallel: ParallelContext) -> dict[str, float]:
        """Return the mean over each group's demonstrations. Every rank must call this."""
        sums = torch.zeros(2, len(self._batch))  # of log-probs, and of tokens
        for episodes, own, logprobs in self._passes:
            places = torch.tensor([self._places[id(episode)] for episode in episodes])
            owners = places.repeat_interleave(torch.tensor([e.trained_tokens for e in episodes]))[
                own
            ]
            sums[0].index_add_(0, owners, logprobs[: len(owners)].float().cpu())
            sums[1].index_add_(0, owners, torch.ones(len(owners)))
        logprobs, tokens = torch.stack(parallel.gather(sums)).sum(0)
        groups = defaultdict(list)
        for episode, chance, count in zip(
            self._batch, logprobs.exp().tolist(), tokens, strict=True
        ):
            if episode.imitated and count:
                groups[episode.group].append(chance)
        return {group: fmean(chances) for group, chances in groups.items()}
