"""The proposer: from choosing its examples to storing its new tasks."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from azr.config.schema import Config
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.sampling import GradedSample, RoleSampler, check_for_outage
from azr.envs.selfplay.selection import count_parts, draw, settled
from azr.envs.selfplay.variants import InputMutator, guess_rate, is_trivial, raise_if_ours
from azr.errors import RejectedError, UserError
from azr.prompts.question import Question
from azr.tasks.behaviour import Behaviour
from azr.tasks.kind import TaskKind
from azr.tasks.program_kind import ProgramKind
from azr.tasks.task import Task
from azr.types import Sampler, derive_seed
from azr_sandbox import SandboxError, Verdict

TOO_LONG, TRIVIAL = "too_long", "trivial"
_REDRAWS = 3  # of each number of examples, before a prompt makes do with fewer
_PROGRAM_DRAWS = 50

SolveRates = Mapping[tuple[Buffer, Task], float | None]
_UNWANTED_RATES = {"all": (), "not_always_solved": (1,), "sometimes_solved": (0, 1)}


@dataclass
class Proposal:
    """One reply of the proposer, and all that the step finds out about it."""

    buffer: Buffer
    group: str  # the replies to one prompt share it
    sample: GradedSample
    task: Task | None  # if valid
    refusal: str | None  # why a valid one was not stored
    examples: Sequence[Task]  # those that its prompt showed
    is_trivial: bool = False
    behaviour: Behaviour | None = None
    guess_rate: float = 0.0  # how often a blind guess would solve it
    shared: dict[Buffer, Task] = field(default_factory=dict)  # its program as other kinds' tasks
    solve_rate: float | None = None  # once the solver has tried it
    intrinsic: dict[str, float] = field(default_factory=dict)  # the raw intrinsic terms

    @property
    def is_new(self) -> bool:
        return self.task is not None and self.refusal is None

    @property
    def is_guessable(self) -> bool:
        """Whether a blind guess would solve it as often as the solver did."""
        return self.solve_rate is not None and 0 < self.solve_rate <= self.guess_rate + 1e-9

    def leave_out(self, fault: SandboxError) -> None:
        """Give it no reward, because the sandbox failed through no fault of the model's."""
        self.sample = replace(self.sample, verdict=Verdict("error", str(fault), "sandbox"))
        self.task, self.shared = None, {}

    def remove_unless_kept(self, rates: SolveRates, keep: str) -> None:
        """Take it out of the buffers if `selfplay.buffer.keep` does not want its solve rate.

        A task is stored before it is solved, so that repeats within a step are seen.
        """
        unwanted = _UNWANTED_RATES[keep]
        if self.task and self.is_new and self.solve_rate in unwanted:
            self.buffer.remove(self.task)
            self.refusal = "always_solved" if self.solve_rate else "never_solved"
        for buffer, task in list(self.shared.items()):
            if self.refusal or rates.get((buffer, task)) in unwanted:
                buffer.remove(self.shared.pop(buffer))


class Proposer:
    """Asks the model for tasks, verifies them, and stores the new ones in the buffers."""

    def __init__(self, config: Config, roles: RoleSampler, buffers: Sequence[Buffer]) -> None:
        self._config = config
        self._roles = roles
        self._buffers = buffers
        self.barren_waves = 0  # in a row, with no valid proposal

    async def propose(
        self,
        sampler: Sampler,
        buffers: Sequence[Buffer],
        step: int,
        wave: str,
        mutator: InputMutator,
    ) -> list[Proposal]:
        """Propose tasks for these buffers. They are stored in a fixed order, so runs repeat."""
        asking = []
        for buffer in buffers:
            pool = self._pool(buffer, step)
            for number in range(self._config.selfplay.proposer.prompts):
                group = f"propose/{buffer.kind.name}/{wave}/{number}"
                asking.append(self._ask(sampler, buffer, pool, group, step, mutator))
        proposals = [proposal for group in await asyncio.gather(*asking) for proposal in group]
        check_for_outage([proposal.sample for proposal in proposals])
        for proposal in proposals:
            try:
                self._store(proposal)
            except SandboxError as fault:
                proposal.leave_out(fault)
        self.barren_waves = 0 if any(p.task for p in proposals) else self.barren_waves + 1
        return proposals

    async def _ask(
        self,
        sampler: Sampler,
        buffer: Buffer,
        pool: list[Task],
        group: str,
        step: int,
        mutator: InputMutator,
    ) -> list[Proposal]:
        """Sample one prompt's proposals, and examine them while other prompts are still sampled."""
        seed = derive_seed(self._config.run.seed, group)
        examples, question = self._question(buffer.kind, pool, step, Random(seed))
        proposals = []
        for sample in await self._roles.sample_proposals(sampler, buffer.kind, question, seed):
            task = replace(sample.task, step=step) if sample.task else None
            proposals.append(Proposal(buffer, group, sample, task, None, examples))
        await asyncio.gather(*(asyncio.to_thread(self._examine, p, mutator) for p in proposals))
        return proposals

    def _examine(self, proposal: Proposal, mutator: InputMutator) -> None:
        """Try the program on other inputs, and turn it into tasks of the other kinds."""
        kind, task, rules = proposal.buffer.kind, proposal.task, self._config.selfplay
        if task is None:
            return
        try:
            trials = mutator.examine(task) if kind.writes_programs else None
            proposal.is_trivial = is_trivial(kind, task, trials)
            if trials:
                proposal.behaviour, proposal.guess_rate = trials.behaviour, guess_rate(kind, trials)
            if rules.share_programs and kind.lends_programs and not self._is_too_easy(proposal):
                proposal.shared = self._as_other_kinds(proposal.buffer, task, mutator)
        except SandboxError as fault:
            proposal.leave_out(fault)

    def _as_other_kinds(self, own: Buffer, task: Task, mutator: InputMutator) -> dict[Buffer, Task]:
        rules, shared = self._config.selfplay, {}
        others = [buffer for buffer in self._buffers if buffer is not own]
        variants = mutator.variants(own.kind, task, rules.proposer.inputs if others else 0)
        inputs = [variant.inputs[0] for variant in (task, *variants)]
        for other in others:
            try:
                draft = replace(other.kind.draft(task.program, inputs), step=task.step)
                verified = other.kind.verify(draft, self._roles.verifier)
            except RejectedError as rejection:
                raise_if_ours(rejection)
                continue
            if rules.rewards.trivial is None or not is_trivial(other.kind, verified, None):
                shared[other] = verified
        return shared

    def _is_too_easy(self, proposal: Proposal) -> bool:
        return proposal.is_trivial and self._config.selfplay.rewards.trivial is not None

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
        if proposal.is_new:
            for buffer, candidate in {proposal.buffer: task, **proposal.shared}.items():
                buffer.add(candidate, behaviour_of(candidate))

    def _refusal(self, buffer: Buffer, task: Task, behaviour: Behaviour | None) -> str | None:
        if not self._roles.can_pose(buffer.kind, task):
            return TOO_LONG
        return buffer.refusal(task, behaviour)

    def _pool(self, buffer: Buffer, step: int) -> list[Task]:
        lenders = [other for other in self._buffers if other.kind.lends_programs]
        sources = [buffer] if buffer.kind.writes_programs or not lenders else lenders
        return [task for b in sources for task in settled(b, max(1, step), self._config.selfplay)]

    def _question(
        self, kind: TaskKind, pool: list[Task], step: int, random: Random
    ) -> tuple[list[Task], Question[Task]]:
        """Draw examples and build the prompt. If it is too long, redraw, and then use fewer."""
        rules = self._config.selfplay
        counts = [1] * _PROGRAM_DRAWS
        if kind.writes_programs:
            most = min(rules.proposer.examples, len(pool))
            counts = [count for count in range(most, -1, -1) for _ in range(_REDRAWS)]
        for count in counts:
            examples = draw(pool, count, rules.proposer.choice, random)
            if isinstance(kind, ProgramKind) and (
                wanted := count_parts(rules.composite, step, random)
            ):
                simple = [task for task in pool if not task.own_part]
                question = kind.ask_composer(examples, draw(simple, wanted, "uniform", random))
            else:
                question = kind.ask_proposer(examples)
            if self._roles.prompts.fits(question):
                return examples, question
        limit = self._roles.prompts.max_prompt_tokens
        raise UserError(
            f"No {kind.name} proposer prompt fits in {limit} tokens. "
            "Raise prompt.max_tokens, or use prompt.style=plain or a model with a longer context."
        )


def explain_barren(proposals: Sequence[Proposal], config: Config) -> str:
    """Say why a round of proposals held no valid one, and what to change."""
    ((cause, count),) = Counter(p.sample.verdict.cause for p in proposals).most_common(1)
    example = next(p.sample.verdict.reason for p in proposals if p.sample.verdict.cause == cause)
    remedies = ["a stronger model.path", "a lower sampler.temperature"]
    if cause == "cut_off":
        remedies.insert(
            0, f"a higher selfplay.proposer.max_tokens (now {config.selfplay.proposer.max_tokens})"
        )
    if config.prompt.style == "think":
        remedies.insert(0, "prompt.style=plain, which small models can follow")
    return f"{count} of {len(proposals)} failed like this: {example}. Try {', or '.join(remedies)}."
