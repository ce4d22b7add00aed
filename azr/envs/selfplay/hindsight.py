"""Hindsight: a wrong answer is the right answer to another task. It costs a run, and no tokens."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from azr.config.schema import SelfPlayConfig
from azr.envs.selfplay.admission import Admission
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.sampling import GradedSample, RoleSampler
from azr.envs.selfplay.solver import SolverGroup
from azr.envs.selfplay.variants import InputMutator
from azr.errors import RejectedError
from azr.tasks.brief import Brief
from azr.domains.python.program_kind import ProgramKind
from azr.tasks.task import Task


class Hindsight:
    """Turns wrong answers into tasks to be labelled. A new program also joins the buffers."""

    def __init__(
        self, rules: SelfPlayConfig, roles: RoleSampler, buffers: Sequence[Buffer]
    ) -> None:
        self._rules, self._roles = rules, roles
        self._admission = Admission(rules, roles, buffers)
        self._writers = [buffer for buffer in buffers if buffer.kind.writes_programs]

    async def recover(
        self, groups: Sequence[SolverGroup], step: int, mutator: InputMutator
    ) -> list[SolverGroup]:
        """Return a group, with no answers, for each task that the wrong answers make."""
        pairs, programs = [], []
        for group in groups:
            writers = [b for b in self._writers if b.kind.shares_with(group.buffer.kind)]
            for sample, draft in list(self._drafts(group))[
                : self._rules.hindsight if writers else 0
            ]:
                draft = replace(draft, step=step, source=f"hindsight:{group.task.id}")
                if draft.program == group.task.program:
                    pairs += [asyncio.to_thread(self._as_pair, b, draft, mutator) for b in writers]
                else:
                    programs.append(
                        asyncio.to_thread(self._as_program, writers[0], sample, draft, mutator)
                    )
        found = [group for group in await asyncio.gather(*pairs) if group]
        for proposal in filter(None, await asyncio.gather(*programs)):
            self._admission.store(proposal)
            found += [
                _to_label(b, task) for b, task in proposal.stored.items() if b in self._writers
            ]
        return found

    def _drafts(self, group: SolverGroup) -> Iterator[tuple[GradedSample, Task]]:
        """Yield a draft for each different answer that ran, and gave another result."""
        wrong = {s.answer: s for s in group.trained if s.answer and s.verdict.cause == "mismatch"}
        for answer, sample in wrong.items():
            if draft := group.buffer.kind.hindsight(group.task, answer):
                yield sample, draft

    def _as_pair(self, buffer: Buffer, draft: Task, mutator: InputMutator) -> SolverGroup | None:
        try:
            task = _verified(buffer, draft, mutator)
        except RejectedError:
            return None
        return replace(_to_label(buffer, task), variants=[])

    def _as_program(
        self, buffer: Buffer, sample: GradedSample, draft: Task, mutator: InputMutator
    ) -> Proposal | None:
        """Hold the program to the proposer's rules, and examine it as a proposal."""
        try:
            if isinstance(buffer.kind, ProgramKind):
                draft = replace(draft, program=buffer.kind.checked(draft.program, "").program)
            task = _verified(buffer, draft, mutator)
        except RejectedError:
            return None
        proposal = Proposal(buffer, "hindsight", sample, task, Brief(), is_trained=False)
        self._admission.examine(proposal, mutator)
        return proposal


def _verified(buffer: Buffer, draft: Task, mutator: InputMutator) -> Task:
    task = buffer.kind.verify(draft, mutator.verifier)
    return replace(task, step=draft.step, source=draft.source)


def _to_label(buffer: Buffer, task: Task) -> SolverGroup:
    name, question = (
        f"solve/{buffer.kind.name}/{task.step}/{task.id}",
        buffer.kind.solver_question(task),
    )
    return SolverGroup(
        buffer, name, task, False, False, question, is_labelled=True, is_hindsight=True
    )
