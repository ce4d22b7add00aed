"""The interface of an engine, which generates tokens, and the rules that all engines share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from azr.model.vocabulary import Vocabulary
from azr.sampler.stops import stops_of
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

    def fast_parts(self) -> dict[str, str]:
        """Return the kernel of azr's own choice that does each job, or why it fell back."""
        ...

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        """Queue requests, each with an id."""
        ...

    def step(self) -> Finished:
        """Decode one or more tokens, and return the requests whose last sample has ended."""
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
    has_ended: bool = False  # by an end token or a stop string

    @classmethod
    def all_of(cls, request_id: int, request: Request) -> list["SampleInFlight"]:
        replies: list[Reply | None] = [None] * request.samples
        return [cls(request_id, request, replies, number) for number in range(request.samples)]

    def extend(
        self, tokens: Sequence[int], logprobs: Sequence[float], version: int, vocabulary: Vocabulary
    ) -> bool:
        """Append the tokens, up to one that ends the sample. Return whether it is complete."""
        start = len(self.tokens)
        self.tokens += tokens
        end = stops_of(vocabulary, self.request.stop).first_end(self.tokens, start)
        if end is not None:
            del self.tokens[end:]
            self.has_ended = True
        self.logprobs += logprobs[: len(self.tokens) - start]
        self.versions += [version] * (len(self.tokens) - start)
        return self.has_ended or len(self.tokens) == self.request.max_tokens

    def finish(self, vocabulary: Vocabulary) -> Finished:
        """Store the sample's reply. If it was the request's last sample, return all the replies."""
        text = vocabulary.decode(self.tokens)
        stops = (text.index(stop) + len(stop) for stop in self.request.stop if stop in text)
        self.replies[self.number] = Reply(
            tuple(self.tokens),
            tuple(self.logprobs),
            tuple(self.versions),
            text[: min(stops, default=len(text))],
            truncated=not self.has_ended,
            temperature=self.request.temperature,
        )
        replies = [reply for reply in self.replies if reply]
        return [(self.request_id, replies)] if len(replies) == len(self.replies) else []
