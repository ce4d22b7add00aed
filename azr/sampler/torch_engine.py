"""The engine that runs a transformers model, on any device."""

import random
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import torch
from safetensors.torch import load_file

from azr.config.schema import SamplerConfig
from azr.episode import Reply, Request, Tokens, derive_seed
from azr.model.hardware import release_cores
from azr.model.policy import Policy
from azr.sampler.decoders import Decoder, PackedDecoder, PlainDecoder
from azr.sampler.draw import draw
from azr.sampler.engine import Finished, Parcel, has_ended, make_reply

_JOIN_BELOW = 0.75  # joining moves the cache, so wait until this much or less of it is in use


@dataclass
class _Row:
    """One sample in the making."""

    id: int
    request: Request
    replies: list[Reply | None]  # shared by its request's rows
    number: int
    random: random.Random
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Group:
    """Rows that continue one text."""

    text: Tokens
    rows: list[_Row]
    batch: object  # only groups with an equal one run together


class TorchEngine:
    """Finished rows leave the batch and waiting ones join it.

    Unless waves `overlap`, each waits for the last to end, so that no batch depends on timing.
    """

    def __init__(self, policy: Policy, config: SamplerConfig, overlap: bool = False) -> None:
        self._policy, self._config, self._overlap = policy, config, overlap
        self._version = 0
        self._waiting: deque[_Group] = deque()
        self._rows: list[_Row] = []
        self._batch: object = None
        self._decoder: Decoder | None = None
        self._modes = ExitStack()

    @property
    def busy(self) -> bool:
        return bool(self._rows or self._waiting)

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        """Prompts of like length go together, since the cache pads them."""
        for id, request in sorted(
            wave, key=lambda w: (w[1].temperature, w[1].top_p, len(w[1].prompt))
        ):
            replies: list[Reply | None] = [None] * request.samples
            rows = [
                _Row(id, request, replies, n, random.Random(derive_seed(request.seed, n)))
                for n in range(request.samples)
            ]
            batch = (request.temperature, request.top_p, self._overlap or wave[0][0])
            most = self._config.max_sequences
            for start in range(0, len(rows), most):
                self._waiting.append(_Group(request.prompt, rows[start : start + most], batch))

    def step(self) -> Finished:
        if self._decoder is None:
            self._policy.model.eval()
            # Autocast keeps its bfloat16 copies of the weights for as long as it is entered,
            # but under `inference_mode` it would make them anew for every token.
            self._modes.enter_context(torch.no_grad())
            self._modes.enter_context(self._policy.autocast())
            self._decoder = (PackedDecoder if self._policy.packs else PlainDecoder)(self._policy)
        logits = (
            [self._decoder.extend([row.tokens[-1] for row in self._rows])] if self._rows else []
        )
        if joining := self._admit(self._decoder):
            logits.append(self._decoder.join([(group.text, len(group.rows)) for group in joining]))
            self._rows += (row for group in joining for row in group.rows)
        finished = self._extend(torch.cat(logits) if len(logits) > 1 else logits[0])
        alive = [n for n, row in enumerate(self._rows) if row.replies[row.number] is None]
        survivors = _close_gaps(alive)
        self._rows = [self._rows[n] for n in survivors]
        if survivors:
            self._decoder.keep(survivors)
        else:
            self.close()
        return finished

    def rest(self) -> None:
        """It holds no cache between waves."""

    def begin_update(self) -> None:
        """The cache is the old weights', so each row starts again from its text so far."""
        for row in reversed(self._rows):
            self._waiting.appendleft(_Group((*row.request.prompt, *row.tokens), [row], self._batch))
        self._rows = []
        self.close()

    def receive(self, parcel: Parcel) -> None:
        for name, weight in (parcel.get("tensors") or load_file(parcel["path"])).items():
            self._policy.model.get_parameter(name).detach().copy_(weight)

    def end_update(self, version: int) -> None:
        self._version = version

    def close(self) -> None:
        self._decoder = None
        self._modes.close()
        release_cores()

    def _admit(self, decoder: Decoder) -> list[_Group]:
        """The waiting groups that fit in the cache, were every reply to reach its limit."""
        texts, longest, rows = *decoder.extent, len(self._rows)
        reply = max((row.request.max_tokens for row in self._rows), default=0)

        def fill() -> float:
            tokens = (texts * longest + rows * reply) / self._config.cache_tokens
            return max(tokens, rows / self._config.max_sequences)

        joining: list[_Group] = []
        if fill() > _JOIN_BELOW:
            return joining
        while self._waiting:
            group, alone = self._waiting[0], not rows
            texts, longest, rows = texts + 1, max(longest, len(group.text)), rows + len(group.rows)
            reply = max(reply, group.rows[0].request.max_tokens)
            if not (alone or (self._policy.packs and group.batch == self._batch and fill() <= 1)):
                break
            self._batch = group.batch
            joining.append(self._waiting.popleft())
        return joining

    def _extend(self, logits: torch.Tensor) -> Finished:
        # 24 bits, so that float32 holds the number exactly and it stays below 1.
        uniforms = [row.random.getrandbits(24) / 2**24 for row in self._rows]
        settings, vocabulary = self._rows[0].request, self._policy.vocabulary
        tokens, logprobs = draw(
            logits,
            torch.tensor(uniforms, device=logits.device),
            settings.temperature,
            settings.top_p,
        )
        finished: Finished = []
        for row, token, logprob in zip(self._rows, tokens.tolist(), logprobs.tolist(), strict=True):
            row.tokens.append(token)
            row.logprobs.append(logprob)
            row.versions.append(self._version)
            if len(row.tokens) == row.request.max_tokens or has_ended(
                row.tokens, row.request, vocabulary
            ):
                row.replies[row.number] = make_reply(
                    row.tokens, row.logprobs, row.versions, row.request, vocabulary
                )
                if all(row.replies):
                    finished.append((row.id, [reply for reply in row.replies if reply]))
        return finished


def _close_gaps(survivors: list[int]) -> list[int]:
    """Order the surviving rows so that as few as possible move: the last ones fill the gaps."""
    staying = {row for row in survivors if row < len(survivors)}
    movers = iter(survivors[len(staying) :])
    return [row if row in staying else next(movers) for row in range(len(survivors))]
