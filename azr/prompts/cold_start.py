"""The cold start of the think style: we write the frame for a model that cannot keep it yet.

Our help begins at the first token that breaks the frame, or where the thinking budget ends. That
token and all after it are dropped. We close the reasoning and open each block of the answer, and
the model fills them. What we wrote is marked as `given`, so it has no log-prob and no loss.
"""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from azr.prompts.styles import ThinkStyle
from azr.types import Reply, Request, Sampler, derive_seed, with_given, with_sampled
from azr_sandbox.replies.layout import answer_block

_FENCE = "```"
_END_OF_REASONING = re.compile("</think>|</?answer>")


@dataclass
class _Draft:
    """One reply in the making."""

    request: Request
    number: int
    openings: Sequence[str]  # of the blocks that are still to come
    reply: Reply
    is_helped: bool = False


class ColdStart:
    """Samples think-style replies, and writes the tags and fences that the model misses.

    Requests made in one turn of the event loop advance together, as a wave. If each went on as soon
    as it could, what is batched together would depend on timing.
    """

    def __init__(self, style: ThinkStyle) -> None:
        self._style = style
        self._wave: list[tuple[Request, int, Sequence[str]]] = []

    async def sample(
        self, sampler: Sampler, request: Request, thinking_tokens: int, openings: Sequence[str]
    ) -> list[Reply]:
        """Sample replies of at most `request.max_tokens`. `openings` start the answer's blocks."""
        if not self._wave:
            self._sampling = asyncio.create_task(self._sample_wave(sampler))
        place = len(self._wave)
        self._wave.append((request, thinking_tokens, openings))
        return (await self._sampling)[place]

    async def _sample_wave(self, sampler: Sampler) -> list[list[Reply]]:
        wave, self._wave = self._wave, []
        thoughts = await asyncio.gather(
            *(sampler.submit(replace(request, max_tokens=budget)) for request, budget, _ in wave)
        )
        groups = [
            [_Draft(request, number, openings, reply) for number, reply in enumerate(replies)]
            for (request, _, openings), replies in zip(wave, thoughts, strict=True)
        ]
        drafts = [draft for group in groups for draft in group]
        while unfinished := [(d, request) for d in drafts if (request := self._advance(d))]:
            parts = await asyncio.gather(*(sampler.submit(request) for _, request in unfinished))
            drafts = [draft for draft, _ in unfinished]
            for draft, (part,) in zip(drafts, parts, strict=True):
                draft.reply = with_sampled(draft.reply, part)
        return [[draft.reply for draft in group] for group in groups]

    def _advance(self, draft: _Draft) -> Request | None:
        """Write what the reply needs next, and return the request for the model's next part."""
        reply = draft.reply
        if not draft.is_helped:
            if answer_block(reply.text) is not None:
                return None
            if not _is_answering(reply.text):
                return self._close_reasoning(draft)
            if reply.truncated:
                return _continuation(draft, draft.request.stop)
        if reply.truncated:
            return None
        if draft.is_helped and draft.openings and reply.text.endswith(_FENCE):
            return self._open_block(draft, "\n")
        if answer_block(reply.text) is None:
            self._close_answer(draft)
        return None

    def _close_reasoning(self, draft: _Draft) -> Request | None:
        encoder, reply = self._style.encoder, draft.reply
        tokens, text = encoder.without_end(reply.tokens), reply.text
        if (end := _end_of_reasoning(reply)) < len(text):
            # As many whole tokens as come before that place.
            lengths = range(1, len(tokens) + 1)
            tokens = tokens[
                : bisect_right(lengths, end, key=lambda n: len(encoder.decode(tokens[:n])))
            ]
            text = encoder.decode(tokens)
        draft.reply, draft.is_helped = _first_tokens(reply, len(tokens), text), True
        lead = _closed_fence(text)
        lead += self._style.answer_opening(text + lead)
        return self._open_block(draft, lead, reply.versions[-1])

    def _open_block(self, draft: _Draft, lead: str, version: int | None = None) -> Request | None:
        stop = draft.request.stop
        if draft.openings:
            opening, *draft.openings = draft.openings
            lead, stop = lead + opening, (*stop, _FENCE)
        if not self._write(draft, lead, version):
            return None
        return _continuation(draft, stop)

    def _close_answer(self, draft: _Draft) -> None:
        reply = draft.reply
        kept = len(self._style.encoder.without_end(reply.tokens))
        draft.reply = _first_tokens(reply, kept, reply.text)
        self._write(draft, _closed_fence(reply.text.rpartition("<answer>")[2]) + "\n</answer>")

    def _write(self, draft: _Draft, text: str, version: int | None = None) -> bool:
        """Append our text and return whether it fits. If not, the reply counts as cut off."""
        tokens = self._style.encode_part(text)
        fits = len(draft.reply.tokens) + len(tokens) < draft.request.max_tokens
        if fits:
            draft.reply = with_given(draft.reply, tokens, text, version)
        draft.reply = replace(draft.reply, truncated=not fits)
        return fits


def _is_answering(text: str) -> bool:
    """Whether the model has closed its reasoning and opened its answer, as the frame asks."""
    return text.partition("</think>")[2].lstrip().startswith("<answer>")


def _end_of_reasoning(reply: Reply) -> int:
    """Return the index at which the reasoning ends. A line that the budget cut off is left out."""
    if tag := _END_OF_REASONING.search(reply.text):
        return tag.start()
    lines = reply.text.rpartition("\n")[0]
    return len(lines) if reply.truncated and lines.strip() else len(reply.text)


def _closed_fence(text: str) -> str:
    """Return the fence that closes the text's open code block, or "" if none is open."""
    return f"\n{_FENCE}" if text.count(_FENCE) % 2 else ""


def _first_tokens(reply: Reply, count: int, text: str) -> Reply:
    return replace(
        reply,
        tokens=reply.tokens[:count],
        logprobs=reply.logprobs[:count],
        versions=reply.versions[:count],
        text=text,
    )


def _continuation(draft: _Draft, stop: tuple[str, ...]) -> Request | None:
    request, tokens = draft.request, draft.reply.tokens
    if len(tokens) >= request.max_tokens:
        return None
    return replace(
        request,
        prompt=request.prompt + tokens,
        samples=1,
        max_tokens=request.max_tokens - len(tokens),
        seed=derive_seed(request.seed, draft.number, len(tokens)),
        stop=stop,
    )
