"""The types that every layer shares: requests, replies, episodes, environments and results."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

if TYPE_CHECKING:
    from torch import Tensor

Tokens = tuple[int, ...]
Metrics = dict[str, float]


def derive_seed(*parts: object) -> int:
    """Hash the parts into a seed, so that no random state has to be saved."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


@dataclass(frozen=True)
class Request:
    """A request for `samples` replies to one prompt, for `sampler.submit`.

    Make one with `Setup.request`, which applies the run's prompt style and temperature. `prompt` is
    token ids. A reply ends at an end token, at one of the `stop` strings, or after `max_tokens`. A
    `temperature` of 0 is greedy.
    """

    prompt: Tokens
    samples: int
    max_tokens: int
    seed: int
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class Turn:
    """One turn of a reply that uses tools: what the model wrote, and what came back."""

    said: str
    action: str | None  # the tag of a tool or of the answer
    seen: str  # what the tool replied


@dataclass(frozen=True)
class Reply:
    """One sampled reply. `await sampler.submit(request)` returns a list of them.

    Grade its `text`, and pass the reply with its reward to `Episode.from_reply`. `tokens`,
    `logprobs` and `versions` have one entry for each token. `truncated` says that it was cut off at
    `max_tokens`. If `fault` is set, a tool failed and the reply must not be scored.
    """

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
    """Return the reply, extended by what the policy went on to write."""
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
    """Return the reply, extended by tokens that the policy did not write. They get no loss."""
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
    """Generates replies from the current policy."""

    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        """Generate replies. Requests submitted in one turn of the event loop are batched."""
        ...


@dataclass(frozen=True)
class Episode:
    """A prompt, a reply and its reward: the unit that the learner trains on.

    Make one with `Episode.from_reply`, or with `Episode.demonstration` for tokens to be imitated.
    Episodes of one `group` answer the same prompt, and GRPO compares them with each other.
    `baseline` is a name, not a number: advantages are estimated apart for each such name.
    Only the tokens whose `loss_mask` is true are trained on.
    """

    prompt: Tokens
    tokens: Tokens
    loss_mask: tuple[bool, ...]
    logprobs: tuple[float, ...]
    versions: tuple[int, ...]
    reward: float
    group: str
    baseline: str = ""  # episodes whose rewards are comparable, such as one task kind and role
    truncated: bool = False
    weight: float = 1.0  # scales the advantage, or a demonstration's loss
    solved: bool | None = None  # for the success-rate filter; None is always kept
    imitated: bool = False  # a demonstration: its tokens are learned whatever the reward
    source: str = ""  # set by the mix: its environment, and that one's share of the loss
    share: float = 1.0
    temperature: float | None = None  # at which it was sampled; None is the run's
    bundle: str = ""  # groups whose prompts start alike share one, and are trained on together
    role: str = ""  # in self-play. `propose` goes to the proposer, if that is trained apart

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
        """Make an episode from a sampled reply. Tokens that the policy did not write are masked.

        `prompt` is the request's. Give the replies to one prompt the same `group`. `weight` scales
        the advantage, and `solved` feeds the success-rate filter.
        """
        given = {place for span in reply.given for place in span}
        mask = tuple(place not in given for place in range(len(reply.tokens)))
        sampled = (reply.tokens, mask, reply.logprobs, reply.versions)
        episode = cls(prompt, *sampled, reward, group, baseline, reply.truncated, weight, solved)
        return replace(episode, temperature=reply.temperature)

    @classmethod
    def demonstration(cls, prompt: Tokens, tokens: Tokens, group: str, weight: float = 1.0) -> Self:
        """Make an episode whose tokens are imitated, with their loss scaled by `weight`."""
        mask, logprobs = (True,) * len(tokens), (0.0,) * len(tokens)
        return cls(prompt, tokens, mask, logprobs, (), 0.0, group, weight=weight, imitated=True)

    def scoring_temperature(self, usual: float) -> float:
        """Return the temperature at which the learner computes this episode's log-probs.

        It is 1 for demonstrations and greedy replies. `usual` is the run's temperature.
        """
        if self.imitated or self.temperature == 0:
            return 1.0
        return self.temperature or usual

    @cached_property
    def trained_tokens(self) -> int:
        """The number of tokens that count in the loss."""
        return sum(self.loss_mask)


class Pace(NamedTuple):
    """Where a run is going to end, for the schedule, and the seconds that an update may take."""

    last_step: float
    seconds: float | None = None


@dataclass
class Rollout:
    """What `Environment.rollout` returns for one step.

    The learner trains on `episodes`. `metrics` are logged with the step. `samples` are JSON rows
    for people to read, which go to the run's `samples/` folder.
    """

    episodes: list[Episode]
    metrics: Metrics = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)  # episodes as text, to be read
    # Called once the step is learned. State that changes only here is in a checkpoint exactly when
    # its step is, even if later rollouts have run ahead. It returns further metrics.
    commit: Callable[[], Metrics] = dict
    # Called once the policy has learned, with the likelihood that it gave each group's
    # demonstrations just before. It returns the rest of the rollout, with the proposer's episodes.
    sequel: "Callable[[Mapping[str, float]], Rollout] | None" = None


class Environment(ABC):
    """A source of scored episodes. Subclass it to train on rewards of your own.

    The constructor is given an `azr.Setup`, and only `rollout` is required:

        class Brevity(azr.Environment):
            def __init__(self, setup):
                self.setup = setup

            async def rollout(self, sampler, step):
                request = self.setup.request("x =", samples=4, max_tokens=8, name=f"x/{step}")
                replies = await sampler.submit(request)
                episodes = [
                    azr.Episode.from_reply(request.prompt, reply, -len(reply.text), group="x")
                    for reply in replies
                ]
                return azr.Rollout(episodes)

    Name the class in `mix.environments`, as `file.py:Brevity` or `package.module:Brevity`.
    """

    async def prepare(self, sampler: Sampler) -> None:  # noqa: B027
        """Do any work before the first step. It is not called on a resume."""

    @abstractmethod
    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        """Sample and score one step's episodes. Steps count from 1.

        Call `await sampler.submit(request)`, and gather requests to have them batched. With
        `algorithm.staleness`, several steps' rollouts run at once.
        """

    def state_dict(self) -> dict[str, Any]:
        """Return all that the environment remembers, as JSON data for a checkpoint."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Restore what `state_dict` returned. On a resume it is called in place of `prepare`."""


@dataclass(frozen=True)
class SampledTokens:
    """The sampled tokens of one forward pass, as `algorithm.loss` gets them.

    Each field is a tensor with one number for each token. The gradient flows through `logprobs` and
    `entropies`. `episodes` numbers each token's episode, for a loss over whole replies.
    """

    logprobs: "Tensor"
    old_logprobs: "Tensor"
    advantages: "Tensor"
    entropies: "Tensor"
    episodes: "Tensor"


class Progress(Protocol):
    """Where a component tells the user what it is doing."""

    def phase(self, name: str) -> None: ...

    def count(self, what: str, done: int, total: int) -> None: ...

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...


@dataclass(frozen=True)
class TrainResult:
    """What `azr.train` returns.

    `run_dir` is the run's folder, and `model_dir` holds the trained model. `before` and `after` map
    each benchmark to its results, as in `EvalResult`. `summary` is the text that `azr train`
    prints. `history` has a row of metrics for each step, and `tasks` a row for each task in the
    buffers. `pandas.DataFrame` takes either.
    """

    run_dir: Path
    model_dir: Path
    steps: int
    before: dict[str, dict[str, Any]]
    after: dict[str, dict[str, Any]]
    summary: str
    history: list[Metrics] = field(default_factory=list, repr=False)
    tasks: list[dict[str, Any]] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class StepResult:
    """What `Trainer.step` returns, and what a callback is given.

    `episodes` are what the step trained on, as token ids. `samples` are its replies as text, the
    same rows as in the run's `samples/` folder.
    """

    step: int
    episodes: list[Episode] = field(repr=False)
    metrics: Metrics
    samples: list[dict[str, Any]] = field(repr=False)


@dataclass(frozen=True)
class EvalResult:
    """What `azr.evaluate` returns.

    `results` maps each benchmark to `{"pass@1", "interval", "n", ...}`, as stored in `output_dir`.
    `summary` is the text that `azr eval` prints.
    """

    output_dir: Path
    results: dict[str, dict[str, Any]]
    summary: str
