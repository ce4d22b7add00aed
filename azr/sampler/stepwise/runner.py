"""The runner that looks at every token, and so never computes a row that has ended.

A CPU keeps it because it samples faster there than the paged runner on its reference kernel: 1.6
times as fast on the workload of `scripts/bench.sh trl`.
"""

from collections.abc import Iterable

import torch

from azr.config.schema import SamplerConfig
from azr.model.policy import Policy
from azr.sampler.draw import draw
from azr.sampler.scheduler import Drawn, Group, Row
from azr.sampler.stepwise.decoders import Decoder, PackedDecoder, PaddedDecoder

_JOIN_BELOW = 0.75  # adding rows copies the cache, so wait until at most this share is in use
# A hybrid's recurrent state, for one row, takes about the memory of this many cached tokens.
_STATE_TOKENS = 1024
_PADDED_PREFILL_TOKENS = 16_384  # a padded batch's prompts all take one pass


class StepwiseRunner:
    """Admits only rows that fit in the cache even if every reply reaches its limit."""

    fast_parts = ()

    def __init__(self, policy: Policy, config: SamplerConfig) -> None:
        self._policy, self._config = policy, config
        self.rows: list[Row] = []
        self._joining: list[Group] = []
        self._decoder = self._new_decoder()

    def overflow(self) -> list[Row]:
        return []

    def admit(self, groups: Iterable[Group]) -> int:
        (texts, longest), rows = self._decoder.extent, len(self.rows)
        reply = max((row.sample.request.max_tokens for row in self.rows), default=0)
        can_join = self._policy.packs and self._fill(texts, longest, rows, reply) <= _JOIN_BELOW
        if rows and not can_join:
            return 0
        for group in groups:
            is_alone = not rows
            texts, longest, rows = texts + 1, max(longest, len(group[0].text)), rows + len(group)
            reply = max(reply, group[0].sample.request.max_tokens)
            fits = self._policy.batches and self._fill(texts, longest, rows, reply) <= 1
            if not (is_alone or fits):
                break
            self._joining.append(group)
        return len(self._joining)

    def run(self) -> list[Drawn]:
        parts = []
        if self.rows:
            parts.append(self._decoder.extend([row.sample.tokens[-1] for row in self.rows]))
        if self._joining:
            parts.append(self._decoder.join([(g[0].text, len(g)) for g in self._joining]))
            self.rows += (row for group in self._joining for row in group)
            self._joining = []
        logits, batch = torch.cat(parts) if len(parts) > 1 else parts[0], self.rows[0].batch
        uniforms = torch.tensor([row.uniforms(1)[0] for row in self.rows], device=logits.device)
        tokens, logprobs = draw(logits, uniforms, batch.temperature, batch.top_p)
        return list(
            zip(self.rows, tokens[:, None].tolist(), logprobs[:, None].tolist(), strict=True)
        )

    def release(self, rows: Iterable[Row]) -> None:
        if not (leaving := set(rows)):
            return
        survivors = _close_gaps([n for n, row in enumerate(self.rows) if row not in leaving])
        self.rows = [self.rows[n] for n in survivors]
        if survivors:
            self._decoder.keep(survivors)
        else:
            self._decoder = self._new_decoder()

    def _new_decoder(self) -> Decoder:
        return PackedDecoder(self._policy) if self._policy.packs else PaddedDecoder(self._policy)

    def _fill(self, texts: int, longest: int, rows: int, reply: int) -> float:
        """Return the share of the tightest limit that such a batch would take."""
        limit = self._config.cache_tokens
        if self._policy.packs:
            return max((texts * longest + rows * reply) / limit, rows / self._config.max_sequences)
        cache = rows * max(longest + reply, _STATE_TOKENS)
        return max(cache / limit, texts * longest / _PADDED_PREFILL_TOKENS)


def _close_gaps(survivors: list[int]) -> list[int]:
    """Order the surviving rows so that as few as possible move: the last ones fill the gaps."""
    staying = {row for row in survivors if row < len(survivors)}
    movers = iter(survivors[len(staying) :])
    return [row if row in staying else next(movers) for row in range(len(survivors))]
