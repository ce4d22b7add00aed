"""Sampling the model as proposer or solver, and having the sandbox grade each reply."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from azr.config.schema import Config
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.variants import InputMutator
from azr.envs.setup import ProposerModel
from azr.errors import RejectedError, UserError, is_outage
from azr.prompts.builder import PromptBuilder
from azr.prompts.cold_start import ColdStart
from azr.prompts.endpoint import CharacterEncoder
from azr.prompts.question import Question
from azr.prompts.styles import Style, ThinkStyle
from azr.tasks.brief import Brief
from azr.tasks.kind import PYTHON, TaskKind
from azr.tasks.task import Task
from azr.types import Reply, Sampler, Tokens
from azr_sandbox import SandboxError, Verdict
from azr_sandbox.rows import Verifier

T = TypeVar("T")

REFUSED = "endpoint"  # the cause of a verdict, where an endpoint would not answer the prompt
_VALID = Verdict("valid", "runs")
_CUT_OFF = Verdict("invalid", "the reply was cut off at the token limit", "cut_off")
_DEFAULT_THINKING_SHARE = 0.75


@dataclass(frozen=True)
class GradedSample:
    """One reply and its verdict. In either role, a malformed reply is `invalid`."""

    prompt: Tokens
    reply: Reply
    verdict: Verdict
    task: Task | None = None  # of a valid proposal
    credit: float = 0.0  # of an answer, from 0 to 1
    answer: str | None = None  # as it was read from the reply


class Grade(NamedTuple):
    """The parts of a `GradedSample` that equal replies share."""

    verdict: Verdict
    task: Task | None = None
    credit: float = 0.0
    answer: str | None = None


class RoleSampler:
    """Samples and grades the replies of both roles, for seeding and for training."""

    def __init__(
        self,
        config: Config,
        prompts: PromptBuilder,
        verifier: Verifier,
        proposer: ProposerModel | None = None,
    ) -> None:
        self.prompts, self.verifier, self._proposer = prompts, verifier, proposer
        self.proposer_prompts = proposer.prompts if proposer else prompts
        self._selfplay, self._sampling = config.selfplay, config.sampler
        self._cold_starts: dict[Style, ColdStart] = {
            style: ColdStart(style)
            for style in (prompts.style, self.proposer_prompts.style)
            if config.selfplay.cold_start.enabled
            and isinstance(style, ThinkStyle)
            and not isinstance(style.encoder, CharacterEncoder)  # an endpoint continues no reply
        }

    def mutator(self, buffers: Iterable[Buffer], seed: int) -> InputMutator:
        """Make what tries programs on other inputs, for one step."""
        words = self.prompts.style.encoder.words if self._selfplay.fresh_inputs else None
        donors = [buffer for buffer in buffers if buffer.kind.domain == PYTHON]
        return InputMutator(donors, self.verifier, seed, words)

    def can_pose(self, kind: TaskKind, task: Task) -> bool:
        """Whether the task's question fits in a prompt, and its answer in a reply."""
        style, question = self.prompts.style, kind.solver_question(task)
        answer = (question.instruction if style.reasons else question.completion).answer
        if kind.has_one_answer and answer:
            tokens = len(style.encoder.continuation(answer))
            if tokens > self._selfplay.solver.max_tokens:
                return False
        return self.prompts.fits(question)

    async def sample_proposals(
        self, sampler: Sampler, kind: TaskKind, question: Question[Task], seed: int, brief: Brief
    ) -> list[GradedSample]:
        """Sample and grade proposals. One is valid if its kind can verify it."""

        def grade(draft: Task) -> Grade:
            ours = brief.inputs and draft.inputs == (brief.inputs[0],)
            drafts = (
                [replace(draft, inputs=(given,)) for given in brief.inputs] if ours else [draft]
            )
            return Grade(_VALID, _first_that_runs(kind, drafts, self.verifier))

        proposer, budget = self._selfplay.proposer, self._selfplay.cold_start.proposer_budget
        if self._proposer and self._proposer.sampler:
            sampler = self._proposer.sampler
        return await self._sample_and_grade(
            sampler,
            self.proposer_prompts,
            question,
            grade,
            proposer.samples,
            proposer.max_tokens,
            budget,
            seed,
        )

    async def sample_answers(
        self,
        sampler: Sampler,
        kind: TaskKind,
        task: Task,
        question: Question[str],
        samples: int,
        seed: int,
    ) -> list[GradedSample]:
        """Sample and grade answers. Each gets the credit that the task's kind gives it."""

        def grade(answer: str) -> Grade:
            verdict, credit = kind.judge(task, answer, self.verifier)
            return Grade(verdict, credit=credit, answer=answer)

        solver, budget = self._selfplay.solver, self._selfplay.cold_start.solver_budget
        return await self._sample_and_grade(
            sampler, self.prompts, question, grade, samples, solver.max_tokens, budget, seed
        )

    async def _sample_and_grade(
        self,
        sampler: Sampler,
        prompts: PromptBuilder,
        question: Question[T],
        grade: Callable[[T], Grade],
        samples: int,
        max_tokens: int,
        thinking_budget: int | None,
        seed: int,
    ) -> list[GradedSample]:
        request = prompts.request(
            question, samples, max_tokens, seed, self._sampling.temperature, self._sampling.top_p
        )
        if (cold_start := self._cold_starts.get(prompts.style)) is None:
            replies = await sampler.submit(request)
        else:
            # A share, because a long prompt can leave a reply less room than `max_tokens`.
            share = thinking_budget / max_tokens if thinking_budget else _DEFAULT_THINKING_SHARE
            budget = max(1, round(share * request.max_tokens))
            openings = question.instruction.openings
            replies = await cold_start.sample(sampler, request, budget, openings)

        def read_and_grade(text: str, truncated: bool, fault: str | None) -> Grade:
            if fault:
                return Grade(Verdict("error", fault, REFUSED))
            if truncated:
                return Grade(_CUT_OFF)
            try:
                return grade(prompts.style.read(question, text))
            except RejectedError as rejection:
                return Grade(rejection.verdict)

        distinct = list(
            dict.fromkeys((reply.text, reply.truncated, reply.fault) for reply in replies)
        )
        grades = await asyncio.gather(*(asyncio.to_thread(read_and_grade, *d) for d in distinct))
        grade_of = dict(zip(distinct, grades, strict=True))
        return [
            GradedSample(request.prompt, reply, *grade_of[reply.text, reply.truncated, reply.fault])
            for reply in replies
        ]


def _first_that_runs(kind: TaskKind, drafts: Sequence[Task], verifier: Verifier) -> Task:
    """Verify drafts that differ in their input, until one raises no exception."""
    for draft in drafts[:-1]:
        try:
            return kind.verify(draft, verifier)
        except RejectedError as rejection:
            if rejection.verdict.cause != "raised":
                raise
    return kind.verify(drafts[-1], verifier)


def check_for_outage(samples: Sequence[GradedSample]) -> None:
    """Stop if the sandbox failed on so many replies that the rest would be a biased batch."""
    errors = [sample.verdict for sample in samples if sample.verdict.verdict == "error"]
    faults = [error for error in errors if error.cause != REFUSED]
    if errors and not faults and len(errors) == len(samples):
        raise UserError(
            f"The proposer's endpoint refuses every prompt: {errors[0].reason}. "
            "If it is their length, lower selfplay.proposer.max_tokens."
        )
    if is_outage(len(faults), len(samples)):
        raise SandboxError(f"{faults[0].reason}, for {len(faults)} of {len(samples)} replies")
