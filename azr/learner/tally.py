"""Metrics as sums and counts, so that their means do not depend on how the work was split."""

import math
from collections import defaultdict

from torch import Tensor

from azr.episode import Metrics
from azr.learner.ranks import Ranks


class Tally:
    def __init__(self) -> None:
        self._entries: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(self, name: str, total: float, count: float) -> None:
        entry = self._entries[name]
        entry[:] = entry[0] + total, entry[1] + count

    def add_each(self, terms: dict[str, Tensor]) -> None:
        for name, values in terms.items():
            self.add(name, values.sum().item(), len(values))

    def means(self, ranks: Ranks) -> Metrics:
        whole = Tally()
        for entries in ranks.gather(dict(self._entries)):
            for name, (total, count) in entries.items():
                whole.add(name, total, count)
        means = {name: total / count for name, (total, count) in whole._entries.items() if count}
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}
