"""The model's turns. Each prompt's replies are judged while the others are still being sampled."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from azr.envs.setup import Setup
from azr.errors import UserError, is_outage
from azr.prompts.builder import PromptBuilder
from azr.prompts.cold_start import ColdStart
from azr.prompts.endpoint import CharacterEncoder
from azr.prompts.styles import Style, ThinkStyle
from azr.selfplay.archive import Archive
from azr.selfplay.played import (
    REFUSED,
    Assignment,
    Attempt,
    Commission,
    Grade,
    Labels,
    Proposal,
    Sample,
    Turn,
    as_answers,
)
from azr.selfplay.referee import Posed, Referee, failure
from azr.selfplay.workers import Workers
from azr.tasks.profile import Profile
from azr.types import Reply, Sampler
from azr_sandbox import SandboxError

_THINKING_SHARE = 0.75  # of a reply's tokens, unless the cold start is given a budget


class Roles:
    """Samples the proposer, the solver and any further role, and has the referee judge them."""

    def __init__(self, setup: Setup, referee: Referee, archive: Archive) -> None:
        self._rules, self._proposer = setup.config.selfplay, setup.proposer
        self._referee, self._archive = referee, archive
        self._workers = Workers(setup, referee)
        self._cold_starts: dict[Style, ColdStart] = {}

    async def propose(
        self, sampler: Sampler, commissions: Sequence[Commission], step: int
    ) -> list[Proposal]:
        if self._proposer and self._proposer.sampler:
            sampler = self._proposer.sampler
        worded = await self._workers.map(Referee.word, commissions)
        groups = await asyncio.gather(*(self._propose(sampler, *each, step) for each in worded))
        proposals = [proposal for group in groups for proposal in group]
        _check_for_outage([proposal.sample for proposal in proposals])
        return proposals

    async def solve(self, sampler: Sampler, plan: Sequence[Assignment], step: int) -> list[Attempt]:
        asked = [assignment for assignment in plan if assignment.samples + assignment.estimates]
        groups = [assignment.group for assignment in asked]
        posed = dict(zip(groups, await self._workers.map(Referee.pose, asked), strict=True))
        answering = (self._answer(sampler, each, posed.get(each.group), step) for each in plan)
        always = [assignment for assignment in plan if assignment.label == "always"]
        attempts, labels = await asyncio.gather(
            asyncio.gather(*answering), self._label(always, step)
        )
        _check_for_outage([s for a in attempts for s in (*a.answers, *a.estimates)])
        rated = [(a.assignment, a.solve_rate) for a in attempts if a.solve_rate is not None]
        due = [each for each, rate in rated if each.label == ("if_solved" if rate else "if_failed")]
        labels |= await self._label(due, step)
        replies = await self._further_roles(sampler, attempts)
        return [
            replace(a, labels=labels.get(a.assignment.group), replies=replies[a.assignment.group])
            for a in attempts
        ]

    async def _propose(
        self, sampler: Sampler, commission: Commission, posed: Posed, step: int
    ) -> list[Proposal]:
        budget = self._rules.cold_start.proposer_budget
        share = budget and budget / self._rules.proposer.max_tokens
        replies = await self._sample(sampler, self._referee.proposer_prompts, posed, share)
        checked, verdicts = await self._workers.run(Referee.check, commission, replies, step)
        proposals = [
            Proposal(
                commission,
                Sample(posed.request.prompt, reply, grade),
                refusal=self._known_repeat(commission.kind, grade, shape),
            )
            for reply, (grade, shape) in zip(replies, checked, strict=True)
        ]
        tasks = list(dict.fromkeys(p.task for p in proposals if p.task and not p.refusal))
        if not tasks:
            return proposals
        found = await self._workers.run(Referee.examine, commission, tasks, verdicts)
        for place, proposal in enumerate(proposals):
            match proposal.task and found.get(proposal.task):
                case SandboxError() as fault:
                    proposals[place] = _left_out(proposal, fault)
                case ([entry, *lent], program):
                    proposals[place] = replace(proposal, entry=entry, lent=lent, program=program)
        return proposals

    def _known_repeat(self, kind: str, grade: Grade, shape: str) -> str | None:
        """A repeat that earns a fixed reward need not be examined."""
        if grade.task is None or self._rules.rewards.repeat is None:
            return None
        return self._archive.buffers[kind].repeat(grade.task.id, Profile(shape))

    async def _answer(
        self, sampler: Sampler, assignment: Assignment, posed: Posed | None, step: int
    ) -> Attempt:
        if posed is None:
            return Attempt(assignment)
        kind, task = assignment.entry.kind, assignment.entry.task
        replies = await self._sample_solver(sampler, posed)
        grades = await self._workers.run(Referee.grade, kind, task, posed.hint or "", replies)
        samples = _samples(posed, replies, grades)
        answers, estimates = samples[: assignment.samples], samples[assignment.samples :]
        hint = None if posed.hint is None else assignment.hint
        attempt = Attempt(assignment, answers, estimates, hint)
        # Those that ran, and gave another result.
        wrong = {s.grade.answer: None for s in answers if s.grade.verdict.cause == "mismatch"}
        if not (assignment.hindsight and wrong):
            return attempt
        pairs, programs = await self._workers.run(
            Referee.recover, kind, task, list(filter(None, wrong)), assignment.hindsight, step
        )
        return replace(attempt, pairs=pairs, programs=programs)

    async def _label(self, due: Sequence[Assignment], step: int) -> dict[str, Labels]:
        # With this step's number, an older task gets new variants.
        entries = (assignment.entry for assignment in due)
        tasks = [(e.kind, replace(e.task, step=step), e.variants) for e in entries]
        labels = await self._workers.map(Referee.label, tasks)
        return dict(zip((assignment.group for assignment in due), labels, strict=True))

    async def _further_roles(
        self, sampler: Sampler, attempts: Sequence[Attempt]
    ) -> dict[str, dict[str, list[Sample]]]:
        """Let each kind's own roles reply to the solver's answers. Return by group and role."""
        turns = [
            Turn(a.entry.kind, role, a.entry.task, as_answers(a.answers), a.assignment.group)
            for a in attempts
            for role in self._referee.kinds[a.entry.kind].roles
            if a.answers
        ]

        async def play(turn: Turn, posed: Posed | None) -> list[Sample]:
            if posed is None:
                return []
            replies = await self._sample_solver(sampler, posed)
            grades = await self._workers.run(Referee.grade_role, turn, replies)
            return _samples(posed, replies, grades)

        posed = await self._workers.map(Referee.pose_role, turns)
        played = await asyncio.gather(*map(play, turns, posed))
        _check_for_outage([sample for samples in played for sample in samples])
        replies: dict[str, dict[str, list[Sample]]] = defaultdict(dict)
        for turn, samples in zip(turns, played, strict=True):
            replies[turn.after][turn.role] = samples
        return replies

    async def _sample_solver(self, sampler: Sampler, posed: Posed) -> list[Reply]:
        budget = self._rules.cold_start.solver_budget
        share = budget and budget / self._rules.solver.max_tokens
        return await self._sample(sampler, self._referee.prompts, posed, share)

    async def _sample(
        self, sampler: Sampler, prompts: PromptBuilder, posed: Posed, share: float | None
    ) -> list[Reply]:
        """The cold start gets a share, since a long prompt can leave a reply less room."""
        style, request = prompts.style, posed.request
        is_endpoint = isinstance(style.encoder, CharacterEncoder)  # which continues no reply
        if is_endpoint or not (self._rules.cold_start.enabled and isinstance(style, ThinkStyle)):
            return await sampler.submit(request)
        budget = max(1, round((share or _THINKING_SHARE) * request.max_tokens))
        if style not in self._cold_starts:
            self._cold_starts[style] = ColdStart(style)
        return await self._cold_starts[style].sample(sampler, request, budget, posed.openings)


def _samples(posed: Posed, replies: Sequence[Reply], grades: Sequence[Grade]) -> list[Sample]:
    return [Sample(posed.request.prompt, *pair) for pair in zip(replies, grades, strict=True)]


def _left_out(proposal: Proposal, fault: SandboxError) -> Proposal:
    notes = {**proposal.sample.grade.notes, "task": None, "task_id": None}
    grade = replace(failure(fault), notes=notes)
    return replace(proposal, sample=proposal.sample._replace(grade=grade))


def _check_for_outage(samples: Sequence[Sample]) -> None:
    """Stop if the sandbox failed on so many replies that the rest would be a biased batch."""
    errors = [s.grade.verdict for s in samples if s.grade.verdict.verdict == "error"]
    faults = [error for error in errors if error.cause != REFUSED]
    if errors and not faults and len(errors) == len(samples):
        raise UserError(
            f"The proposer's endpoint refuses every prompt: {errors[0].reason}. "
            "If it is their length, lower selfplay.proposer.max_tokens."
        )
    if is_outage(len(faults), len(samples)):
        raise SandboxError(f"{faults[0].reason}, for {len(faults)} of {len(samples)} replies")
