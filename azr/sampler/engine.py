"""What generates tokens, as its host drives it, and the rules that all engines share."""

from collections.abc import Sequence
from typing import Any, Protocol

from azr.episode import Reply, Request
from azr.model.vocabulary import Vocabulary

Finished = list[tuple[int, list[Reply]]]
# Some of the weights, or how to get them. `cluster/transfer.py` makes these.
Parcel = dict[str, Any]


class Engine(Protocol):
    """Only its host's thread calls it. Generation that is under way survives an update."""

    @property
    def busy(self) -> bool: ...

    def add(self, wave: Sequence[tuple[int, Request]]) -> None: ...

    def step(self) -> Finished:
        """Advance a little, and return the requests whose last sample has ended."""
        ...

    def rest(self) -> None:
        """Give up the device's memory, if it can, until the next update has ended."""
        ...

    def begin_update(self) -> None: ...

    def receive(self, parcel: Parcel) -> None: ...

    def end_update(self, version: int) -> None: ...

    def close(self) -> None: ...


def has_ended(tokens: Sequence[int], request: Request, vocabulary: Vocabulary) -> bool:
    if tokens[-1] in vocabulary.end_tokens:
        return True
    if not request.stop:
        return False
    # A token holds at least a byte, so this many cover any stop string that has just ended.
    tail = vocabulary.decode(tokens[-request.stop_bytes - 1 :])
    return any(stop in tail for stop in request.stop)


def make_reply(
    tokens: Sequence[int],
    logprobs: Sequence[float],
    versions: Sequence[int],
    request: Request,
    vocabulary: Vocabulary,
) -> Reply:
    text = vocabulary.decode(tokens)
    end = min((text.index(s) + len(s) for s in request.stop if s in text), default=len(text))
    truncated = not has_ended(tokens, request, vocabulary)
    sampled = (tuple(tokens), tuple(logprobs), tuple(versions))
    return Reply(*sampled, text[:end], truncated, temperature=request.temperature)
