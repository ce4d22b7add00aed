"""The interface of an engine, which generates tokens, and the rules that all engines share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from azr.model.vocabulary import Vocabulary
from azr.types import Reply, Request

Finished = list[tuple[int, list[Reply]]]  # requests that have ended, by id
# A part of the weights, or where to read it. `azr.cluster.weight_sync` makes these.
WeightBucket = dict[str, Any]


class Engine(Protocol):
    """One copy of the model that samples. Only its own thread calls it."""

    @property
    def busy(self) -> bool:
        """Whether `step` has work to do. It is false during a weight update."""
        ...

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        """Queue requests, each with an id."""
        ...

    def step(self) -> Finished:
        """Run one decoding step, and return the requests whose last sample has ended."""
        ...

    def sleep(self) -> None:
        """Give up the device's memory, if it can, until the next update has ended."""
        ...

    def begin_update(self) -> None:
        """Get ready for new weights. Samples that are under way go on afterwards."""
        ...

    def receive(self, bucket: WeightBucket) -> None: ...

    def end_update(self, version: int) -> None: ...

    def close(self) -> None: ...


@dataclass
class SampleInFlight:
    """One of a request's samples, while it is being generated."""

    request_id: int
    request: Request
    replies: list[Reply | None]  # shared by all samples of the request
    number: int
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)

    @classmethod
    def all_of(cls, request_id: int, request: Request) -> list["SampleInFlight"]:
        replies: list[Reply | None] = [None] * request.samples
        return [cls(request_id, request, replies, number) for number in range(request.samples)]

    @property
    def is_finished(self) -> bool:
        return self.replies[self.number] is not None

    def append(self, token: int, logprob: float, version: int) -> None:
        self.tokens.append(token)
        self.logprobs.append(logprob)
        self.versions.append(version)

    def has_ended(self, vocabulary: Vocabulary) -> bool:
        """Whether the sample ends in an end token or a stop string."""
        if self.tokens[-1] in vocabulary.end_tokens:
            return True
        if not self.request.stop:
            return False
        # A token holds at least a byte, so this many cover any stop string that has just ended.
        tail = vocabulary.decode(self.tokens[-self.request.stop_bytes - 1 :])
        return any(stop in tail for stop in self.request.stop)

    def finish(self, vocabulary: Vocabulary) -> Finished:
        """Store the sample's reply. If it was the request's last sample, return all the replies."""
        text = vocabulary.decode(self.tokens)
        stops = (text.index(stop) + len(stop) for stop in self.request.stop if stop in text)
        self.replies[self.number] = Reply(
            tuple(self.tokens),
            tuple(self.logprobs),
            tuple(self.versions),
            text[: min(stops, default=len(text))],
            truncated=not self.has_ended(vocabulary),
            temperature=self.request.temperature,
        )
        replies = [reply for reply in self.replies if reply]
        return [(self.request_id, replies)] if len(replies) == len(self.replies) else []
