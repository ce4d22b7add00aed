"""A wave of answers: which tasks are posed, and what the solver learns from each."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from azr.config.schema import Config
from azr.episode import Episode, Sampler, derive_seed
from azr.selfplay.buffer import Buffer
from azr.selfplay.choosing import choose_for_solver
from azr.selfplay.labels import Labels
from azr.selfplay.proposing import Proposal
from azr.selfplay.rewards import needs_solve_rate, solve_rate
from azr.selfplay.variants import Varier
from azr.tasks.hints import Curriculum, Hint, revealed
from azr.tasks.player import Attempt, Player, check_for_outage
from azr.tasks.question import Question
from azr.tasks.task import Task
from azr_sandbox import SandboxError


@dataclass
class Posed:
    """A task as it is put to the solver in one step."""

    buffer: Buffer
    group: str
    task: Task
    is_trained: bool
    is_proposal: bool
    question: Question[str]
    hint: Hint | None = None
    trained: list[Attempt] = field(default_factory=list)
    estimates: list[Attempt] = field(default_factory=list)
    variants: list[Task] = field(default_factory=list)  # for labels
    lost_variants: bool = False  # to a fault of the sandbox
    labels: list[Episode] = field(default_factory=list)

    @property
    def solve_rate(self) -> float | None:
        return solve_rate(self.estimates or self.trained)


class Solver:
    def __init__(self, config: Config, player: Player, buffers: Sequence[Buffer]) -> None:
        self._config, self._rules = config, config.selfplay
        self._player = player
        self._buffers = buffers
        self.labels = Labels(config.selfplay, player)
        self.hints = Curriculum(config, memory=config.selfplay.buffer.size)

    async def solve(
        self, sampler: Sampler, proposals: Sequence[Proposal], step: int, varier: Varier
    ) -> list[Posed]:
        posed = [one for buffer in self._buffers for one in self._pose(buffer, proposals, step)]
        if self.hints:  # a proposal is judged by its solve rate, which a hint would change
            await asyncio.gather(*(self._hint(p, step) for p in posed if not p.is_proposal))
        await asyncio.gather(*(self._answer(sampler, one, step, varier) for one in posed))
        check_for_outage([attempt for p in posed for attempt in (*p.trained, *p.estimates)])
        for one in posed:
            one.buffer.note_solve_rate(one.task, one.solve_rate)
        await self._label([one for one in posed if one.is_trained], step)
        return posed

    def _pose(self, buffer: Buffer, proposals: Sequence[Proposal], step: int) -> list[Posed]:
        """The tasks that the solver trains on, and the proposals that need a solve rate."""
        measured = dict.fromkeys(
            p.task
            for p in proposals
            if p.task and p.buffer is buffer and needs_solve_rate(p, self._rules.rewards)
        )
        shared = [p.shared[buffer] for p in proposals if buffer in p.shared]
        prefix = f"solve/{buffer.kind.name}/{step}"
        random = Random(derive_seed(self._config.run.seed, prefix))
        chosen = dict.fromkeys(
            choose_for_solver(buffer, [*measured, *shared], step, self._rules, random)
        )
        return [
            Posed(
                buffer,
                f"{prefix}/{number}",
                task,
                task in chosen,
                task in measured,
                buffer.kind.ask_solver(task),
            )
            for number, task in enumerate(chosen | measured)
        ]

    async def _hint(self, posed: Posed, step: int) -> None:
        kind, task = posed.buffer.kind, posed.task
        if steps := await asyncio.to_thread(kind.rationale, task, self._player.verifier):
            name = f"{derive_seed(task.program, task.inputs):014x}"
            posed.hint = self.hints.draw(name, posed.group, step)
            start = "\n".join(revealed(steps, posed.hint.portion))
            posed.question = self._player.prompter.with_hint(posed.question, start)

    async def _answer(self, sampler: Sampler, posed: Posed, step: int, varier: Varier) -> None:
        solver, kind = self._rules.solver, posed.buffer.kind
        trained = solver.samples * posed.is_trained
        estimates = (solver.estimates or solver.samples - trained) * posed.is_proposal
        seed = derive_seed(self._config.run.seed, posed.group)
        attempts = await self._player.solve(
            sampler, kind, posed.task, posed.question, trained + estimates, seed
        )
        posed.trained, posed.estimates = attempts[:trained], attempts[trained:]
        if posed.is_trained and self.labels.are_due(posed.solve_rate, step):
            try:  # at once, while other answers are still sampled
                count = self._rules.labels.variants
                posed.variants = await asyncio.to_thread(varier.variants, kind, posed.task, count)
            except SandboxError:
                posed.lost_variants = True

    async def _label(self, posed: Sequence[Posed], step: int) -> None:
        unhinted = [one.solve_rate for one in posed if not one.question.hint]
        self.labels.fade([rate for rate in unhinted if rate is not None])
        due = [one for one in posed if self.labels.are_due(one.solve_rate, step)]
        labels = await asyncio.gather(
            *(self.labels.episodes(p.buffer.kind, [p.task, *p.variants], p.group) for p in due)
        )
        for one, episodes in zip(due, labels, strict=True):
            one.labels = episodes
