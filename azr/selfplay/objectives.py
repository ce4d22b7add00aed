"""What the model learns from a played step. `selfplay.objectives` lists those that are used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from azr.config.schema import SelfPlayConfig
from azr.rl.groups import indices_by
from azr.selfplay.played import PROPOSE, SOLVE, Attempt, Label, Labels, Played, group_of
from azr.selfplay.rewards import answer_reward
from azr.types import Episode

Objective = Callable[[Played, SelfPlayConfig], Iterator[Episode]]


def proposer_rl(played: Played, rules: SelfPlayConfig) -> Iterator[Episode]:
    """RL on the proposer's replies."""
    for proposal in played.proposals:
        if proposal.reward is not None:
            (prompt, reply, _), baseline = proposal.sample, f"{PROPOSE}/{proposal.kind}"
            episode = Episode.from_reply(
                prompt, reply, proposal.reward, proposal.commission.group, baseline
            )
            yield replace(episode, weight=rules.proposer.weight, role=PROPOSE)


def proposer_imitation(played: Played, rules: SelfPlayConfig) -> Iterator[Episode]:
    """Imitation of the new proposals, each as far as it was rewarded."""
    unrated = 0.0 if rules.solve_rate == "likelihood" else 1.0  # there it had no label
    # A user's rewards may be of any size, and must not drown out the labels.
    highest = max([1.0, *(proposal.reward or 0 for proposal in played.proposals)])
    for proposal in played.proposals:
        worth = unrated if proposal.reward is None else proposal.reward / highest
        if proposal.task and proposal.is_new and worth > 0:
            prompt, reply, _ = proposal.sample
            weight = rules.proposer.weight * rules.proposer.imitation * worth
            label = proposal.program or Label(prompt, reply.tokens)
            episode = Episode.demonstration(*label, proposal.commission.group, weight)
            bundle = proposal.task.program if proposal.program else ""
            yield replace(episode, role=PROPOSE, bundle=bundle)


def solver_rl(played: Played, rules: SelfPlayConfig) -> Iterator[Episode]:
    """RL on the solver's answers, and on the replies of any further role."""
    for attempt in played.attempts:
        for role, samples in attempt.by_role.items():
            group, entry = group_of(role, attempt.assignment.group), attempt.entry
            for sample in samples:
                if (reward := answer_reward(sample, rules)) is not None:
                    (prompt, reply, grade), baseline = sample, f"{role}/{entry.kind}"
                    yield replace(
                        Episode.from_reply(prompt, reply, reward, group, baseline),
                        weight=rules.solver.weight,
                        solved=grade.credit >= 1,
                        role=role,
                        bundle=entry.task.program,
                    )


def labels(played: Played, rules: SelfPlayConfig) -> Iterator[Episode]:
    """Imitation of the sandbox's answers to the step's tasks."""
    return _demonstrations(played.attempts, played.label_weight)


def hindsight(played: Played, rules: SelfPlayConfig) -> Iterator[Episode]:
    """Imitation of its answers to the tasks for which a wrong answer was right."""
    return _demonstrations(played.hindsight, played.label_weight)


OF_THE_PROPOSER, OF_THE_SOLVER = (proposer_rl, proposer_imitation), (solver_rl, labels, hindsight)


def shuffled(episodes: Sequence[Episode], random: Random) -> list[Episode]:
    """The control: each reply gets another's reward, and each label another's answer."""
    mixed = list(episodes)
    for members in indices_by([(*e.group.split("/")[:2], e.imitated) for e in episodes]):
        for place, other in zip(members, random.sample(members, len(members)), strict=True):
            own, donor = episodes[place], episodes[other]
            if own.imitated and own.role == PROPOSE:  # its weight is its reward
                mixed[place] = replace(own, weight=donor.weight)
            elif own.imitated:
                mixed[place] = replace(donor, prompt=own.prompt, group=own.group, bundle=own.bundle)
            else:
                mixed[place] = replace(own, reward=donor.reward)
    return mixed


def _demonstrations(attempts: Iterable[Attempt], weight: float) -> Iterator[Episode]:
    for attempt in attempts:
        group, (made, direct, _) = attempt.assignment.group, attempt.labels or Labels([])
        # A group's likelihood is that of its labels, so the direct ones have a group of their own.
        for name, some in ((group, made), (f"{group}/direct", direct)):
            for label in some:
                episode = Episode.demonstration(*label, name, weight)
                yield replace(episode, role=SOLVE, bundle=attempt.entry.task.program)
