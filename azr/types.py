"""The types that every layer shares: requests, replies, episodes, environments and results."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

Tokens = tuple[int, ...]
Metrics = dict[str, float]


def derive_seed(*parts: object) -> int:
    """A seed that depends on its parts alone, so that nothing needs a random state saved."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


@dataclass(frozen=True)
class Request:
    """Several samples from one prompt."""

    prompt: Tokens
    samples: int
    max_tokens: int
    seed: int
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    stop: tuple[str, ...] = ()

    @cached_property
    def stop_bytes(self) -> int:
        return max((len(stop.encode()) for stop in self.stop), default=0)


@dataclass(frozen=True)
class Turn:
    said: str
    action: str | None  # the tag of a tool or of the answer
    seen: str  # what the tool replied


@dataclass(frozen=True)
class Reply:
    tokens: Tokens  # with the token that ended it
    logprobs: tuple[float, ...]  # under the whole distribution, at the request's temperature
    versions: tuple[int, ...]  # the policy version that sampled each token
    text: str  # up to the end of its stop string; for grading, and never encoded again
    truncated: bool  # cut off at `max_tokens`
    turns: tuple[Turn, ...] = ()  # with tools
    given: tuple[range, ...] = ()  # the places of tokens that a tool or the cold start wrote
    fault: str | None = None  # why a tool failed. Such a reply must not be scored
    temperature: float | None = None  # the request's


def with_sampled(reply: Reply, more: Reply) -> Reply:
    """The reply, followed by what the policy went on to write."""
    return replace(
        reply,
        tokens=reply.tokens + more.tokens,
        logprobs=reply.logprobs + more.logprobs,
        versions=reply.versions + more.versions,
        text=reply.text + more.text,
        truncated=more.truncated,
        temperature=more.temperature,
    )


def with_given(reply: Reply, tokens: Tokens, text: str, version: int | None = None) -> Reply:
    """The reply, followed by tokens that the policy did not write. They get no loss."""
    start = len(reply.tokens)
    version = reply.versions[-1] if version is None else version
    return replace(
        reply,
        tokens=reply.tokens + tokens,
        logprobs=reply.logprobs + (0.0,) * len(tokens),
        versions=reply.versions + (version,) * len(tokens),
        text=reply.text + text,
        given=(*reply.given, range(start, start + len(tokens))),
    )


class Sampler(Protocol):
    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        """Requests submitted in one turn of the event loop are generated together."""
        ...


@dataclass(frozen=True)
class Episode:
    prompt: Tokens
    tokens: Tokens
    loss_mask: tuple[bool, ...]
    logprobs: tuple[float, ...]
    versions: tuple[int, ...]
    reward: float
    group: str  # episodes that answer the same prompt
    baseline: str = ""  # episodes whose rewards are comparable, such as one task kind and role
    truncated: bool = False
    weight: float = 1.0  # scales the advantage, or a demonstration's loss
    solved: bool | None = None  # for the success-rate filter, which keeps those that do not say
    imitated: bool = False  # a demonstration: its tokens are learned whatever the reward
    source: str = ""  # set by the mix: its environment, and that one's share of the loss
    share: float = 1.0
    temperature: float | None = None  # at which it was sampled; None is the run's

    @classmethod
    def from_reply(
        cls,
        prompt: Tokens,
        reply: Reply,
        reward: float,
        group: str,
        baseline: str = "",
        *,
        weight: float = 1.0,
        solved: bool | None = None,
    ) -> Self:
        given = {place for span in reply.given for place in span}
        mask = tuple(place not in given for place in range(len(reply.tokens)))
        sampled = (reply.tokens, mask, reply.logprobs, reply.versions)
        episode = cls(prompt, *sampled, reward, group, baseline, reply.truncated, weight, solved)
        return replace(episode, temperature=reply.temperature)

    @classmethod
    def demonstration(cls, prompt: Tokens, tokens: Tokens, group: str, weight: float = 1.0) -> Self:
        mask, logprobs = (True,) * len(tokens), (0.0,) * len(tokens)
        return cls(prompt, tokens, mask, logprobs, (), 0.0, group, weight=weight, imitated=True)

    def scoring_temperature(self, usual: float) -> float:
        """That of the distribution in which its tokens are learned. For greedy ones it is 1."""
        if self.imitated or self.temperature == 0:
            return 1.0
        return self.temperature or usual

    @cached_property
    def trained_tokens(self) -> int:
        return sum(self.loss_mask)


@dataclass
class Rollout:
    """What an environment made of one step."""

    episodes: list[Episode]
    metrics: Metrics = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)  # episodes as text, to be read


class Environment(ABC):
    """Turns a sampler into scored episodes. A user's own is made with an `azr.Setup`."""

    async def prepare(self, sampler: Sampler) -> None:  # noqa: B027
        """Called once before the first step, and not on a resume."""

    @abstractmethod
    async def rollout(self, sampler: Sampler, step: int) -> Rollout: ...

    def state_dict(self) -> dict[str, Any]:
        """All that the environment remembers, as JSON data."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Called in place of `prepare` on a resume."""


class Progress(Protocol):
    """Where a component tells the user what it is doing."""

    def phase(self, name: str) -> None: ...

    def count(self, what: str, done: int, total: int) -> None: ...

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...


@dataclass(frozen=True)
class TrainResult:
    """`before` and `after` map each benchmark to its results, as in `EvalResult`."""

    run_dir: Path
    model_dir: Path
    steps: int
    before: dict[str, dict[str, Any]]
    after: dict[str, dict[str, Any]]
    summary: str


@dataclass(frozen=True)
class EvalResult:
    """`results` maps each benchmark to `{"pass@1", "interval", "n", ...}`, as on disk."""

    output_dir: Path
    results: dict[str, dict[str, Any]]
    summary: str
