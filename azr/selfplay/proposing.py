"""A wave of proposals, from choosing the examples to storing what is new. Seeding shares it."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from azr.config.schema import Config
from azr.episode import Sampler, derive_seed
from azr.errors import UserError
from azr.selfplay.buffer import Buffer
from azr.tasks.player import Attempt, Player, check_for_outage
from azr.tasks.task import Task

TOO_LONG = "too_long"
_REDRAWS = 3  # of each number of examples, before a prompt makes do with fewer
_PROGRAM_DRAWS = 50


@dataclass
class Proposal:
    buffer: Buffer
    group: str
    attempt: Attempt
    task: Task | None  # if valid
    refusal: str | None  # why a valid one was not stored

    @property
    def is_new(self) -> bool:
        return self.task is not None and self.refusal is None


class Proposer:
    def __init__(self, config: Config, player: Player, buffers: Sequence[Buffer]) -> None:
        self._config = config
        self._player = player
        self._buffers = buffers
        self.barren_waves = 0  # in a row, with no valid proposal

    async def propose(
        self, sampler: Sampler, buffers: Sequence[Buffer], step: int
    ) -> list[Proposal]:
        """Proposals for these buffers. They are stored in a fixed order, whichever came first."""
        groups = {
            f"propose/{buffer.kind.name}/{step}/{number}": buffer
            for buffer in buffers
            for number in range(self._config.selfplay.proposer.prompts)
        }
        requests = []
        for group, buffer in groups.items():
            seed = derive_seed(self._config.run.seed, group)
            requests.append((buffer.kind, self._examples(buffer, Random(seed)), seed))
        results = await asyncio.gather(
            *(self._player.propose(sampler, *request) for request in requests)
        )
        check_for_outage([attempt for attempts in results for attempt in attempts])
        proposals = [
            self._store(groups[group], group, attempt, step)
            for group, attempts in zip(groups, results, strict=True)
            for attempt in attempts
        ]
        self.barren_waves = 0 if any(p.task for p in proposals) else self.barren_waves + 1
        return proposals

    def _store(self, buffer: Buffer, group: str, attempt: Attempt, step: int) -> Proposal:
        if attempt.task is None:
            return Proposal(buffer, group, attempt, None, None)
        task = replace(attempt.task, step=step)
        fits = self._player.fits(buffer.kind.ask_solver(task))
        refusal = buffer.refusal(task) if fits else TOO_LONG
        if refusal is None:
            buffer.add(task)
        return Proposal(buffer, group, attempt, task, refusal)

    def _examples(self, buffer: Buffer, random: Random) -> list[Task]:
        if buffer.kind.writes_programs:
            pool = list(buffer)
            most = min(self._config.selfplay.proposer.examples, len(pool))
            counts = [count for count in range(most, -1, -1) for _ in range(_REDRAWS)]
        else:
            pool = [task for other in self._buffers if other.kind.writes_programs for task in other]
            pool = pool or list(buffer)
            counts = [1] * _PROGRAM_DRAWS
        for count in counts:
            examples = random.sample(pool, count)
            if self._player.fits(buffer.kind.ask_proposer(examples)):
                return examples
        raise UserError(
            f"No {buffer.kind.name} proposer prompt fits in {self._player.max_prompt_tokens} "
            "tokens. "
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
