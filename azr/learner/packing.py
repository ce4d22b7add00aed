"""Packs episodes into rows with no padding. A row holds a prompt once for all its replies."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from azr.model.segments import Tree, split_at_stems
from azr.types import Episode, Tokens


class PackedRow(Tree):
    """The input of one forward pass.

    `sources` and `targets` list every trained token, episode by episode.
    """

    def __init__(self) -> None:
        super().__init__()
        self.episodes: list[int] = []
        self.sources: list[int] = []  # the index in the row whose output predicts each target
        self.targets: list[int] = []

    def add_episode(self, index: int, episode: Episode, pieces: Sequence[Tokens]) -> None:
        places = [place for s in self.add(pieces) for place in range(s.start, s.end)]
        predictors = places[len(episode.prompt) - 1 :]
        for place, token, trained in zip(
            predictors, episode.tokens, episode.loss_mask, strict=True
        ):
            if trained:
                self.sources.append(place)
                self.targets.append(token)
        self.episodes.append(index)


def filler() -> PackedRow:
    """Return a dummy row, for a rank that has no rows left but must still take part in a pass."""
    row = PackedRow()
    row.add([(0,)])
    return row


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
                row.add_episode(index, episodes[index], pieces)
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
