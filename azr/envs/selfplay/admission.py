"""The gate between a valid proposal and the buffers: is it trivial, is it new, and does it fit?"""

from collections.abc import Sequence
from dataclasses import replace

from azr.config.schema import SelfPlayConfig
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.sampling import RoleSampler
from azr.envs.selfplay.variants import InputMutator, guess_rate, is_trivial
from azr.errors import RejectedError, raise_if_ours
from azr.tasks.behaviour import Behaviour
from azr.tasks.kind import PYTHON
from azr.tasks.task import Task
from azr_sandbox import SandboxError
from azr_sandbox.programs import computes_a_digest
from azr_sandbox.syntax import parse_program

TOO_LONG, TRIVIAL, DIGEST = "too_long", "trivial", "digest"


class Admission:
    """Examines proposals on any thread, and stores them in a fixed order so that runs repeat."""

    def __init__(
        self, rules: SelfPlayConfig, roles: RoleSampler, buffers: Sequence[Buffer]
    ) -> None:
        self._rules, self._roles, self._buffers = rules, roles, buffers

    def examine(self, proposal: Proposal, mutator: InputMutator) -> None:
        """Try the program on other inputs, and turn it into tasks of the other kinds."""
        kind, task, rules = proposal.buffer.kind, proposal.task, self._rules
        if task is None:
            return
        kind.shape_of(task)  # which explains it, if a Python kind's program is none
        try:
            trials = mutator.examine(task) if kind.writes_python else None
            proposal.is_trivial = is_trivial(kind, task, trials)
            if trials:
                proposal.behaviour, proposal.guess_rate = trials.behaviour, guess_rate(kind, trials)
            if rules.share_programs and kind.lends_programs and not self._is_too_easy(proposal):
                proposal.shared = self._as_other_kinds(proposal.buffer, task, mutator)
        except SandboxError as fault:
            proposal.leave_out(fault)

    def _as_other_kinds(self, own: Buffer, task: Task, mutator: InputMutator) -> dict[Buffer, Task]:
        rules, shared = self._rules, {}
        others = [buffer for buffer in self._buffers if buffer is not own]
        others = [buffer for buffer in others if buffer.kind.shares_with(own.kind)]
        is_python = own.kind.domain == PYTHON
        variants = mutator.variants(
            own.kind, task, rules.proposer.inputs * bool(others and is_python)
        )
        inputs = [given for variant in (task, *variants) for given in variant.inputs]
        for other in others:
            try:
                draft = other.kind.draft(task.program, inputs)
                draft = replace(draft, data=draft.data or task.data)
                verified = replace(
                    other.kind.verify(draft, mutator.verifier), step=task.step, source=task.source
                )
            except RejectedError as rejection:
                raise_if_ours(rejection)
                continue
            # A program that is judged as a whole has been already.
            is_judged = rules.buffer.trivial == "program" and other.kind.writes_programs
            is_wanted = (is_python and is_judged) or rules.rewards.trivial is None
            if is_wanted or not is_trivial(other.kind, verified, None):
                shared[other] = verified
        return shared

    def _is_too_easy(self, proposal: Proposal) -> bool:
        return proposal.is_trivial and self._rules.rewards.trivial is not None

    def store(self, proposal: Proposal) -> None:
        """Add an examined proposal's tasks to the buffers, or note why it is refused."""
        try:
            self._store(proposal)
        except SandboxError as fault:
            proposal.leave_out(fault)

    def _store(self, proposal: Proposal) -> None:
        if (task := proposal.task) is None:
            return
        if self._is_too_easy(proposal):
            proposal.refusal = TRIVIAL
        else:
            proposal.refusal = self._refusal(proposal.buffer, task, proposal.behaviour)
        offers = proposal.shared.items() if proposal.is_new else ()

        def behaviour_of(candidate: Task) -> Behaviour | None:
            """Return the proposal's behaviour, which holds only for tasks with the same input."""
            return proposal.behaviour if candidate.inputs == task.inputs else None

        proposal.shared = {
            other: candidate
            for other, candidate in offers
            if not self._refusal(other, candidate, behaviour_of(candidate))
        }
        for buffer, candidate in proposal.stored.items():
            buffer.add(candidate, behaviour_of(candidate))

    def _refusal(self, buffer: Buffer, task: Task, behaviour: Behaviour | None) -> str | None:
        if not self._roles.can_pose(buffer.kind, task):
            return TOO_LONG
        is_checked = self._rules.rewards.against_chance and buffer.kind.writes_python
        if is_checked and computes_a_digest(parse_program(task.program)):
            return DIGEST  # only luck solves it, and its labels are noise
        return buffer.refusal(task, behaviour)
