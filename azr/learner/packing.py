"""Groups episodes into forward passes: packed rows that share prompts, or else padded batches."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from azr.model.segments import Segment, Tree, places_of, split_at_stems
from azr.types import Episode, Tokens


class PackedRow(Tree):
    """The input of one forward pass, as one row with no padding between its episodes."""

    def __init__(self) -> None:
        super().__init__()
        self.episodes: list[int] = []
        self._paths: list[list[Segment]] = []

    def add_episode(self, index: int, pieces: Sequence[Tokens]) -> None:
        self.episodes.append(index)
        self._paths.append(self.add(pieces))

    @property
    def places(self) -> list[NDArray[np.int64]]:
        """For each episode, the index of each of its input tokens."""
        return [places_of(path) for path in self._paths]


class PaddedBatch:
    """The input of one forward pass, with a row for each episode.

    The padding comes last, where a causal model cannot see it, whatever its layers are.
    """

    def __init__(self) -> None:
        self.episodes: list[int] = []
        self.size, self.width = 0, 1
        self._texts: list[Tokens] = []

    def add_episode(self, index: int, text: Tokens) -> None:
        self.episodes.append(index)
        self._texts.append(text)
        self.size, self.width = self.size + len(text), max(self.width, len(text))

    @property
    def ids(self) -> Tensor:
        return torch.tensor([[*x, *[0] * (self.width - len(x))] for x in self._texts or [()]])

    @property
    def places(self) -> list[NDArray[np.int64]]:
        return [n * self.width + np.arange(len(text)) for n, text in enumerate(self._texts)]


Pass = PackedRow | PaddedBatch


def predictions(work: Pass, episodes: Sequence[Episode]) -> tuple[Tensor, Tensor]:
    """Return each trained token of a pass, after the index whose output predicts it."""
    columns = [np.empty((2, 0), np.int64)]
    for index, places in zip(work.episodes, work.places, strict=True):
        episode = episodes[index]
        pairs = np.stack([places[len(episode.prompt) - 1 :], episode.tokens])
        columns.append(pairs[:, np.array(episode.loss_mask, bool)])
    sources, targets = torch.from_numpy(np.concatenate(columns, 1))
    return sources, targets


def filler(packs: bool) -> Pass:
    """Return a dummy, for a rank that has no episodes left but must still take part in a pass."""
    if not packs:
        return PaddedBatch()
    row = PackedRow()
    row.add([(0,)])
    return row


def batch_by_length(episodes: Sequence[Episode], max_tokens: int) -> list[PaddedBatch]:
    """Batch episodes of similar length, within `max_tokens` with the padding. A longer is alone."""
    texts = [episode.prompt + episode.tokens[:-1] for episode in episodes]
    batches: list[PaddedBatch] = []
    for index in sorted(range(len(texts)), key=lambda n: -len(texts[n])):
        if not batches or (len(batches[-1].episodes) + 1) * batches[-1].width > max_tokens:
            batches.append(PaddedBatch())
        batches[-1].add_episode(index, texts[index])
    return batches


def pack(episodes: Sequence[Episode], max_tokens: int, dp_size: int = 1) -> list[PackedRow]:
    """Pack episodes into rows of at most `max_tokens`. A longer episode gets a row to itself.

    For several ranks, the rows are made as even as they can be without more passes.
    """
    inputs = _split_inputs(episodes)
    prompts = split_at_stems(prompt for prompt, _ in inputs)
    groups: dict[Tokens, list[tuple[int, Tokens]]] = {prompt: [] for prompt in prompts}
    for index, (prompt, reply) in enumerate(inputs):
        groups[prompt].append((index, reply))

    def fill(size: int) -> Iterator[PackedRow]:
        row = PackedRow()
        for prompt, group in groups.items():
            # A group that spills into the next row pays for its prompt twice, so start it there.
            replies = {reply for _, reply in group}
            whole = row.cost(prompts[prompt]) + sum(map(len, replies))
            for index, reply in group:
                pieces = (*prompts[prompt], reply)
                needed = whole if index == group[0][0] else row.cost(pieces)
                if row.episodes and row.size + needed > size:
                    yield row
                    row = PackedRow()
                row.add_episode(index, pieces)
        if row.episodes:
            yield row

    rows = list(fill(max_tokens))
    # Bisect for the smallest row size that needs no more passes on any rank.
    max_rows = math.ceil(len(rows) / dp_size) * dp_size
    low, high = 0, max_tokens
    while dp_size > 1 and high - low > max(1, high // 20):
        middle = (low + high) // 2
        smaller_rows = list(fill(middle))
        if len(smaller_rows) <= max_rows:
            rows, high = smaller_rows, middle
        else:
            low = middle
    return rows


def _split_inputs(episodes: Sequence[Episode]) -> list[tuple[Tokens, Tokens]]:
    """Split each episode's input into a prompt, which can be shared, and the rest.

    An episode whose whole text starts another's prompt is all prompt, and so costs no tokens.
    """
    prompts = sorted({episode.prompt for episode in episodes})
    inputs = []
    for episode in episodes:
        reply = episode.tokens[:-1]  # the last token predicts nothing
        text = episode.prompt + reply
        place = bisect_left(prompts, text)
        starts_a_prompt = place < len(prompts) and prompts[place][: len(text)] == text
        inputs.append((text, ()) if starts_a_prompt else (episode.prompt, reply))
    return inputs
