"""The runner that decodes a page of tokens for every row, between two looks of the host."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from azr.config.schema import SamplerConfig
from azr.model.attention import ShapeRecorder
from azr.model.fast_parts import FastPart
from azr.model.policy import Policy
from azr.model.segments import Segment, Tree, ids_of, places_of, trees_of
from azr.model.transfer import padded, padded_size, send
from azr.model.tree_attention import BLOCK, TreeAttention, TreeMask
from azr.sampler.engine import SampleInFlight
from azr.sampler.paged.attention import PagedAttention
from azr.sampler.paged.cache import PagedCache, PrefillLayout
from azr.sampler.paged.graphs import Graphs, Replay
from azr.sampler.paged.pages import PAGE, SCRATCH_PAGE, Pages, Unfilled
from azr.sampler.paged.step import NO_TOKEN, Slots, Step
from azr.sampler.scheduler import Batch, Drawn, Group, Row
from azr.types import Request, Tokens

_PREFILL_TOKENS = {"cuda": 8192, "reference": 1024}  # in one pass. The reference is quadratic
_KEPT_STEPS = 128
_SMALLEST_CACHE = 64  # pages


class PagedRunner:
    """Sends the rows' state in one copy, decodes up to a page of tokens, and reads them in one."""

    def __init__(self, policy: Policy, config: SamplerConfig) -> None:
        self._policy, self._pages = policy, Pages(config.cache_tokens)
        shapes, token = ShapeRecorder(), torch.zeros(1, dtype=torch.long, device=policy.device)
        policy.states_of(token, token, shapes)
        self._cache = PagedCache(shapes.layers, policy.device)
        self._prefill = TreeAttention("attention in prefill", policy)
        self._prefill.start(shapes.distinct, _PREFILL_TOKENS[policy.kernels], with_gradient=False)
        self._attention, self._graphs = PagedAttention(policy, shapes.distinct), Graphs(policy)
        self._steps: dict[object, tuple[Step, Replay]] = {}
        self._unfilled: list[Unfilled] = []
        if self._graphs.part:
            self._try_a_graph(config)

    @property
    def rows(self) -> list[Row]:
        return list(self._pages.holdings)

    @property
    def fast_parts(self) -> list[FastPart | None]:
        return [self._prefill.part, self._attention.part, self._graphs.part]

    def overflow(self) -> list[Row]:
        return self._pages.overflow()

    def admit(self, groups: Iterable[Group]) -> int:
        admitted, self._unfilled = self._pages.admit(groups)
        return admitted

    def run(self) -> list[Drawn]:
        self._pages.add_a_page_to_each()
        self._grow_cache()
        self._fill_cache()
        rows = self.rows
        slots = Slots(*send(Slots.of(self._pages.holdings), self._policy.device))
        step, replay = self._step_for(slots, rows[0].batch)
        step.load(slots)
        turns = min(PAGE, max(row.tokens_left for row in rows))
        for _ in range(turns):
            replay()
        tokens, logprobs = step.drawn.cpu().numpy()[:turns, :, : len(rows)].transpose(1, 2, 0)
        counts = (tokens != NO_TOKEN).sum(1).tolist()
        drawn = zip(rows, counts, tokens.astype(int).tolist(), logprobs.tolist(), strict=True)
        return [(row, its[:count], its_logprobs[:count]) for row, count, its, its_logprobs in drawn]

    def release(self, rows: Iterable[Row]) -> None:
        self._pages.release(rows)

    def _step_for(self, slots: Slots, batch: Batch) -> tuple[Step, Replay]:
        kernel = self._attention.kernel(slots.table.shape[1])
        key = (slots.table.shape, kernel, batch.temperature, batch.top_p)
        if key not in self._steps:
            if len(self._steps) == _KEPT_STEPS:
                del self._steps[next(iter(self._steps))]
            step = Step(self._policy, self._cache, kernel, slots, batch.temperature, batch.top_p)
            self._steps[key] = step, self._graphs.fastest_form(step, slots)
        return self._steps[key]

    def _grow_cache(self) -> None:
        """Double the cache as it fills. Only a request that cannot fit takes it past its limit."""
        needed, limit = self._pages.size, self._pages.limit + 1
        if needed > self._cache.pages:
            self._steps.clear()  # their graphs know the old addresses
            doubled = max(_SMALLEST_CACHE, 1 << (needed - 1).bit_length())
            self._cache.grow(doubled if needed > limit else min(doubled, limit))

    def _fill_cache(self) -> None:
        """Compute the texts that have just joined, each shared start once."""
        cells_of: dict[Tokens, list[NDArray[np.int64]]] = defaultdict(list)
        for text, cells in self._unfilled:
            cells_of[text].append(cells)
        self._unfilled = []
        for tree, paths in trees_of(cells_of, _PREFILL_TOKENS[self._policy.kernels]):
            self._fill(
                tree, [(path, cells) for text, path in paths.items() for cells in cells_of[text]]
            )

    def _fill(self, tree: Tree, texts: Sequence[tuple[list[Segment], NDArray[np.int64]]]) -> None:
        segments = tree.padded(self._prefill.row_size(tree.size))
        stores = np.concatenate(
            [[places_of(path)[-len(cells) :], cells] for path, cells in texts], 1
        )
        size = padded_size(stores.shape[1], BLOCK)
        places, cells = torch.from_numpy(stores)
        places, cells = padded(places, size), padded(cells, size, SCRATCH_PAGE * PAGE)
        tensors = [places, cells, ids_of(segments), *TreeMask.of(segments)]
        places, cells, ids, *mask = send(tensors, self._policy.device)
        layout = self._prefill.layout(segments, TreeMask(*mask))
        self._policy.states_of(ids, mask[0], PrefillLayout(layout, self._cache, places, cells))

    def _try_a_graph(self, config: SamplerConfig) -> None:
        """Run one row at start-up, which shows whether this model's step can be captured."""
        request = Request(tuple(range(2 * PAGE + 3)), 1, 1, seed=0)
        batch = Batch(config.temperature, config.top_p, wave=None)
        (sample,) = SampleInFlight.all_of(0, request)
        self.admit([[Row(sample, batch, random.Random(0))]])
        self.run()
        self.release(self.rows)
