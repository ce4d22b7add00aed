"""Attention over a whole tree of segments in one call, which keeps its prompts shared."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.utils.checkpoint import checkpoint

from azr.model.attention import AttentionLayout, LayerShape, LayerSpec, attend, soft_cap
from azr.model.fast_parts import FastPart, compiled, noise, require_close, spread
from azr.model.policy import Policy
from azr.model.segments import BlockwiseLayout, Segment, Tree
from azr.model.transfer import padded, padded_size, round_up

BLOCK = 128  # tokens. flex_attention skips the squares of this size in which nothing is seen
_MASK_TOKENS = 1 << 17  # the compiler is least reliable where a mask's tensors change in size
_LARGEST_USUAL_HEAD = 256
# With larger heads, torch's own tiles do not fit in shared memory.
_SMALL_TILES = {"num_stages": 1} | dict.fromkeys(
    ("BLOCK_M", "BLOCK_N", "BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"), 16
)
_TRIED_QUERIES = 128


class TreeMask(NamedTuple):
    """Which tokens of a row see which, as three numbers for each token.

    Tokens are ranked depth first, so those that continue a token have the ranks up to its `end`.
    """

    positions: Tensor
    ranks: Tensor
    ends: Tensor

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> Self:
        sizes = [len(segment.tokens) for segment in segments]
        spans = list(sizes)  # with all descendants
        for number, segment in reversed(list(enumerate(segments))):
            if segment.parent is not None:
                spans[segment.parent] += spans[number]
        firsts: list[int] = []
        next_free: dict[int | None, int] = {None: 0}  # the rank of each segment's next child
        for number, segment in enumerate(segments):
            firsts.append(next_free[segment.parent])
            next_free[segment.parent] += spans[number]
            next_free[number] = firsts[number] + sizes[number]
        within = np.arange(sum(sizes)) - np.repeat([s.start for s in segments], sizes)
        positions = np.repeat([s.first_position for s in segments], sizes) + within
        ranks, ends = np.repeat(firsts, sizes) + within, np.repeat(np.add(firsts, spans), sizes)
        return cls(*(torch.from_numpy(x).int() for x in (positions, ranks, ends)))

    def oldest_seen(self, window: int | None) -> Tensor:
        """Return the first position that each token sees."""
        return self.positions - window + 1 if window else torch.zeros_like(self.positions)

    def sees(self, window: int | None) -> Callable[[Tensor, Tensor], Tensor]:
        """Return the function that says whether the query at one place sees the key at another."""
        (positions, ranks, ends), oldest = self, self.oldest_seen(window)

        def sees(query: Tensor, key: Tensor) -> Tensor:
            descends = (ranks[key] <= ranks[query]) & (ranks[query] < ends[key])
            return descends & (positions[key] >= oldest[query])

        return sees

    def dense(self, window: int | None, queries: Tensor | None = None) -> Tensor:
        keys = torch.arange(len(self.ranks), device=self.ranks.device)
        return self.sees(window)((keys if queries is None else queries)[:, None], keys)

    def blocks(self, window: int | None) -> tuple[Tensor, Tensor]:
        """Return which squares of the mask may have anything to see, and which are all seen."""
        ranks, ends, positions, oldest = (
            x.view(-1, BLOCK).aminmax(dim=1)
            for x in (self.ranks, self.ends, self.positions, self.oldest_seen(window))
        )
        some = (ranks.min <= ranks.max[:, None]) & (ranks.min[:, None] < ends.max)
        every = (ranks.max <= ranks.min[:, None]) & (ranks.max[:, None] < ends.min)
        some &= positions.max >= oldest.min[:, None]
        every &= positions.min >= oldest.max[:, None]
        return some, every


class MaskedLayout:
    """The reference kernel: ordinary attention in float32, under the whole row's mask."""

    def __init__(self, mask: TreeMask) -> None:
        self._dense = cache(mask.dense)

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        arguments = (layer, query.float(), key.float(), value.float(), self._dense(layer.window))
        with torch.autocast(query.device.type, enabled=False):
            if query.is_cpu:
                return attend(*arguments).to(query.dtype)
            # MPS would keep every layer's scores for the backward pass.
            output = checkpoint(attend, *arguments, use_reentrant=False, preserve_rng_state=False)
        return output.to(query.dtype)


class FlexLayout:
    """CUDA's kernel: `flex_attention`, which computes only the blocks that see something."""

    def __init__(self, mask: TreeMask) -> None:
        self._block_mask = cache(partial(_block_mask, mask))

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        cap = layer.softcap

        def capped(score: Tensor, batch: Tensor, head: Tensor, row: Tensor, column: Tensor) -> Any:
            return soft_cap(score, cap)

        output = _compiled_flex()(
            *map(_as_tried, (query, key, value)),
            score_mod=capped if cap else None,
            block_mask=self._block_mask(layer.window),
            scale=layer.scale,
            enable_gqa=True,
            kernel_options=_SMALL_TILES if query.shape[2] > _LARGEST_USUAL_HEAD else None,
        )
        return output[0].transpose(0, 1)


def _as_tried(tensor: Tensor) -> Tensor:
    """Give a tensor the strides and the need of a gradient for which the kernel was tried."""
    if torch.is_grad_enabled() and not tensor.requires_grad:
        tensor = tensor.detach().requires_grad_()
    return tensor.contiguous()[None].transpose(1, 2)


@cache
def _compiled_flex() -> Callable[..., Any]:
    return compiled(flex_attention)


def _block_mask(mask: TreeMask, window: int | None) -> BlockMask:
    def listed(blocks: Tensor) -> tuple[Tensor, Tensor]:
        blocks = blocks[None, None].int()
        return blocks.sum(-1).int(), blocks.argsort(dim=-1, descending=True, stable=True).int()

    some, every = mask.blocks(window)
    size = round_up(len(mask.ranks), _MASK_TOKENS)
    sees = TreeMask(*(padded(x, size) for x in mask)).sees(window)
    return BlockMask.from_kv_blocks(
        *listed(some & ~every),
        *listed(every),
        BLOCK_SIZE=BLOCK,
        mask_mod=lambda batch, head, query, key: sees(query, key),
    )


_KERNELS: dict[str, tuple[str, Callable[[TreeMask], AttentionLayout]]] = {
    "cuda": ("flex_attention", FlexLayout),
    "reference": ("the reference kernel", MaskedLayout),
}


class TreeAttention:
    """Lays out a model's rows: for one call a layer at each length that has passed its trial."""

    def __init__(self, job: str, policy: Policy, ranks: int = 1) -> None:
        """`ranks` is the number among which each row is split."""
        self._device, self._ranks = policy.device, ranks
        self._layers: Collection[LayerShape] = ()
        self.part = None
        if policy.packs and policy.kernels in _KERNELS:
            name, self._kernel = _KERNELS[policy.kernels]
            self.part = FastPart(job, name)

    def start(self, layers: Collection[LayerShape], longest: int, with_gradient: bool) -> None:
        """Try the kernel on these layers, on a short row, a middling one and the usual longest."""
        self._layers, self._with_gradient = layers, with_gradient
        for tokens in (1, longest // 3, longest):
            self._is_proven(self.row_size(tokens))

    def row_size(self, tokens: int) -> int:
        """Return the size to which a row must be padded."""
        if self.part and self.part.is_in_use:
            return padded_size(tokens, BLOCK * self._ranks)
        return round_up(tokens, self._ranks)

    def layout(self, segments: Sequence[Segment], mask: TreeMask) -> AttentionLayout:
        if self._is_proven(segments[-1].end):
            return self._kernel(mask)
        return BlockwiseLayout(segments, self._device)

    def _is_proven(self, tokens: int) -> bool:
        trial = partial(self._try, tokens)
        return self.part is not None and self.part.is_proven(f"{tokens} tokens", trial)

    def _try(self, tokens: int) -> None:
        """Compare some tokens' outputs, and the gradients of those, with plain attention."""
        mask = TreeMask(*(x.to(self._device) for x in TreeMask.of(_trial_tree(tokens).segments)))
        layout, tried = self._kernel(mask), spread(tokens, _TRIED_QUERIES, self._device)
        for layer in self._layers:
            spec, random = layer.spec, noise(self._device, layer.dtype)
            inputs = layer.trial_inputs(random, tokens, tokens)
            query, key, value = wide = [x.float().clone().requires_grad_() for x in inputs]
            with torch.enable_grad(), torch.autocast(self._device.type, enabled=False):
                plain = attend(spec, query[tried], key, value, mask.dense(spec.window, tried))
                with torch.no_grad():
                    fast = layout.attend(spec, *inputs)[tried]
                require_close([fast], [plain], layer.dtype)
                if self._with_gradient:
                    fast = layout.attend(spec, *(x.requires_grad_() for x in inputs))[tried]
                    upstream = random(*plain.shape)
                    require_close(
                        [fast, *torch.autograd.grad(fast, inputs, upstream)],
                        [plain, *torch.autograd.grad(plain, wide, upstream.float())],
                        layer.dtype,
                    )


def _trial_tree(tokens: int) -> Tree:
    """Return a row with a shared stem, two prompts, uneven replies and an unrelated text."""
    tree, part = Tree(), tokens // 32
    stem, prompt = (1,) * (7 * part + 1), (2,) * (9 * part)
    tree.add([(3,) * part])
    tree.add([stem, (4,) * part, (5,) * 3])
    for length in (1, part, 2 * part + 1):
        tree.add([stem, prompt, (6,) * length])
    tree.add([stem, prompt, (7,) * (tokens - tree.size)])
    return tree
