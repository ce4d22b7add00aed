"""Generating one batch of requests to their ends."""

import random
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from azr.episode import Reply, Request, derive_seed
from azr.model.policy import Policy
from azr.sampler.decoders import Decoder, PackedDecoder, PlainDecoder
from azr.sampler.draw import draw


@dataclass
class _Row:
    """One sample in the making."""

    owner: int  # its request's place in the batch
    random: random.Random
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    reply: Reply | None = None


class Generation:
    """The requests share a temperature and a top-p."""

    def __init__(self, policy: Policy, requests: Sequence[Request], version: int) -> None:
        self._policy = policy
        self._requests = requests
        self._version = version
        self._end_tokens = policy.end_tokens
        self._known_tokens = len(policy.tokenizer)

    def run(self, abandon: threading.Event) -> Iterator[tuple[int, list[Reply]]]:
        """Yield each request's place and replies, as soon as its last sample ends."""
        groups = [
            [
                _Row(owner, random.Random(derive_seed(request.seed, n)))
                for n in range(request.samples)
            ]
            for owner, request in enumerate(self._requests)
        ]
        rows = [row for group in groups for row in group]
        decoder: Decoder = (PackedDecoder if self._policy.packs else PlainDecoder)(
            self._policy, self._requests
        )
        logits = decoder.start()
        while not abandon.is_set():
            self._extend(rows, logits)
            for owner in sorted({row.owner for row in rows if row.reply}):
                replies = [row.reply for row in groups[owner] if row.reply]
                if len(replies) == len(groups[owner]):
                    yield owner, replies
            survivors = _close_gaps([index for index, row in enumerate(rows) if not row.reply])
            if not survivors:
                return
            rows = [rows[index] for index in survivors]
            logits = decoder.step(survivors, [row.tokens[-1] for row in rows])

    def _extend(self, rows: list[_Row], logits: torch.Tensor) -> None:
        # 24 bits, so that float32 holds the number exactly and it stays below 1.
        uniforms = torch.tensor(
            [row.random.getrandbits(24) / 2**24 for row in rows], device=logits.device
        )
        tokens, logprobs = draw(
            logits, uniforms, self._requests[0].temperature, self._requests[0].top_p
        )
        for row, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
            row.tokens.append(token)
            row.logprobs.append(logprob)
            request = self._requests[row.owner]
            ended = token in self._end_tokens or self._reached_stop(row.tokens, request.stop)
            if ended or len(row.tokens) == request.max_tokens:
                text = _cut_after_stop(self._decode(row.tokens), request.stop)
                versions = (self._version,) * len(row.tokens)
                row.reply = Reply(tuple(row.tokens), tuple(row.logprobs), versions, text, not ended)

    def _reached_stop(self, tokens: list[int], stops: tuple[str, ...]) -> bool:
        if not stops:
            return False
        # A token holds at least a byte, so this many cover any stop string that has just ended.
        tail = self._decode(tokens[-max(len(stop.encode()) for stop in stops) - 1 :])
        return any(stop in tail for stop in stops)

    def _decode(self, tokens: list[int]) -> str:
        # Models often have more output rows than their tokenizer has tokens.
        known = [t for t in tokens if t < self._known_tokens and t not in self._end_tokens]
        return str(self._policy.tokenizer.decode(known, clean_up_tokenization_spaces=False))


def _cut_after_stop(text: str, stops: tuple[str, ...]) -> str:
    return text[: min((text.index(s) + len(s) for s in stops if s in text), default=len(text))]


def _close_gaps(survivors: list[int]) -> list[int]:
    """Order the surviving rows so that as few as possible move: the last ones fill the gaps."""
    staying = {row for row in survivors if row < len(survivors)}
    movers = iter(survivors[len(staying) :])
    return [row if row in staying else next(movers) for row in range(len(survivors))]
