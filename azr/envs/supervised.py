"""Supervised training: episodes that are written in the data, and imitated rather than rewarded."""

import asyncio
from dataclasses import replace

from azr.envs.rows import Batches, read_rows, within_length
from azr.envs.setup import Setup
from azr.envs.tools.turns import demonstrate
from azr.graders.problem import Problem
from azr.graders.questions import demonstration
from azr.types import Environment, Episode, Rollout, Sampler, Tokens


class Supervised(Environment):
    """Turns a data set's worked answers into episodes for the model to imitate."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._config = config = setup.config.supervised
        problems = [
            setup.tools.introduce(demonstration(record, config.prompt_field, config.response_field))
            for record in read_rows(config, "supervised")
        ]
        problems = within_length(problems, self._excess, config, "supervised", setup.progress)
        self._batches = Batches(problems, config, setup.config.run.seed)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        batch = self._batches.at(step)
        episodes = await asyncio.gather(
            *(self._episode(problem, f"supervised/{step}/{n}") for n, problem in enumerate(batch))
        )
        samples = [
            {"row": p.place, "question": p.question.instruction.text, "reply": p.solution}
            for p in batch
        ]
        return Rollout(episodes, {"supervised/epochs": self._batches.epochs_after(step)}, samples)

    async def _episode(self, problem: Problem, group: str) -> Episode:
        (prompt, tokens), tools = self._encode(problem), self._setup.tools
        style, solution = self._setup.prompts.style, problem.solution or ""
        if not any(tag in solution for tag in tools.stop[:-1]):
            return Episode.demonstration(prompt, tokens, group)
        solution = style.joined(solution.strip().removeprefix(style.opening))
        tokens, mask = await demonstrate(solution, tools, style.encoder)
        room = tools.context_tokens - len(prompt)
        episode = Episode.demonstration(prompt, tokens[:room], group)
        return replace(episode, loss_mask=tuple(mask[:room]))

    def _encode(self, problem: Problem) -> tuple[Tokens, Tokens]:
        style = self._setup.prompts.style
        return style.encode(problem.question), style.encode_reply(problem.solution or "")

    def _excess(self, problem: Problem) -> str | None:
        tokens = sum(map(len, self._encode(problem)))
        most = min(self._config.max_tokens, self._setup.prompts.context_tokens)
        if tokens > most:
            return f"it has {tokens} tokens, and supervised.max_tokens allows {most}"
        return None
