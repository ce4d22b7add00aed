"""Grouping by label, for the parts that must import without torch."""

from collections import defaultdict
from collections.abc import Hashable, Sequence


def indices_by(labels: Sequence[Hashable]) -> list[list[int]]:
    """Group the positions that have equal labels."""
    indices = defaultdict(list)
    for index, label in enumerate(labels):
        indices[label].append(index)
    return list(indices.values())
