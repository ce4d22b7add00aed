"""A proposer's reward that looks at the whole step: a task earns more for words that others lack.

azr train experiment=smoke selfplay.rewards.proposer=examples/diversity_reward.py:diverse
"""

import re
from collections import Counter
from statistics import fmean

import azr

BONUS = 0.5


def diverse(proposals: list[azr.Proposal]) -> list[float]:
    words = [words_of(proposal.task) if proposal.task else set() for proposal in proposals]
    uses = Counter(word for own in words for word in own)
    rewards = []
    for proposal, own in zip(proposals, words, strict=True):
        rarity = fmean(1 / uses[word] for word in own) if proposal.is_new else 0.0
        rewards.append(proposal.reward + BONUS * rarity)
    return rewards


def words_of(task: azr.Task) -> set[str]:
    return set(re.findall(r"\w+", task.program))
