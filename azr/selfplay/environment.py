"""The self-play environment. Its `rollout` is Algorithm 1 of Absolute Zero, up to the update."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from azr.envs.setup import Setup
from azr.selfplay.archive import Admission, Archive
from azr.selfplay.curriculum import Curriculum
from azr.selfplay.health import Health
from azr.selfplay.metrics import archive_metrics, step_metrics
from azr.selfplay.objectives import OF_THE_PROPOSER, OF_THE_SOLVER, Objective, shuffled
from azr.selfplay.played import Attempt, Labels, Played, Proposal, graded
from azr.selfplay.referee import Referee
from azr.selfplay.rewards import ProposerRewards
from azr.selfplay.roles import Roles
from azr.selfplay.samples import sample_rows
from azr.selfplay.seeding import load_seeds, write_seeds
from azr.tasks.kind import DomainKind
from azr.tasks.questions import ask_proposer, ask_solver
from azr.types import Environment, Episode, Metrics, Rollout, Sampler, derive_seed


class SelfPlay(Environment):
    """One model proposes tasks and solves them, and the sandbox decides what is right."""

    def __init__(self, setup: Setup) -> None:
        config, self._setup, self._rules = setup.config, setup, setup.config.selfplay
        proposer_prompts = setup.proposer.prompts if setup.proposer else setup.prompts
        self._referee = Referee(config, setup.prompts, proposer_prompts, setup.sandbox)
        self.archive = Archive(list(self._referee.kinds.values()), self._rules.buffer.size)
        self.curriculum = Curriculum(config, self.archive, setup.prompts.style.reasons)
        self._roles = Roles(setup, self._referee, self.archive)
        self._rewards = ProposerRewards(self._rules, self.archive)
        self._health = Health(config, setup.progress)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        """Play a step. Nothing changes until the trainer has learned from it, and commits it."""
        curriculum, admission = self.curriculum, Admission(self.archive)

        # Propose: the model writes tasks, the sandbox verifies them, and the new ones are admitted.
        self._setup.progress.phase("proposing")
        kinds = curriculum.proposed_kinds if step > self._rules.solver.warmup_steps else []
        proposals = await self._roles.propose(sampler, curriculum.commissions(kinds, step), step)
        proposals = [_admitted(proposal, admission) for proposal in proposals]
        self._health.check(proposals)

        # Solve: the model answers new tasks and older ones, and the sandbox labels them.
        self._setup.progress.phase("solving")
        label_weight = curriculum.label_weight
        attempts = await self._roles.solve(sampler, curriculum.plan(proposals, step), step)

        # Hindsight: a wrong answer is the right one to another task, which is labelled too.
        found = [admission.admit(entries) for a in attempts for entries in a.programs]
        made = [entry for entries in [*(a.pairs for a in attempts), *found] for entry in entries]
        hindsight = await self._roles.solve(sampler, curriculum.plan_hindsight(made, step), step)

        # Reward: the proposer for tasks that teach, and the solver for right answers.
        played = Played(step, proposals, attempts, hindsight, found, label_weight)
        if self._rules.solve_rate != "likelihood":
            return self._rewarded(played, [*OF_THE_PROPOSER, *OF_THE_SOLVER])
        # The solver learns first, since that tells how likely it was to write each label.
        sequel = partial(self._with_likelihoods, played)
        return Rollout(self._episodes(played, OF_THE_SOLVER), sequel=sequel)

    def _with_likelihoods(self, played: Played, likelihoods: Mapping[str, float]) -> Rollout:
        def rated(attempt: Attempt) -> Attempt:
            """Too long a trace counts as unsolved, or empty loops would pass for mastery."""
            made, direct, _ = attempt.labels or Labels([])
            found = likelihoods.get(attempt.assignment.group) if made else 0.0
            share = len(made) / max(1, len(made), len(direct))
            return replace(attempt, likelihood=found and found * share)  # None if time ran out

        is_rated = self.curriculum.is_rated_by_labels
        attempts = [rated(attempt) if is_rated(attempt) else attempt for attempt in played.attempts]
        return self._rewarded(replace(played, attempts=attempts), OF_THE_PROPOSER)

    def _rewarded(self, played: Played, objectives: Sequence[Objective]) -> Rollout:
        proposals = self._rewards.judge(played.proposals, self._rated(played), played.label_weight)
        played = replace(played, proposals=proposals)
        rows = list(sample_rows(played, self._rules))
        episodes = self._episodes(played, objectives)
        metrics = step_metrics(played, rows, self.archive)
        return Rollout(episodes, metrics, rows, commit=partial(self._commit, played))

    def _episodes(self, played: Played, objectives: Sequence[Objective]) -> list[Episode]:
        used = [objective for objective in objectives if self._rules.trains(objective.__name__)]
        episodes = [episode for objective in used for episode in objective(played, self._rules)]
        seed = derive_seed(self._setup.config.run.seed, "shuffle", played.step)
        return shuffled(episodes, Random(seed)) if self._rules.shuffle else episodes

    def _rated(self, played: Played) -> Sequence[Attempt]:
        """Return the attempts that may steer the proposer and the curriculum."""
        return [] if self._rules.solve_rate == "none" else played.attempts

    def _commit(self, played: Played) -> Metrics:
        """Change the state, once for each step and in their order."""
        admission = Admission(self.archive)  # a step that ran beside this one may have come first
        proposed = [e for p in played.proposals for e in admission.admit(p.new_entries)]
        found = [entry for entries in played.found for entry in admission.admit(entries)]
        self.archive.add([*proposed, *found])
        for attempt in self._rated(played):
            if (rate := attempt.solve_rate) is not None:
                answers = graded([*attempt.answers, *attempt.estimates])
                successes = sum(answer.grade.credit >= 1 for answer in answers)
                buffer = self.archive.buffers[attempt.entry.kind]
                buffer.note_attempts(attempt.entry.task.id, len(answers), successes, rate)
        for proposal in played.proposals:
            for entry in proposal.dropped:  # or it could earn its reward in every step
                self.archive.buffers[entry.kind].shapes_ever[entry.profile.shape] += 1
            if proposal.task:
                self._rewards.intrinsic.note(proposal.kind, proposal.task)
        self._health.observe(played.proposals, played.attempts)
        return self.curriculum.observe(played) | archive_metrics(self.archive, proposed)

    async def prepare(self, sampler: Sampler) -> None:
        """Fill the buffers with seeds. After a restore, only those of added kinds are empty."""
        if not (empty := [buffer for buffer in self.archive.buffers.values() if not buffer]):
            return
        self._setup.progress.phase("seeding")
        load_seeds(self.archive, empty, self._setup)
        if (corpus := self.curriculum.grounding.corpus) and corpus.unread:
            self._setup.progress.warn(
                f"{len(corpus.unread)} file(s) of the corpus are left out. {corpus.unread[0]}"
            )
        await self.write_seeds(sampler, self._rules.model_seeds)
        for buffer in empty:
            for task in buffer:
                self._rewards.intrinsic.note(buffer.kind.name, task)

    async def write_seeds(self, sampler: Sampler, size: int) -> None:
        """Have the model fill each empty buffer to `size`. No weights change."""

        async def propose(kinds: Sequence[DomainKind], wave: str) -> list[Proposal]:
            commissions = self.curriculum.commissions(kinds, 0, wave)
            proposals = await self._roles.propose(sampler, commissions, 0)
            admission = Admission(self.archive)
            return [_admitted(proposal, admission) for proposal in proposals]

        await write_seeds(self.archive, size, propose, self._setup)

    def first_prompts(self) -> Iterator[tuple[str, str]]:
        """Yield the name and text of a prompt of each role and kind, as the first step has them."""
        for kind in self.curriculum.proposed_kinds:
            commission, _ = self._referee.word(self.curriculum.commissions([kind], 1)[0])
            question = ask_proposer(kind, commission.brief)
            yield question.name, self._referee.proposer_prompts.style.text(question)
        for buffer in filter(None, self.archive.buffers.values()):
            posed = ask_solver(buffer.kind, next(iter(buffer)))
            yield posed.name, self._setup.prompts.style.text(posed)

    def state_dict(self) -> dict[str, Any]:
        state = self.archive.state_dict() | self.curriculum.state_dict()
        state |= self._rewards.intrinsic.state_dict()
        return state | {"barren_steps": self._health.barren_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.archive.load_state_dict(state)
        self.curriculum.load_state_dict(state)
        self._rewards.intrinsic.load_state_dict(state)
        self._health.barren_steps = state["barren_steps"]


def _admitted(proposal: Proposal, admission: Admission) -> Proposal:
    if proposal.entry is None:
        return proposal
    new = admission.admit([proposal.entry, *proposal.lent])
    refusal = None if new else admission.refusal(proposal.entry)
    return replace(proposal, refusal=refusal, lent=new[1:])
