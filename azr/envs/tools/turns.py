"""Replies of several turns, with a tool's text between them, and Search-R1's rewards for form."""

import asyncio
import re
from collections.abc import Awaitable, Sequence
from dataclasses import replace

from azr.config.schema import ShapingConfig
from azr.envs.tools.toolbox import ANSWER, Toolbox, ToolError
from azr.graders.exact import squad_key
from azr.prompts.encoding import Encoder
from azr.types import Reply, Request, Sampler, Tokens, Turn, derive_seed, with_given, with_sampled


class ToolSampler:
    """Wraps a sampler to run the model's tool calls. `max_tokens` applies to each turn."""

    def __init__(self, sampler: Sampler, tools: Toolbox) -> None:
        self._sampler, self._tools = sampler, tools

    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        request = replace(request, stop=(*request.stop, *self._tools.stop))
        return self._play_all(request, self._sampler.submit(self._fitted(request)))

    async def _play_all(self, request: Request, firsts: Awaitable[list[Reply]]) -> list[Reply]:
        plays = (self._play(request, n, first) for n, first in enumerate(await firsts))
        return await asyncio.gather(*plays)

    async def _play(self, request: Request, number: int, said: Reply) -> Reply:
        whole = Reply((), (), (), "", truncated=True)
        for turn in range(self._tools.config.turns + 1):
            whole = with_sampled(whole, said)
            tag, content = self._tools.action(said.text)
            room = self._tools.context_tokens - len(request.prompt) - len(whole.tokens) - 1
            if tag == ANSWER or turn == self._tools.config.turns or room < 1:
                break
            try:
                seen, tokens = await self._tools.observe(tag, content, room)
            except ToolError as error:
                return replace(whole, text="", truncated=True, fault=str(error))
            if len(tokens) > room:
                break
            whole = with_given(whole, tokens, seen)
            whole = replace(whole, turns=(*whole.turns, Turn(said.text, tag, seen)))
            seed = derive_seed(request.seed, number, turn)
            going_on = replace(request, prompt=request.prompt + whole.tokens, samples=1, seed=seed)
            (said,) = await self._sampler.submit(self._fitted(going_on))
        turns = (*whole.turns, Turn(said.text, tag if tag == ANSWER else None, ""))
        # Only the model's own text is graded, and only if it came to an answer.
        text = "".join(turn.said for turn in turns) if tag == ANSWER else ""
        return replace(whole, text=text, turns=turns, truncated=said.truncated)

    def _fitted(self, request: Request) -> Request:
        room = max(1, self._tools.context_tokens - len(request.prompt))
        return replace(request, max_tokens=min(request.max_tokens, room))


async def demonstrate(
    solution: str, tools: Toolbox, encoder: Encoder
) -> tuple[Tokens, Sequence[bool]]:
    """Return a worked answer's tokens and loss mask, with the tools' real replies inserted."""
    tokens: list[int] = []
    mask: list[bool] = []
    for said in filter(None, re.split("|".join(f"(?<={tag})" for tag in tools.stop), solution)):
        own, (tag, content) = encoder.continuation(said), tools.action(said)
        seen: Tokens = ()
        if tag not in (None, ANSWER):
            _, seen = await tools.observe(tag, content, tools.context_tokens)
        tokens += (*own, *seen)
        mask += [True] * len(own) + [False] * len(seen)
    return tuple(tokens), mask


def shaped(
    score: float, turns: Sequence[Turn], answers: Sequence[str], opening: str, config: ShapingConfig
) -> float:
    """Adjust a score by Search-R1's rewards for format and retrieval.

    `opening` is what the prompt has already written of the first turn.
    """
    has_form = turns[-1].action == ANSWER and all(
        _is_well_formed(turn.said if number else opening + turn.said, turn.action)
        for number, turn in enumerate(turns)
    )
    if score:
        return score if has_form else score - config.structure
    if not has_form:
        return config.final if turns[-1].action == ANSWER else 0.0
    seen = [squad_key(turn.seen) for turn in turns]
    found = any(key in text for key in filter(None, map(squad_key, answers)) for text in seen)
    return config.structure + (config.retrieval if found else 0.0)


def _is_well_formed(said: str, tag: str | None) -> bool:
    """Whether a turn is a thought and then one action, with nothing around them."""
    inside = rf"(?:(?!</?(?:think|information|{ANSWER}|{tag})>).)*"
    pattern = rf"\s*<think>{inside}</think>\s*<{tag}>{inside}</{tag}>\s*"
    return bool(tag and re.fullmatch(pattern, said, re.DOTALL))
