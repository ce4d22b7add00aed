"""The model in either role: ask it, read its replies, and have the sandbox judge them.

Seeding, training and estimation all go through here.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from azr.config.schema import Config
from azr.episode import Reply, Request, Sampler, Tokens
from azr.tasks.cold_start import ColdStart
from azr.tasks.kind import TaskKind
from azr.tasks.prompter import Prompter
from azr.tasks.question import Question
from azr.tasks.styles import ThinkStyle
from azr.tasks.task import RejectedError, Task
from azr_sandbox import SandboxError, Verdict
from azr_sandbox.rows import Verifier

T = TypeVar("T")

_CUT_OFF = Verdict("invalid", "the reply was cut off at the token limit", "cut_off")


@dataclass(frozen=True)
class Attempt:
    """One reply and its verdict. In either role, a malformed reply is `invalid`."""

    prompt: Tokens
    reply: Reply
    verdict: Verdict
    task: Task | None = None  # of a valid proposal
    credit: float = 0.0  # of an answer, from 0 to 1


class Judgement(NamedTuple):
    """The parts of an `Attempt` that equal replies share."""

    verdict: Verdict
    task: Task | None = None
    credit: float = 0.0


def check_for_outage(wave: Sequence[Attempt]) -> None:
    """A few faults are left out. With many, what remains would be a biased batch: stop instead."""
    faults = [attempt.verdict for attempt in wave if attempt.verdict.verdict == "error"]
    if len(faults) > max(1, len(wave) // 4):
        raise SandboxError(f"{faults[0].reason}, for {len(faults)} of {len(wave)} replies")


class Player:
    def __init__(self, config: Config, prompter: Prompter, verifier: Verifier) -> None:
        self._config = config
        self.prompter = prompter
        self._style = prompter.style
        self.verifier = verifier
        self.max_prompt_tokens = prompter.longest_prompt(config.prompt.max_tokens)
        self._cold_start = None
        if config.selfplay.cold_start.enabled and isinstance(self._style, ThinkStyle):
            self._cold_start = ColdStart(self._style)

    def fits(self, question: Question[T]) -> bool:
        return len(self._style.encode(question)) <= self.max_prompt_tokens

    def can_pose(self, kind: TaskKind, task: Task) -> bool:
        """Whether the question fits in a prompt, and its answer in a reply."""
        question = kind.ask_solver(task)
        answer = (question.instruction if self._style.reasons else question.completion).answer
        if kind.has_one_answer and answer:
            tokens = len(self._style.encoder.continuation(answer))
            if tokens > self._config.selfplay.solver.max_tokens:
                return False
        return self.fits(question)

    async def propose(
        self, sampler: Sampler, kind: TaskKind, question: Question[Task], seed: int
    ) -> list[Attempt]:
        def judge(draft: Task) -> Judgement:
            return Judgement(Verdict("valid", "runs"), kind.verify(draft, self.verifier))

        proposer = self._config.selfplay.proposer
        request = self._request(question, proposer.samples, proposer.max_tokens, seed)
        share = _thinking_share(
            self._config.selfplay.cold_start.proposer_budget, proposer.max_tokens
        )
        replies = await self._sample(sampler, question, request, share)
        return await self._judge(question, request, replies, judge)

    async def solve(
        self,
        sampler: Sampler,
        kind: TaskKind,
        task: Task,
        question: Question[str],
        samples: int,
        seed: int,
    ) -> list[Attempt]:
        def judge(answer: str) -> Judgement:
            verdict, credit = kind.judge(task, answer, self.verifier)
            return Judgement(verdict, credit=credit)

        rules = self._config.selfplay
        request = self._request(question, samples, rules.solver.max_tokens, seed)
        share = _thinking_share(rules.cold_start.solver_budget, rules.solver.max_tokens)
        replies = await self._sample(sampler, question, request, share)
        return await self._judge(question, request, replies, judge)

    def _request(self, question: Question[T], samples: int, max_tokens: int, seed: int) -> Request:
        sampling = self._config.sampler
        return self.prompter.request(
            question, samples, max_tokens, seed, sampling.temperature, sampling.top_p
        )

    async def _sample(
        self, sampler: Sampler, question: Question[T], request: Request, thinking_share: float
    ) -> list[Reply]:
        if self._cold_start is None:
            return await sampler.submit(request)
        budget = max(1, round(thinking_share * request.max_tokens))
        return await self._cold_start.sample(
            sampler, request, budget, question.instruction.openings
        )

    async def _judge(
        self,
        question: Question[T],
        request: Request,
        replies: Sequence[Reply],
        judge: Callable[[T], Judgement],
    ) -> list[Attempt]:
        def read_and_judge(text: str, truncated: bool) -> Judgement:
            if truncated:
                return Judgement(_CUT_OFF)
            try:
                return judge(self._style.read(question, text))
            except RejectedError as rejection:
                return Judgement(rejection.verdict)

        distinct = list(dict.fromkeys((reply.text, reply.truncated) for reply in replies))
        results = await asyncio.gather(
            *(asyncio.to_thread(read_and_judge, *key) for key in distinct)
        )
        judged = dict(zip(distinct, results, strict=True))
        return [
            Attempt(request.prompt, reply, *judged[reply.text, reply.truncated])
            for reply in replies
        ]


def _thinking_share(budget: int | None, max_tokens: int) -> float:
    """A share, because a long prompt can leave a reply less room than `max_tokens`."""
    return budget / max_tokens if budget else 0.75
