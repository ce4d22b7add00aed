"""The solver: which tasks it is given, its answers, and the labels for those that it fails."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from azr.config.schema import Config
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.labels import Labels
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.rewards import needs_solve_rate, solve_rate
from azr.envs.selfplay.sampling import GradedSample, RoleSampler, check_for_outage
from azr.envs.selfplay.selection import choose_for_labels, choose_for_solver
from azr.envs.selfplay.variants import InputMutator
from azr.prompts.hints import Hint, HintCurriculum, revealed
from azr.prompts.question import Question
from azr.tasks.task import Task
from azr.types import Episode, Sampler, derive_seed
from azr_sandbox import SandboxError


@dataclass
class SolverGroup:
    """One task of a step, with the solver's answers to it."""

    buffer: Buffer
    name: str
    task: Task
    is_trained: bool  # whether the solver learns from its answers
    is_proposal: bool  # whether its solve rate decides a proposer's reward
    question: Question[str]
    hint: Hint | None = None
    trained: list[GradedSample] = field(default_factory=list)
    estimates: list[GradedSample] = field(default_factory=list)  # only for the solve rate
    is_labelled: bool = False  # whether it gets labels however it was answered
    is_hindsight: bool = False  # whether it was made from a wrong answer
    variants: list[Task] | None = None  # for labels, once they have been looked for
    lost_variants: bool = False  # to a fault of the sandbox
    labels: list[Episode] = field(default_factory=list)

    @property
    def solve_rate(self) -> float | None:
        return solve_rate(self.estimates or self.trained)


class Solver:
    """Has the model answer the step's new tasks, and others drawn from the buffers."""

    def __init__(self, config: Config, roles: RoleSampler, buffers: Sequence[Buffer]) -> None:
        self._config, self._rules = config, config.selfplay
        self._roles = roles
        self._buffers = buffers
        self.labels = Labels(config.selfplay, roles)
        self.hints = HintCurriculum(config, memory=config.selfplay.buffer.size)

    async def solve(
        self, sampler: Sampler, proposals: Sequence[Proposal], step: int, mutator: InputMutator
    ) -> list[SolverGroup]:
        groups = [
            group for buffer in self._buffers for group in self._pose(buffer, proposals, step)
        ]
        if self.hints:  # a proposal is judged by its solve rate, which a hint would change
            await asyncio.gather(
                *(
                    self._hint(group, step)
                    for group in groups
                    if group.is_trained and not group.is_proposal
                )
            )
        await asyncio.gather(*(self._answer(sampler, group, step, mutator) for group in groups))
        check_for_outage(
            [sample for group in groups for sample in (*group.trained, *group.estimates)]
        )
        for group in groups:
            group.buffer.note_solve_rate(group.task, group.solve_rate)
        return groups

    async def label(self, groups: Sequence[SolverGroup], step: int, mutator: InputMutator) -> None:
        """Give the groups that are due their labels, for the task and for its variants."""
        unhinted = [g.solve_rate for g in groups if g.is_trained and not g.question.hint]
        self.labels.fade([rate for rate in unhinted if rate is not None])

        async def label(group: SolverGroup) -> None:
            await self._find_variants(group, mutator)
            tasks = [group.task, *(group.variants or ())]
            group.labels = await self.labels.episodes(group.buffer.kind, tasks, group.name)

        await asyncio.gather(*(label(group) for group in groups if self.needs_labels(group, step)))

    def needs_labels(self, group: SolverGroup, step: int) -> bool:
        if group.is_labelled:
            return self.labels.weight > 0
        return group.is_trained and self.labels.are_due(group.solve_rate, step)

    def _pose(self, buffer: Buffer, proposals: Sequence[Proposal], step: int) -> list[SolverGroup]:
        """Make a group for each task to train on or label, and each proposal that needs a rate."""
        rules, kind, run_seed = self._rules, buffer.kind, self._config.run.seed
        own = [p for p in proposals if p.buffer is buffer and needs_solve_rate(p, rules.rewards)]
        measured = dict.fromkeys(p.task for p in own if p.task and p.is_trained)
        fresh = list(dict.fromkeys(p.task for p in own if p.task))
        fresh += [p.shared[buffer] for p in proposals if buffer in p.shared]
        prefix = f"solve/{kind.name}/{step}"
        chosen, labelled = dict[Task, None](), dict[Task, None]()
        if rules.labels.weight and not self._roles.prompts.style.reasons:
            random = Random(derive_seed(run_seed, "labels", step))  # kinds tend to draw alike
            labelled = dict.fromkeys(choose_for_labels(buffer, fresh, step, rules, random))
        # Where one answer is right and a label shows it, a sample could teach nothing more.
        label_is_enough = kind.has_one_answer and self._config.hints.schedule == "none"
        needs_no_samples = labelled and (label_is_enough or not rules.solver.weight)
        if rules.solver.tasks and not needs_no_samples:
            random = Random(derive_seed(run_seed, prefix))
            chosen = dict.fromkeys(choose_for_solver(buffer, fresh, step, rules, random))
        return [
            SolverGroup(
                buffer,
                f"{prefix}/{number}",
                task,
                task in chosen,
                task in measured,
                kind.solver_question(task),
                is_labelled=task in labelled,
            )
            for number, task in enumerate(chosen | measured | labelled)
        ]

    async def _hint(self, group: SolverGroup, step: int) -> None:
        kind, task = group.buffer.kind, group.task
        if steps := await asyncio.to_thread(kind.rationale, task, self._roles.verifier):
            name = task.id
            group.hint = self.hints.draw(name, group.name, step)
            start = "\n".join(revealed(steps, group.hint.portion))
            group.question = self._roles.prompts.with_hint(group.question, start)

    async def _answer(
        self, sampler: Sampler, group: SolverGroup, step: int, mutator: InputMutator
    ) -> None:
        solver, kind = self._rules.solver, group.buffer.kind
        trained = solver.samples if group.is_trained else 0
        # A proposal needs a solve rate. With `estimates=0`, any trained answers give it.
        estimates = solver.estimates if group.is_proposal else 0
        if group.is_proposal and not (estimates or trained):
            estimates = solver.samples
        if not trained + estimates:
            return
        seed = derive_seed(self._config.run.seed, group.name)
        samples = await self._roles.sample_answers(
            sampler, kind, group.task, group.question, trained + estimates, seed
        )
        group.trained, group.estimates = samples[:trained], samples[trained:]
        if self.needs_labels(group, step):  # at once, while other answers are still sampled
            await self._find_variants(group, mutator)

    async def _find_variants(self, group: SolverGroup, mutator: InputMutator) -> None:
        if group.variants is not None:
            return
        kind, count = group.buffer.kind, self._rules.labels.variants
        if kind.asks_for_input and self._rules.labels.input_variants is not None:
            count = self._rules.labels.input_variants
        try:
            group.variants = await asyncio.to_thread(mutator.variants, kind, group.task, count)
        except SandboxError:
            group.variants, group.lost_variants = [], True
