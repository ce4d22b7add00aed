"""The engine that runs a transformers model, on any device."""

import random
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import Tensor

from azr.config.schema import SamplerConfig
from azr.model.cpu_linear import forget_copies
from azr.model.hardware import release_cores
from azr.model.policy import Policy
from azr.sampler.decoders import Decoder, PackedDecoder, PlainDecoder
from azr.sampler.engine import Finished, SampleInFlight, WeightBucket
from azr.types import Request, Tokens, derive_seed

_JOIN_BELOW = 0.75  # adding rows copies the cache, so wait until at most this share is in use


@dataclass
class _Row:
    """A sample in the batch, with random numbers of its own."""

    sample: SampleInFlight
    random: random.Random


@dataclass(frozen=True)
class _Group:
    """Rows that continue one text."""

    text: Tokens
    rows: list[_Row]
    batch: object  # only groups with the same key run together


class TorchEngine:
    """An engine with continuous batching: finished rows leave the batch, and waiting ones join.

    Without `overlap`, each wave of requests waits for the previous one to end, so that no batch
    depends on timing.
    """

    def __init__(self, policy: Policy, config: SamplerConfig, overlap: bool = False) -> None:
        self._policy, self._config, self._overlap = policy, config, overlap
        self._version = 0
        self._is_updating = False
        self._waiting: deque[_Group] = deque()
        self._rows: list[_Row] = []
        self._batch: object = None
        self._decoder: Decoder | None = None
        self._modes = ExitStack()

    @property
    def busy(self) -> bool:
        return bool(self._rows or self._waiting) and not self._is_updating

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        """Queue requests. Prompts of similar length go together, since the cache pads them."""
        for id, request in sorted(
            wave, key=lambda w: (w[1].temperature, w[1].top_p, len(w[1].prompt))
        ):
            rows = [
                _Row(sample, random.Random(derive_seed(request.seed, sample.number)))
                for sample in SampleInFlight.all_of(id, request)
            ]
            # A wave is known by its first request's id. Waves that may overlap share one key.
            wave_key = True if self._overlap else wave[0][0]
            batch = (request.temperature, request.top_p, wave_key)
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
            if self._policy.packs:
                self._decoder = PackedDecoder(self._policy)
            else:
                self._decoder = PlainDecoder(self._policy)
        logits = []
        if self._rows:
            logits.append(self._decoder.extend([row.sample.tokens[-1] for row in self._rows]))
        if joining := self._admit(self._decoder):
            logits.append(self._decoder.join([(group.text, len(group.rows)) for group in joining]))
            self._rows += (row for group in joining for row in group.rows)
        finished = self._extend(torch.cat(logits) if len(logits) > 1 else logits[0])
        alive = [n for n, row in enumerate(self._rows) if not row.sample.is_finished]
        survivors = _close_gaps(alive)
        self._rows = [self._rows[n] for n in survivors]
        if survivors:
            self._decoder.keep(survivors)
        else:
            self.close()
        return finished

    def sleep(self) -> None:
        """Do nothing, since this engine holds no cache between waves."""

    def begin_update(self) -> None:
        """Drop the old weights' cache, and requeue each row to continue from its text so far."""
        self._is_updating = True
        for row in reversed(self._rows):
            self._waiting.appendleft(
                _Group((*row.sample.request.prompt, *row.sample.tokens), [row], self._batch)
            )
        self._rows = []
        self.close()

    def receive(self, bucket: WeightBucket) -> None:
        for name, weight in (bucket.get("tensors") or load_file(bucket["path"])).items():
            self._policy.model.get_parameter(name).detach().copy_(weight)

    def end_update(self, version: int) -> None:
        forget_copies(self._policy.model)
        self._version, self._is_updating = version, False

    def close(self) -> None:
        self._decoder = None
        self._modes.close()
        release_cores()

    def _admit(self, decoder: Decoder) -> list[_Group]:
        """Dequeue the groups that fit in the cache even if every reply reaches its limit."""
        texts, longest = decoder.extent
        rows = len(self._rows)
        reply = max((row.sample.request.max_tokens for row in self._rows), default=0)

        def fill() -> float:
            tokens = (texts * longest + rows * reply) / self._config.cache_tokens
            return max(tokens, rows / self._config.max_sequences)

        joining: list[_Group] = []
        if fill() > _JOIN_BELOW:
            return joining
        while self._waiting:
            group, alone = self._waiting[0], not rows
            texts, longest, rows = texts + 1, max(longest, len(group.text)), rows + len(group.rows)
            reply = max(reply, group.rows[0].sample.request.max_tokens)
            fits = self._policy.packs and group.batch == self._batch and fill() <= 1
            if not (alone or fits):
                break
            self._batch = group.batch
            joining.append(self._waiting.popleft())
        return joining

    def _extend(self, logits: torch.Tensor) -> Finished:
        """Draw one token for each row, and return the requests that have ended."""
        # 24 bits, so that float32 holds the number exactly and it stays below 1.
        uniforms = [row.random.getrandbits(24) / 2**24 for row in self._rows]
        settings, vocabulary = self._rows[0].sample.request, self._policy.vocabulary
        tokens, logprobs = draw(
            logits,
            torch.tensor(uniforms, device=logits.device),
            settings.temperature,
            settings.top_p,
        )
        finished: Finished = []
        for row, token, logprob in zip(self._rows, tokens.tolist(), logprobs.tolist(), strict=True):
            sample = row.sample
            sample.append(token, logprob, self._version)
            if len(sample.tokens) == sample.request.max_tokens or sample.has_ended(vocabulary):
                finished += sample.finish(vocabulary)
        return finished


def _close_gaps(survivors: list[int]) -> list[int]:
    """Order the surviving rows so that as few as possible move: the last ones fill the gaps."""
    staying = {row for row in survivors if row < len(survivors)}
    movers = iter(survivors[len(staying) :])
    return [row if row in staying else next(movers) for row in range(len(survivors))]


def draw(
    logits: Tensor, uniforms: Tensor, temperature: float, top_p: float
) -> tuple[Tensor, Tensor]:
    """Sample tokens, with their log-probs under the whole distribution. Temperature 0 is greedy.

    Each row inverts its cumulative distribution at its own uniform number, so that a sequence's
    randomness does not depend on the rest of the batch.
    """
    logits = logits.float()
    if temperature == 0:
        best, tokens = logits.max(-1)
        return tokens, best - logits.logsumexp(-1)
    probabilities = (logits if temperature == 1 else logits / temperature).softmax(-1)
    cumulative = (probabilities if top_p == 1 else _nucleus(probabilities, top_p)).cumsum(-1)
    # A target in (0, total] never lands on a token of probability zero.
    targets = (1 - uniforms[:, None]) * cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, targets).clamp(max=logits.shape[-1] - 1)
    return tokens[:, 0], probabilities.gather(-1, tokens)[:, 0].log()


def _nucleus(probabilities: Tensor, top_p: float) -> Tensor:
    """Zero all but the likeliest tokens that together reach `top_p`."""
    ranked, order = probabilities.sort(dim=-1, descending=True, stable=True)
    kept = ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 0)
    return torch.zeros_like(probabilities).scatter(-1, order, kept)
