"""Packing episodes into rows with no padding, in which a prompt stands once for all its replies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from azr.episode import Episode, Tokens
from azr.model.attention import attend

# Short replies attend in one masked call. Its cost grows with the square of this.
_BLOCK_TOKENS = 256


@dataclass
class Segment:
    tokens: Tokens
    first_position: int
    continues: int | None  # the segment of its prompt, or None for a prompt


@dataclass
class Row:
    """One forward pass. `sources` and `targets` list every trained token, episode by episode."""

    segments: list[Segment] = field(default_factory=list)
    episodes: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)  # the place in the row that predicts it
    targets: list[int] = field(default_factory=list)
    size: int = 0
    _placed: dict[tuple[Tokens, Tokens], tuple[int, int]] = field(default_factory=dict)

    def cost(self, episode: Episode) -> int:
        """The tokens that adding an episode would add."""
        prompt, reply = episode.prompt, episode.tokens[:-1]
        return len(prompt) * ((prompt, ()) not in self._placed) + len(reply) * (
            (prompt, reply) not in self._placed
        )

    def add(self, index: int, episode: Episode) -> None:
        prompt, reply = episode.prompt, episode.tokens[:-1]  # the last token predicts nothing
        prompt_segment, prompt_start = self._place((prompt, ()), Segment(prompt, 0, None))
        _, reply_start = self._place((prompt, reply), Segment(reply, len(prompt), prompt_segment))
        places = [prompt_start + len(prompt) - 1, *range(reply_start, reply_start + len(reply))]
        for place, token, trained in zip(places, episode.tokens, episode.loss_mask, strict=True):
            if trained:
                self.sources.append(place)
                self.targets.append(token)
        self.episodes.append(index)

    def _place(self, key: tuple[Tokens, Tokens], segment: Segment) -> tuple[int, int]:
        """A segment's number and start. Equal replies to one prompt share a segment too."""
        if key not in self._placed:
            self._placed[key] = (len(self.segments), self.size)
            self.segments.append(segment)
            self.size += len(segment.tokens)
        return self._placed[key]


def pack(episodes: Sequence[Episode], max_tokens: int) -> Iterator[Row]:
    """Rows of at most `max_tokens`, except that an episode is never split."""
    by_prompt: dict[Tokens, list[int]] = {}
    for index, episode in enumerate(episodes):
        by_prompt.setdefault(episode.prompt, []).append(index)
    row = Row()
    for prompt, group in by_prompt.items():
        # A group that spills into the next row pays for its prompt twice, so start it there.
        whole = len(prompt) + sum(map(len, {episodes[index].tokens[:-1] for index in group}))
        for index in group:
            needed = whole if index == group[0] else row.cost(episodes[index])
            if row.episodes and row.size + needed > max_tokens:
                yield row
                row = Row()
            row.add(index, episodes[index])
    if row.episodes:
        yield row


class RowLayout:
    """Attention for a row: a prompt sees itself, and a reply sees its prompt and itself."""

    def __init__(self, segments: Sequence[Segment], device: torch.device) -> None:
        blocks = _blocks(segments)
        self._sizes = [sum(len(segment.tokens) for segment in block) for block in blocks]
        self._masks = [
            None if block[0].continues is None else _reply_mask(block).to(device)
            for block in blocks
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        outputs = []
        parts = (x.split(self._sizes) for x in (query, key, value))
        for mask, its_query, its_key, its_value in zip(self._masks, *parts, strict=True):
            if mask is None:
                prompt_key, prompt_value = its_key, its_value
            else:
                its_key, its_value = (
                    torch.cat([prompt_key, its_key]),
                    torch.cat([prompt_value, its_value]),
                )
            outputs.append(attend(its_query, its_key, its_value, scale, mask))
        return torch.cat(outputs)


def _blocks(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Each prompt alone, followed by its replies in bundles."""
    blocks: list[list[Segment]] = []
    for segment in segments:
        joins = segment.continues is not None and blocks[-1][0].continues == segment.continues
        if joins and sum(len(s.tokens) for s in (*blocks[-1], segment)) <= _BLOCK_TOKENS:
            blocks[-1].append(segment)
        else:
            blocks.append([segment])
    return blocks


def _reply_mask(replies: list[Segment]) -> Tensor:
    own = torch.block_diag(
        *(torch.ones(len(r.tokens), len(r.tokens), dtype=torch.bool).tril() for r in replies)
    )
    return torch.cat([own.new_ones(len(own), replies[0].first_position), own], 1)
