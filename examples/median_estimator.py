"""An advantage estimator: each reply's reward, less the median of its group's.

azr train experiment=smoke algorithm.estimator=examples/median_estimator.py:above_median
"""

from collections import defaultdict
from statistics import median

from torch import Tensor


def above_median(rewards: list[Tensor], groups: list[str], config: object) -> list[float]:
    """Each episode has a tensor of its tokens' rewards, and the name of its prompt's group."""
    scores = [reward.sum().item() for reward in rewards]
    by_group = defaultdict(list)
    for score, group in zip(scores, groups, strict=True):
        by_group[group].append(score)
    return [score - median(by_group[group]) for score, group in zip(scores, groups, strict=True)]
