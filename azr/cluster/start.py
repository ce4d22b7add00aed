"""Starting the sandbox, the sampler and the learner, in this process or on Ray."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from azr.config.schema import (
    Config,
    ModelConfig,
    PromptConfig,
    SamplerConfig,
    is_url,
)
from azr.graders.verifier import start_verifier
from azr.prompts.builder import PromptBuilder
from azr.prompts.endpoint import endpoint_prompts
from azr.types import Progress, Sampler
from azr_sandbox.rows import Verifier

if TYPE_CHECKING:
    from azr.cluster.workers import Workers

T = TypeVar("T")


def start_sampler(
    model: ModelConfig,
    sampling: SamplerConfig,
    progress: Progress,
    stack: ExitStack,
    overlap: bool = False,
) -> Sampler:
    """Start a sampler whose weights never change, for evaluation and seeding."""
    from azr.cluster.local import make_engine, pool_of
    from azr.sampler.vllm_engine import EngineOptions

    progress.phase("loading")
    return pool_of(partial(make_engine, model, sampling, EngineOptions(), overlap), stack)


def load_prompts(
    model: ModelConfig, prompt: PromptConfig, sampling: SamplerConfig
) -> PromptBuilder:
    """Load what builds a model's prompts. One behind an endpoint needs no tokenizer."""
    if is_url(model.path):
        return endpoint_prompts(prompt)
    from azr.model.vocabulary import load_prompt_builder  # it imports torch

    return load_prompt_builder(model, prompt, sampling)


class Placement(Protocol):
    """Where a run's models are started: in this process, or on Ray."""

    def start_workers(self, config: Config) -> "Workers":
        """Start a model that is trained: its sampler and its learner. The policy comes first."""
        ...

    def start_sampler(self, config: Config) -> Sampler:
        """Start a proposer whose weights never change, after the policy."""
        ...


def start_placement(
    config: Config, progress: Progress, stack: ExitStack, stop: Event, is_restart: bool
) -> tuple[Verifier, Placement]:
    """Start the sandbox. Return it, and the place in which to start the models."""
    progress.phase("loading")
    if not config.cluster.uses_ray:
        from azr.cluster.local import ThisProcess

        verifier = stack.enter_context(closing(start_verifier(config.sandbox, progress)))
        return verifier, ThisProcess(stack, stop)

    from azr.cluster.ray_session import connect

    connect(config.cluster, stack)
    from azr.cluster.ray_cluster import RayCluster

    cluster = RayCluster(config, stack, is_restart)
    spread = config.cluster.address and not config.sandbox.urls
    verifier = start_verifier(config.sandbox, progress, cluster.start_sandboxes if spread else None)
    return stack.enter_context(closing(verifier)), cluster


class EventLoop:
    """An event loop that lasts over several calls, with a thread for each sandbox worker.

    It also works inside a running event loop, such as Jupyter's, by taking a thread of its own.
    """

    def __init__(self, verifier: Verifier) -> None:
        self._verifier, self._runner = verifier, asyncio.Runner(loop_factory=self._new_loop)
        self._thread = ThreadPoolExecutor(1, "azr-loop")

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._outside_any_loop(partial(self._runner.run, work))
        except BaseException:
            self._verifier.close()  # else the exit would wait for graders that sit out an outage
            raise

    def close(self) -> None:
        self._outside_any_loop(self._runner.close)
        self._thread.shutdown()

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(self._verifier.workers, "azr-grader"))
        return loop

    def _outside_any_loop(self, call: Callable[[], T]) -> T:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return self._thread.submit(call).result()
        return call()


def run_to_end(work: Coroutine[Any, Any, T], verifier: Verifier) -> T:
    """Run one coroutine in an event loop of its own."""
    with closing(EventLoop(verifier)) as loop:
        return loop.run(work)
