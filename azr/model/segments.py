"""A row of tokens as a prefix tree of segments, in which a shared prefix appears only once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter

import torch
from torch import Tensor

from azr.model.attention import LayerSpec, attend
from azr.types import Tokens

# Short siblings attend in one masked call. Its cost grows with the square of this.
_BLOCK_TOKENS = 256
_MIN_PREFIX_TOKENS = 12  # sharing a shorter prefix saves less than its attention call costs


@dataclass(frozen=True)
class Segment:
    """A run of tokens: one node of the prefix tree."""

    tokens: Tokens
    first_position: int
    parent: int | None  # the segment that it continues
    start: int  # its first index in the row

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class Tree:
    """A prefix tree of segments, laid out one after another in a single row."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.size = 0
        self._index_of: dict[tuple[int | None, Tokens], int] = {}

    def cost(self, pieces: Sequence[Tokens]) -> int:
        """Return how many tokens `add` would add to the row."""
        parent = None
        for done, piece in enumerate(pieces):
            if not piece:
                continue
            parent = self._index_of.get((parent, piece))
            if parent is None:
                return sum(map(len, pieces[done:]))
        return 0

    def add(self, pieces: Sequence[Tokens]) -> list[Segment]:
        """Place one text, and return its segments. Pieces that are already there are shared."""
        parent, position, path = None, 0, []
        for piece in filter(None, pieces):
            if (parent, piece) not in self._index_of:
                self._index_of[parent, piece] = len(self.segments)
                self.segments.append(Segment(piece, position, parent, self.size))
                self.size += len(piece)
            parent = self._index_of[parent, piece]
            position += len(piece)
            path.append(self.segments[parent])
        return path

    @property
    def tokens(self) -> list[int]:
        return [token for segment in self.segments for token in segment.tokens]

    @property
    def positions(self) -> list[int]:
        return [s.first_position + i for s in self.segments for i in range(len(s.tokens))]


def split_at_stems(prompts: Iterable[Tokens]) -> dict[Tokens, list[Tokens]]:
    """Cut each prompt where a prefix that it shares with others, such as an instruction, ends.

    Prompts with a common prefix are adjacent in the result.
    """
    ordered = sorted(set(prompts))
    cuts = {prompt: [0] for prompt in ordered}
    families = [ordered]
    while families:
        family = families.pop()
        if len(family) < 2:
            continue
        # They are sorted, so what the first and the last share, all do.
        pairs = enumerate(zip(family[0], family[-1], strict=False))
        shared = next((n for n, (one, other) in pairs if one != other), len(family[0]))
        if shared - cuts[family[0]][-1] >= _MIN_PREFIX_TOKENS:
            for prompt in family:
                cuts[prompt].append(shared)
        next_token = itemgetter(slice(shared, shared + 1))
        for _, part in groupby(family, next_token):
            families.append(list(part))
    return {p: [p[start:end] for start, end in pairwise([*cuts[p], len(p)])] for p in ordered}


class TreeLayout:
    """Attention in which a token sees its segment's ancestors, and its own segment up to itself."""

    def __init__(self, segments: Sequence[Segment], device: torch.device) -> None:
        blocks = _blocks(segments)
        self._sizes = [sum(len(segments[n].tokens) for n in block) for block in blocks]
        block_of = {block[0]: place for place, block in enumerate(blocks)}
        # Each block's ancestors, which are blocks of their own.
        self._contexts: list[list[int]] = []
        for block in blocks:
            first = segments[block[0]]
            parent = None if first.parent is None else block_of[first.parent]
            self._contexts.append([] if parent is None else [*self._contexts[parent], parent])
        self._blocks = [[segments[n] for n in block] for block in blocks]
        self._device = device
        self._masks: dict[int | None, list[Tensor | None]] = {}  # by sliding window

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if query.is_cpu and query.dtype != torch.float32:  # on short blocks bfloat16 is far slower
            with torch.autocast("cpu", enabled=False):
                wide = self.attend(layer, query.float(), key.float(), value.float())
            return wide.to(query.dtype)
        queries, keys, values = (x.split(self._sizes) for x in (query, key, value))
        if layer.window not in self._masks:
            self._masks[layer.window] = [_mask(b, layer.window, self._device) for b in self._blocks]
        masks, outputs = self._masks[layer.window], []
        for place, (context, mask) in enumerate(zip(self._contexts, masks, strict=True)):
            its_key, its_value = (
                torch.cat([x[n] for n in (*context, place)]) if context else x[place]
                for x in (keys, values)
            )
            outputs.append(attend(layer, queries[place], its_key, its_value, mask))
        return torch.cat(outputs)


def _blocks(segments: Sequence[Segment]) -> list[list[int]]:
    """Group adjacent leaves with the same parent into blocks.

    Any other segment is a block alone.
    """
    parents = {segment.parent for segment in segments}
    blocks: list[list[int]] = []
    for number, segment in enumerate(segments):
        first = blocks[-1][0] if blocks else None
        if (
            first is not None
            and not parents & {first, number}
            and segments[first].parent == segment.parent
            and segment.end - segments[first].start <= _BLOCK_TOKENS
        ):
            blocks[-1].append(number)
        else:
            blocks.append([number])
    return blocks


def _mask(block: Sequence[Segment], window: int | None, device: torch.device) -> Tensor | None:
    """Return which of its ancestors' tokens and its own each token of a block sees.

    None stands for plain causal attention, which has faster kernels.
    """
    context, sizes = block[0].first_position, [len(segment.tokens) for segment in block]
    is_windowed = window is not None and context + max(sizes) > window
    if len(block) == 1 and not is_windowed:
        return None
    own = torch.block_diag(*(torch.ones(n, n, dtype=torch.bool).tril() for n in sizes))
    mask = torch.cat([own.new_ones(len(own), context), own], 1)
    if window is not None and is_windowed:
        of_queries = torch.cat([context + torch.arange(size) for size in sizes])
        of_keys = torch.cat([torch.arange(context), of_queries])
        mask &= of_queries[:, None] - of_keys < window
    return mask.to(device)
