"""An update's metrics, which stay on the device until the host has to wait for it anyway."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from azr.learner.parallel import ParallelContext
from azr.rl.losses import Terms
from azr.types import Metrics


class MetricAccumulator:
    """Keeps sums and counts, so that the means do not depend on how the work was split."""

    def __init__(self) -> None:
        self._entries: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._names: list[str] = []
        self._unread: Tensor | None = None  # [name, sum or count]

    def add(self, name: str, total: float, count: float) -> None:
        entry = self._entries[name]
        entry[0] += total
        entry[1] += count

    @torch.no_grad()
    def add_pass(self, loss: Tensor, terms: Terms) -> None:
        """Add on the device. All passes until the next read-back must have the same terms."""
        values = torch.stack([term.values.float() for term in terms.values()])
        counted = torch.stack([term.counted for term in terms.values()])
        sums = torch.stack([values.where(counted, 0).sum(1), counted.float().sum(1)], 1)
        sums = torch.cat([sums, torch.stack([loss, torch.zeros_like(loss)])[None]])
        self._names = [*terms, "loss"]
        self._unread = sums if self._unread is None else self._unread + sums

    def read_back_with(self, figure: Tensor) -> float:
        """Read the passes' sums and one more figure in one copy, and return that figure."""
        assert self._unread is not None
        *sums, value = torch.cat([self._unread.flatten(), figure[None]]).tolist()
        for name, total, count in zip(self._names, sums[::2], sums[1::2], strict=True):
            self.add(name, total, count)
        self._unread = None
        return value

    def over_all_ranks(self, parallel: ParallelContext) -> Metrics:
        whole = MetricAccumulator()
        for entries in parallel.gather(dict(self._entries)):
            for name, (total, count) in entries.items():
                whole.add(name, total, count)
        means = {name: total / count for name, (total, count) in whole._entries.items() if count}
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}
