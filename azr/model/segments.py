"""A row of tokens as a prefix tree of segments, in which a shared prefix appears only once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from operator import itemgetter

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from azr.model.attention import LayerSpec, attend
from azr.types import Tokens

# Short segments attend together in one masked call. Its cost grows with the square of this.
_BLOCK_TOKENS = 192
_FULL_ENOUGH = 64  # tokens, at which a block ends with its tree, so that the next need not see it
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

    def padded(self, size: int) -> list[Segment]:
        """Return the segments, and then one that nothing else sees, which fills the row up."""
        padding = Segment((0,) * (size - self.size), 0, None, self.size)
        return [*self.segments, padding] if padding.tokens else self.segments


def ids_of(segments: Sequence[Segment]) -> Tensor:
    return torch.from_numpy(np.fromiter(chain.from_iterable(s.tokens for s in segments), np.int64))


def places_of(path: Sequence[Segment]) -> NDArray[np.int64]:
    """Return the index in the row of each token of a text."""
    return np.concatenate([np.arange(segment.start, segment.end) for segment in path])


def trees_of(
    texts: Iterable[Tokens], size: int
) -> Iterator[tuple[Tree, dict[Tokens, list[Segment]]]]:
    """Place the texts in rows of about `size` tokens. Yield each row with its texts' segments."""
    tree, paths = Tree(), dict[Tokens, list[Segment]]()
    for text, pieces in split_at_stems(texts).items():
        if paths and tree.size + tree.cost(pieces) > size:
            yield tree, paths
            tree, paths = Tree(), {}
        paths[text] = tree.add(pieces)
    if paths:
        yield tree, paths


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


class BlockwiseLayout:
    """Attention in which a token sees its segment's ancestors, and its own segment up to itself.

    The row is cut into blocks of adjacent segments. Each block attends, in one call, to itself and
    to the earlier blocks that hold its ancestors. This is the plain way, and the fastest on a CPU.
    """

    def __init__(self, segments: Sequence[Segment], device: torch.device) -> None:
        self._segments, self._device = segments, device
        self._lineages: list[set[int]] = []  # each segment with its ancestors
        for number, segment in enumerate(segments):
            above = set() if segment.parent is None else self._lineages[segment.parent]
            self._lineages.append(above | {number})
        self._blocks = _blocks(segments, self._lineages)
        self._sizes = [segments[block[-1]].end - segments[block[0]].start for block in self._blocks]
        block_of = {number: place for place, block in enumerate(self._blocks) for number in block}
        self._visible = [
            sorted({block_of[seen] for number in block for seen in self._lineages[number]})
            for block in self._blocks
        ]
        self._masks: dict[int | None, list[Tensor | None]] = {}  # by sliding window

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer.window not in self._masks:
            self._masks[layer.window] = [self._mask(v, layer.window) for v in self._visible]
        queries, keys, values = (x.split(self._sizes) for x in (query, key, value))
        outputs = []
        for its_query, visible, mask in zip(
            queries, self._visible, self._masks[layer.window], strict=True
        ):
            its_key, its_value = (
                torch.cat([x[n] for n in visible]) if len(visible) > 1 else x[visible[0]]
                for x in (keys, values)
            )
            outputs.append(attend(layer, its_query, its_key, its_value, mask))
        return torch.cat(outputs)

    def _mask(self, visible: Sequence[int], window: int | None) -> Tensor | None:
        """Return which tokens of these blocks each token of the last one sees.

        None stands for plain causal attention, which has faster kernels.
        """
        own = self._blocks[visible[-1]]
        numbers = [number for place in visible for number in self._blocks[place]]
        segments = [self._segments[number] for number in numbers]
        sizes = torch.tensor([len(segment.tokens) for segment in segments])
        is_one_text = self._lineages[own[-1]] == set(numbers)
        if is_one_text and (window is None or sizes.sum() <= window):
            return None
        descends = torch.tensor([[other in self._lineages[n] for other in numbers] for n in own])
        mask = descends.repeat_interleave(sizes[-len(own) :], 0).repeat_interleave(sizes, 1)
        positions = torch.cat([s.first_position + torch.arange(len(s.tokens)) for s in segments])
        distances = positions[-len(mask) :, None] - positions
        return (mask & (distances >= 0) & (distances < (window or torch.inf))).to(self._device)


def _blocks(segments: Sequence[Segment], lineages: Sequence[set[int]]) -> list[list[int]]:
    """Group adjacent short segments. A long one and its ancestors stay alone, and need no mask."""
    long = [n for n, segment in enumerate(segments) if len(segment.tokens) > _BLOCK_TOKENS]
    alone = {ancestor for number in long for ancestor in lineages[number]}
    blocks: list[list[int]] = []
    for number, segment in enumerate(segments):
        first = blocks[-1][0] if blocks else None
        if (
            first is not None
            and not alone & {first, number}
            and (segment.parent is not None or segment.start - segments[first].start < _FULL_ENOUGH)
            and segment.end - segments[first].start <= _BLOCK_TOKENS
        ):
            blocks[-1].append(number)
        else:
            blocks.append([number])
    return blocks
