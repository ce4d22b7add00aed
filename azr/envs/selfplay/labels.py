"""Labels: the sandbox's own answers, which the solver imitates where it fails.

In the plain style a label is the answer alone. In the others, the sandbox's reasoning comes before
it. That would replace a capable model's own reasoning, so there the labels fade as it succeeds.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from azr.config.schema import SelfPlayConfig
from azr.envs.selfplay.sampling import RoleSampler
from azr.errors import RejectedError
from azr.prompts.question import Question
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr.types import Episode, Tokens

_AVERAGING_RATE = 0.2  # of the solve rate, so that one lucky step does not end the labels
# A long number, or a long repeat. Drawn inputs give many, and they teach a model never to stop.
_SPRAWL = re.compile(r"\d{9}|(.{1,4})\1{6}")
_PATIENCE = 3  # tasks without a label, before their kind is reported


class Labels:
    """Decides which tasks get a label and with what weight, and writes it as an episode."""

    def __init__(self, config: SelfPlayConfig, roles: RoleSampler) -> None:
        self._config, self._max_tokens = config.labels, config.solver.max_tokens
        self._skips_sprawl = config.fresh_inputs and not roles.prompts.style.reasons
        self._roles, self._style = roles, roles.prompts.style
        # In a label, the reasoning must end before the cold start would end it.
        self._thinking_tokens = config.cold_start.solver_budget or self._max_tokens
        self._mean_rate: float | None = None
        self._best_rate = 0.0
        self._misses: Counter[str] = Counter()  # by kind: tasks for which no label could be made
        self._known_kinds: set[str] = set()  # those that have had a label, or been reported

    @property
    def weight(self) -> float:
        if not self._style.reasons:
            return self._config.weight
        if self._best_rate >= self._config.fade_at:
            return 0.0
        return self._config.weight * (1 - self._best_rate / self._config.fade_at)

    def fade(self, solve_rates: Sequence[float]) -> None:
        """Record a step's solve rates. Labels fade with the highest running mean so far.

        The highest counts, because harder tasks lower the rate even of a better solver.
        """
        if solve_rates and self._style.reasons:
            rate = fmean(solve_rates)
            mean = rate if self._mean_rate is None else self._mean_rate
            self._mean_rate = mean + _AVERAGING_RATE * (rate - mean)
            self._best_rate = max(self._best_rate, self._mean_rate)

    def are_due(self, solve_rate: float | None, step: int) -> bool:
        """Whether a task with this solve rate gets a label.

        After the warm-up, a model that reasons gets none if it was right even once: RL can
        reinforce its own reasoning instead.
        """
        if solve_rate is None or not self.weight:
            return False
        if not self._style.reasons:
            return solve_rate < 1
        return solve_rate == 0 or step <= self._config.warmup_steps

    async def episodes(self, kind: TaskKind, tasks: Sequence[Task], group: str) -> list[Episode]:
        """Make the labels for a task and its variants."""
        episodes = []
        for task in tasks:
            if self._skips_sprawl and any(map(_SPRAWL.search, (*task.inputs, *task.outputs))):
                continue
            question = kind.solver_question(task)
            if not self._roles.prompts.fits(question):
                continue
            if reply := await self._reply(kind, task, question):
                prompt = self._style.encode(question)
                if len(prompt) + len(reply) <= self._roles.prompts.context_tokens:
                    episodes.append(Episode.demonstration(prompt, reply, group, self.weight))
        if episodes:
            self._known_kinds.add(kind.name)
        else:
            self._misses[kind.name] += 1
        return episodes

    def take_starved_kinds(self) -> list[str]:
        """Return, once each, the kinds that often needed a label and never got one."""
        often = {kind for kind, count in self._misses.items() if count >= _PATIENCE}
        starved = sorted(often - self._known_kinds)
        self._known_kinds.update(starved)
        return starved

    def state_dict(self) -> dict[str, Any]:
        return {"mean_rate": self._mean_rate, "best_rate": self._best_rate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean_rate, self._best_rate = state["mean_rate"], state["best_rate"]

    async def _reply(self, kind: TaskKind, task: Task, question: Question[str]) -> Tokens | None:
        """Return a label's tokens, or None if the kind has no answer or it is too long."""
        if not self._style.reasons:
            tokens = self._style.encoder.continuation(question.completion.answer or "")
            return tokens if len(tokens) <= 2 * self._max_tokens else None
        if not (answer := question.instruction.answer):
            return None
        lines = await asyncio.to_thread(kind.reasoning, task, self._roles.verifier)
        for reasoning in _ever_shorter(lines):
            text = self._style.worked_answer(reasoning, answer)
            tokens = self._style.encode_reply(text)
            is_in_budget = len(self._style.encode_part(reasoning)) < self._thinking_tokens
            if is_in_budget and len(tokens) <= self._max_tokens:
                return tokens if self._reads_back(question, text, answer) else None
        return None

    def _reads_back(self, question: Question[str], text: str, answer: str) -> bool:
        """Whether the label parses to its answer. A tag or a fence in a value can break it."""
        try:
            return self._style.read(question, text) == question.instruction.read(answer)
        except RejectedError:
            return False


def _ever_shorter(lines: Sequence[str]) -> Iterator[str]:
    """Yield the whole reasoning, then versions that omit ever more lines before the last."""
    if lines:
        yield "\n".join(lines)
    for kept in range(len(lines) - 3, 0, -1):
        yield "\n".join([*lines[:kept], "...", lines[-1]])
