"""The rewards of all roles. A reward of None leaves a reply out of training."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from azr.config.schema import RewardConfig, SelfPlayConfig
from azr.plugins import Plugin
from azr.selfplay.archive import REPEATS, RESERVED, TRIVIAL, Archive
from azr.selfplay.intrinsic import IntrinsicRewards
from azr.selfplay.own_reward import with_own_rewards
from azr.selfplay.played import Attempt, Proposal, Sample, solve_rate
from azr.tasks.task import Task

_UNWANTED_RATES = {"all": (), "not_always_solved": (1,), "sometimes_solved": (0, 1)}


class ProposerRewards:
    """Gives each proposal its solve rate and its reward: ours, or that of the user's function."""

    def __init__(self, rules: SelfPlayConfig, archive: Archive) -> None:
        self._rules, self._archive = rules, archive
        self.intrinsic = IntrinsicRewards(rules.intrinsic, archive)
        path = rules.rewards.proposer
        self._own = Plugin(path, "selfplay.rewards.proposer") if path else None

    def judge(
        self, proposals: Sequence[Proposal], attempts: Sequence[Attempt], label_weight: float
    ) -> list[Proposal]:
        by_task = {(a.entry.kind, a.entry.task.id): a for a in attempts if not a.is_hinted}
        has_labels = self._rules.trains("labels") and label_weight > 0
        judged = [self._judge(_with_answers(p, by_task), has_labels) for p in proposals]
        if penalty := self._rules.rewards.repetition:
            shares = repetition_shares([p.task for p in judged])
            judged = [
                p if p.reward is None else replace(p, reward=p.reward - penalty * share)
                for p, share in zip(judged, shares, strict=True)
            ]
        if self._own:
            judged = with_own_rewards(self._own, judged)
        return [_if_kept(p, by_task, _UNWANTED_RATES[self._rules.buffer.keep]) for p in judged]

    def _judge(self, proposal: Proposal, has_labels: bool) -> Proposal:
        if terms := self.intrinsic.measure(proposal):
            proposal = replace(proposal, intrinsic=terms)
        reward = self._reward(proposal, has_labels)
        return replace(proposal, reward=_less_if_helped(reward, proposal.sample, self._rules))

    def _reward(self, proposal: Proposal, has_labels: bool) -> float | None:
        """A valid new task earns its learnability and intrinsic terms. Others earn a constant."""
        config = self._rules.rewards
        if proposal.task is None:
            return config.malformed if proposal.sample.grade.verdict.verdict == "invalid" else None
        if proposal.refusal == TRIVIAL:
            return config.trivial
        if proposal.refusal in (*REPEATS, RESERVED) and config.repeat is not None:
            return config.repeat
        if not needs_solve_rate(proposal, config):  # it is too long, a digest, or held out
            return config.unlearnable
        if proposal.solve_rate is None:
            return None
        worth = learnability(proposal.solve_rate, config, has_labels)
        is_suspect = self._archive.buffers[proposal.kind].kind.may_be_unfair
        if (
            worth == 0
            or (is_suspect and not proposal.solve_rate)
            or (config.against_chance and proposal.is_guessable)
        ):
            return config.unlearnable  # no intrinsic term makes up for that
        return self.intrinsic.combine(worth, proposal.intrinsic)


def learnability(rate: float, config: RewardConfig, has_labels: bool = False) -> float:
    """Return what a task of this solve rate is worth. At 0 it earns `rewards.unlearnable`."""
    low, high = config.band
    return {
        "teachable": 1 - rate if rate or has_labels else 0.0,
        "one_minus": 1 - rate if rate else 0.0,  # Absolute Zero, equation 4
        "inverse": 1 - rate,
        "peak": 1 - abs(2 * rate - 1),  # R-Zero (Huang et al., 2025)
        "band": float(low <= rate <= high),
        "constant": 1.0,
    }[config.learnability]


def answer_reward(sample: Sample, rules: SelfPlayConfig) -> float | None:
    """An answer earns its credit, which is 1 if it is right, or else a penalty."""
    verdict = sample.grade.verdict.verdict
    without = {"correct": 0.0, "wrong": rules.rewards.wrong, "invalid": rules.rewards.malformed}
    reward = None if verdict == "error" else sample.grade.credit or without.get(verdict)
    return _less_if_helped(reward, sample, rules)


def needs_solve_rate(proposal: Proposal, config: RewardConfig) -> bool:
    return proposal.is_new or (proposal.refusal in REPEATS and config.repeat is None)


def repetition_shares(tasks: Sequence[Task | None]) -> list[float]:
    """Return, for each task, the share of the others that have most of its pairs of tokens."""
    pairs = [None if task is None else _token_pairs(task) for task in tasks]
    valid = [each for each in pairs if each is not None]

    def share(own: set[tuple[str, str]]) -> float:
        alike = sum(2 * len(own & other) >= len(own | other) for other in valid)
        return (alike - 1) / max(1, len(valid) - 1)

    return [0.0 if own is None else share(own) for own in pairs]


def _token_pairs(task: Task) -> set[tuple[str, str]]:
    written = task.program if task.message is None else " ".join(task.inputs)
    return set(pairwise(re.findall(r"\w+|\S", written)))


def _with_answers(proposal: Proposal, attempts: dict[tuple[str, str], Attempt]) -> Proposal:
    """Take the answers to its own task, or else those to its program as other kinds' tasks."""
    for entries in ([proposal.entry], proposal.lent):
        tried = [a for e in entries if e and (a := attempts.get((e.kind, e.task.id)))]
        if likelihoods := [a.likelihood for a in tried if a.likelihood is not None]:
            return replace(proposal, solve_rate=fmean(likelihoods))
        if answers := [sample for a in tried for sample in a.estimates or a.answers]:
            return replace(proposal, answers=answers, solve_rate=solve_rate(answers))
    return proposal


def _if_kept(
    proposal: Proposal, attempts: dict[tuple[str, str], Attempt], unwanted: Sequence[int]
) -> Proposal:
    """Refuse a new task after all, if `selfplay.buffer.keep` does not want its solve rate."""
    if not (unwanted and proposal.is_new):
        return proposal
    if proposal.solve_rate in unwanted:
        refusal = "always_solved" if proposal.solve_rate else "never_solved"
        return replace(proposal, refusal=refusal, lent=(), dropped=proposal.new_entries)
    tried = ((entry, attempts.get((entry.kind, entry.task.id))) for entry in proposal.lent)
    dropped = [entry for entry, attempt in tried if attempt and attempt.solve_rate in unwanted]
    return replace(proposal, lent=[e for e in proposal.lent if e not in dropped], dropped=dropped)


def _less_if_helped(reward: float | None, sample: Sample, rules: SelfPlayConfig) -> float | None:
    """Pay less if the cold start wrote part of the reply, so that the model stops needing it."""
    if reward is None or not sample.reply.given:
        return reward
    return reward - rules.cold_start.penalty
