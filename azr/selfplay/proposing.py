"""A wave of proposals, from choosing the examples to storing what is new. Seeding shares it."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from azr.config.schema import Config
from azr.episode import Sampler, derive_seed
from azr.errors import UserError
from azr.selfplay.buffer import Buffer
from azr.selfplay.choosing import count_parts, draw, settled
from azr.selfplay.variants import Varier, is_trivial
from azr.tasks.kind import TaskKind
from azr.tasks.player import Attempt, Player, check_for_outage
from azr.tasks.question import Question
from azr.tasks.task import RejectedError, Task
from azr.tasks.triple import ProgramKind

TOO_LONG, TRIVIAL = "too_long", "trivial"
_PROBES = 4  # variants that tell whether a task is trivial
_REDRAWS = 3  # of each number of examples, before a prompt makes do with fewer
_PROGRAM_DRAWS = 50


@dataclass
class Proposal:
    buffer: Buffer
    group: str
    attempt: Attempt
    task: Task | None  # if valid
    refusal: str | None  # why a valid one was not stored
    examples: Sequence[Task]
    is_trivial: bool = False
    shared: dict[Buffer, Task] = field(default_factory=dict)  # its program as other kinds' tasks

    @property
    def is_new(self) -> bool:
        return self.task is not None and self.refusal is None

    def unstore_unless_wanted(self, solve_rate: float | None, keep: str) -> None:
        """A task is stored at once, so that repeats within a step are seen, and judged later."""
        unwanted = {"all": (), "not_always_solved": (1,), "sometimes_solved": (0, 1)}[keep]
        if self.task and self.is_new and solve_rate in unwanted:
            self.buffer.remove(self.task)
            self.refusal = "always_solved" if solve_rate else "never_solved"


class Proposer:
    def __init__(self, config: Config, player: Player, buffers: Sequence[Buffer]) -> None:
        self._config = config
        self._player = player
        self._buffers = buffers
        self.barren_waves = 0  # in a row, with no valid proposal

    async def propose(
        self, sampler: Sampler, buffers: Sequence[Buffer], step: int, wave: str, varier: Varier
    ) -> list[Proposal]:
        """Proposals for these buffers. They are stored in a fixed order, whichever came first."""
        prompts, asking = [], []
        for buffer in buffers:
            pool = self._pool(buffer, step)
            for number in range(self._config.selfplay.proposer.prompts):
                group = f"propose/{buffer.kind.name}/{wave}/{number}"
                seed = derive_seed(self._config.run.seed, group)
                examples, question = self._question(buffer.kind, pool, step, Random(seed))
                prompts.append((buffer, group, examples))
                asking.append((buffer.kind, question, seed))
        results = await asyncio.gather(*(self._player.propose(sampler, *one) for one in asking))
        check_for_outage([attempt for attempts in results for attempt in attempts])
        proposals = [
            Proposal(buffer, group, a, a.task and replace(a.task, step=step), None, examples)
            for (buffer, group, examples), attempts in zip(prompts, results, strict=True)
            for a in attempts
        ]
        await asyncio.gather(*(self._examine(proposal, varier) for proposal in proposals))
        for proposal in proposals:
            self._store(proposal)
        self.barren_waves = 0 if any(p.task for p in proposals) else self.barren_waves + 1
        return proposals

    async def _examine(self, proposal: Proposal, varier: Varier) -> None:
        """Try the program on other inputs, and make the other kinds' tasks of it."""
        kind, task, rules = proposal.buffer.kind, proposal.task, self._config.selfplay
        if task is None:
            return
        shares = rules.share_programs and kind.lends_programs
        variants = await varier.variants(kind, task, max(_PROBES, shares * rules.proposer.inputs))
        proposal.is_trivial = is_trivial(task, variants)
        inputs = [one.inputs[0] for one in (task, *variants)]
        for other in self._buffers if shares else ():
            if other is not proposal.buffer:
                with suppress(RejectedError):
                    draft = replace(other.kind.draft(task.program, inputs), step=task.step)
                    verifier = self._player.verifier
                    made = await asyncio.to_thread(other.kind.verify, draft, verifier)
                    proposal.shared[other] = made

    def _store(self, proposal: Proposal) -> None:
        if proposal.is_trivial and self._config.selfplay.rewards.trivial is not None:
            proposal.refusal = TRIVIAL
        elif proposal.task:
            proposal.refusal = self._offer(proposal.buffer, proposal.task)
        offers = proposal.shared.items() if proposal.is_new else ()
        proposal.shared = {other: task for other, task in offers if not self._offer(other, task)}

    def _offer(self, buffer: Buffer, task: Task) -> str | None:
        """Store a task, or say why not."""
        fits = self._player.fits(buffer.kind.ask_solver(task))
        refusal = buffer.refusal(task) if fits else TOO_LONG
        if refusal is None:
            buffer.add(task)
        return refusal

    def _pool(self, buffer: Buffer, step: int) -> list[Task]:
        lenders = [other for other in self._buffers if other.kind.lends_programs]
        sources = [buffer] if buffer.kind.writes_programs or not lenders else lenders
        return [task for b in sources for task in settled(b, max(1, step), self._config.selfplay)]

    def _question(
        self, kind: TaskKind, pool: list[Task], step: int, random: Random
    ) -> tuple[list[Task], Question[Task]]:
        """A prompt that is too long is drawn again, and in the end with fewer examples."""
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
            if self._player.fits(question):
                return examples, question
        raise UserError(
            f"No {kind.name} proposer prompt fits in {self._player.max_prompt_tokens} tokens. "
            "Raise prompt.max_tokens, or use prompt.style=plain or a model with a longer context."
        )


def explain_barren(proposals: Sequence[Proposal], config: Config) -> str:
    """Why a wave held no valid proposal, and what to change."""
    ((cause, count),) = Counter(p.attempt.verdict.cause for p in proposals).most_common(1)
    example = next(p.attempt.verdict.reason for p in proposals if p.attempt.verdict.cause == cause)
    remedies = ["a stronger model.path", "a lower sampler.temperature"]
    if cause == "cut_off":
        remedies.insert(
            0, f"a higher selfplay.proposer.max_tokens (now {config.selfplay.proposer.max_tokens})"
        )
    if config.prompt.style == "think":
        remedies.insert(0, "prompt.style=plain, which small models can follow")
    return f"{count} of {len(proposals)} failed like this: {example}. Try {', or '.join(remedies)}."
