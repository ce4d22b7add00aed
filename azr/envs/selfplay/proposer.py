"""The proposer: from choosing its examples to storing its new tasks."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from azr.config.schema import Config
from azr.envs.selfplay.admission import Admission
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.grounding import Grounding
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.proposer_episodes import can_imitate
from azr.envs.selfplay.sampling import RoleSampler, check_for_outage
from azr.envs.selfplay.selection import count_parts, draw, settled
from azr.envs.selfplay.variants import InputMutator
from azr.errors import UserError
from azr.prompts.question import Question
from azr.tasks.brief import Brief
from azr.domains.python.program_kind import ProgramKind
from azr.tasks.task import Task
from azr.types import Sampler, derive_seed

_REDRAWS = 3  # of each number of examples, before a prompt makes do with fewer
_PROGRAM_DRAWS = 50


class ProposerPrompt(NamedTuple):
    """One prompt of a step, with all that went into it."""

    buffer: Buffer
    group: str
    seed: int
    brief: Brief
    question: Question[Task]
    is_trained: bool


class Proposer:
    """Asks the model for tasks, verifies them, and stores the new ones in the buffers."""

    def __init__(self, config: Config, roles: RoleSampler, buffers: Sequence[Buffer]) -> None:
        self._config, self._rules = config, config.selfplay
        self._roles = roles
        self._buffers = buffers
        self._admission = Admission(self._rules, roles, buffers)
        self.grounding = Grounding(self._rules.proposer, buffers)
        self.barren_waves = 0  # in a row, with no valid proposal

    async def propose(
        self,
        sampler: Sampler,
        buffers: Sequence[Buffer],
        step: int,
        wave: str,
        mutator: InputMutator,
    ) -> list[Proposal]:
        """Propose tasks for these buffers, and store the new ones."""
        asking = [
            self._ask(sampler, prompt, step, mutator)
            for buffer in buffers
            for prompt in self.prompts(buffer, step, wave, mutator)
        ]
        proposals = [proposal for group in await asyncio.gather(*asking) for proposal in group]
        check_for_outage([proposal.sample for proposal in proposals])
        for proposal in proposals:
            self._admission.store(proposal)
        self.barren_waves = 0 if any(p.task for p in proposals) else self.barren_waves + 1
        return proposals

    def prompts(
        self, buffer: Buffer, step: int, wave: str, mutator: InputMutator
    ) -> Iterator[ProposerPrompt]:
        """Draw a step's prompts for one kind."""
        pool, ground = self._pool(buffer, step), self.grounding.for_step(buffer.kind, mutator)
        trained = self._trained_prompts(buffer)
        for number in range(self._rules.proposer.prompts):
            group = f"propose/{buffer.kind.name}/{wave}/{number}"
            seed = derive_seed(self._config.run.seed, group)
            brief, question = self._question(buffer, pool, ground, step, seed)
            yield ProposerPrompt(buffer, group, seed, brief, question, number < trained)

    def _trained_prompts(self, buffer: Buffer) -> int:
        """Return how many of a kind's prompts train the proposer by RL."""
        config, style = self._rules.proposer, self._roles.proposer_prompts.style
        if config.trained_prompts is None or self._rules.rewards.proposer:
            return config.prompts
        relies_on_imitation = config.imitation and not config.trained_prompts
        if relies_on_imitation and not can_imitate(buffer.kind, style):
            return config.prompts  # or it would learn nothing
        return config.trained_prompts

    async def _ask(
        self, sampler: Sampler, prompt: ProposerPrompt, step: int, mutator: InputMutator
    ) -> list[Proposal]:
        """Sample one prompt's proposals, and examine them while other prompts are still sampled."""
        buffer, group, seed, brief, question, is_trained = prompt
        proposals = []
        for sample in await self._roles.sample_proposals(
            sampler, buffer.kind, question, seed, brief
        ):
            task = sample.task and replace(sample.task, step=step, source=brief.source)
            proposals.append(Proposal(buffer, group, sample, task, brief, is_trained))
        examine = self._admission.examine
        await asyncio.gather(*(asyncio.to_thread(examine, p, mutator) for p in proposals))
        return proposals

    def _pool(self, buffer: Buffer, step: int) -> list[Task]:
        lenders = [
            other
            for other in self._buffers
            if other.kind.lends_programs and other.kind.shares_with(buffer.kind)
        ]
        sources = [buffer] if buffer.kind.writes_programs or not lenders else lenders
        pool = [(b, task) for b in sources for task in settled(b, max(1, step), self._rules)]
        if self._rules.proposer.choice == "lean":
            pool = [(b, task) for b, task in pool if not b.is_padded(task)] or pool
        return [task for _, task in pool]

    def _question(
        self,
        buffer: Buffer,
        pool: list[Task],
        ground: Callable[[Brief, Random], Brief],
        step: int,
        seed: int,
    ) -> tuple[Brief, Question[Task]]:
        """Draw examples and build the prompt. If it is too long, redraw, and then use fewer."""
        kind, rules, prompts = buffer.kind, self._rules, self._roles.proposer_prompts
        counts, choice, random = [1] * _PROGRAM_DRAWS, rules.proposer.choice, Random(seed)
        if kind.writes_programs:
            most = min(rules.proposer.examples, len(pool))
            counts = [count for count in range(most, -1, -1) for _ in range(_REDRAWS)]
        for count in counts:
            examples = draw(pool, count, choice, random)
            brief = Brief(examples, self._solve_rates(buffer, examples), seed=seed)
            if isinstance(kind, ProgramKind) and (
                wanted := count_parts(rules.composite, step, random)
            ):
                simple = [task for task in pool if not task.own_part]
                question = kind.ask_composer(examples, draw(simple, wanted, "uniform", random))
            else:
                brief = ground(brief, random) if kind.writes_programs else brief
                question = kind.ask_grounded(brief)
            question = replace(question, name=f"propose/{kind.name}")
            if prompts.fits(question):
                return brief, question
        raise UserError(
            f"No {kind.name} proposer prompt fits in {prompts.max_prompt_tokens} tokens. "
            "Raise prompt.max_tokens, or use prompt.style=plain or a model with a longer context."
        )

    def _solve_rates(self, buffer: Buffer, examples: Sequence[Task]) -> dict[Task, float]:
        if not self._rules.proposer.show_solve_rates:
            return {}
        return {task: rate for task in examples if (rate := buffer.solve_rate(task)) is not None}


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
