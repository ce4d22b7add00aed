"""From a step's proposals and answers to the proposer's rewards."""

from collections.abc import Sequence

from azr.config.schema import Config
from azr.envs.selfplay import own_reward
from azr.envs.selfplay.intrinsic import IntrinsicRewards
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.rewards import (
    proposer_reward,
    repetition_shares,
    solve_rate,
    with_help_penalty,
)
from azr.envs.selfplay.solver import SolverGroup
from azr.plugins import Plugin


class ProposalJudge:
    """Gives each proposal its solve rate and its reward: ours, or that of the user's function."""

    def __init__(self, config: Config) -> None:
        self._rules = config.selfplay
        self.intrinsic = IntrinsicRewards(self._rules.intrinsic, config.algorithm.staleness)
        path = self._rules.rewards.proposer
        self._own = Plugin(path, "selfplay.rewards.proposer") if path else None

    def judge(self, proposals: Sequence[Proposal], groups: Sequence[SolverGroup]) -> None:
        answered = {(g.buffer, g.task): g for g in groups if g.solve_rate is not None}
        valid = [(proposal, proposal.task) for proposal in proposals if proposal.task]
        for proposal, task in valid:
            kind, examples = proposal.buffer.kind, proposal.brief.examples
            if group := answered.get((proposal.buffer, task)):
                proposal.solve_rate = group.solve_rate
                proposal.answers = group.estimates or group.trained
            elif self._rules.proposer.imitation and not proposal.is_trained:
                # Its program may have been answered as a task of another kind.
                shared = (answered[pair] for pair in proposal.shared.items() if pair in answered)
                proposal.solve_rate = solve_rate([a for group in shared for a in group.trained])
            proposal.intrinsic = self.intrinsic.measure(kind, task, examples)
        for proposal, task in valid:  # only now, so that the order of proposals changes no reward
            self.intrinsic.note(proposal.buffer.kind, task)

        for proposal in (p for p in proposals if p.is_trained or self._rules.proposer.imitation):
            reward = proposer_reward(proposal, self._rules.rewards, self.intrinsic)
            proposal.reward = with_help_penalty(reward, proposal.sample, self._rules)
        if penalty := self._rules.rewards.repetition:
            shares = repetition_shares([task for _, task in valid])
            for (proposal, _), share in zip(valid, shares, strict=True):
                if proposal.reward is not None:
                    proposal.reward -= penalty * share
        if self._own and (judged := [p for p in proposals if p.reward is not None]):
            rewards = own_reward.own_rewards(self._own, list(map(_for_the_user, judged)))
            for proposal, reward in zip(judged, rewards, strict=True):
                proposal.reward = reward


def _for_the_user(proposal: Proposal) -> own_reward.Proposal:
    assert proposal.reward is not None
    graded = (answer for answer in proposal.answers if answer.verdict.verdict != "error")
    return own_reward.Proposal(
        proposal.buffer.kind.name,
        proposal.group,
        proposal.sample.reply.text,
        proposal.task,
        proposal.is_new,
        None if proposal.is_new else proposal.refusal or proposal.sample.verdict.cause,
        proposal.solve_rate,
        [own_reward.Answer(answer.reply.text, answer.credit >= 1) for answer in graded],
        proposal.reward,
    )
