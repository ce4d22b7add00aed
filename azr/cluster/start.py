"""Starting the sandbox, the sampler and the learner, in this process or on Ray."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar

from azr.config.schema import Config, ModelConfig, SamplerConfig, SandboxConfig
from azr.errors import UserError
from azr.types import Progress, Sampler
from azr_sandbox import Limits, RemoteSandbox, Sandbox
from azr_sandbox.pool import describe_missing
from azr_sandbox.rows import Verifier

if TYPE_CHECKING:
    from azr.cluster.workers import Workers

T = TypeVar("T")


def start_verifier(
    config: SandboxConfig,
    progress: Progress | None = None,
    start: Callable[..., Verifier] | None = None,
) -> Verifier:
    """Start the sandbox, or connect to its services. `start` takes the place of `Sandbox`."""
    limits = Limits(config.cpu_seconds, config.memory_mb)
    verifier: Verifier
    if config.urls:
        try:
            verifier = RemoteSandbox(
                config.urls, limits=limits, outage_seconds=config.outage_seconds
            )
        except ValueError as error:
            raise UserError(f"sandbox.urls: {error}") from None
    else:
        verifier = (start or Sandbox)(workers=config.workers, limits=limits, kernel=config.kernel)
    gap = describe_missing(verifier.layers)
    if gap and config.strict:
        verifier.close()
        raise UserError(
            f"{gap} Use a host or a service where it does, or set sandbox.strict=false."
        )
    if gap and progress:
        progress.warn(
            f"{gap} Only the sandbox's portable floor does; sandbox.strict=true refuses that."
        )
    return verifier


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


def start_workers(
    config: Config, progress: Progress, stack: ExitStack, stop: Event, is_restart: bool
) -> "tuple[Verifier, Callable[[], Workers]]":
    """Start the sandbox. Return it, and a function that starts the sampler and the learner."""
    progress.phase("loading")
    if not config.cluster.uses_ray:
        from azr.cluster.local import start_local

        verifier = stack.enter_context(closing(start_verifier(config.sandbox, progress)))
        return verifier, partial(start_local, config, stack, stop)

    from azr.cluster.ray_session import connect

    connect(config.cluster, stack)
    from azr.cluster.ray_cluster import RayCluster

    cluster = RayCluster(config, stack, is_restart)
    spread = config.cluster.address and not config.sandbox.urls
    verifier = start_verifier(config.sandbox, progress, cluster.start_sandboxes if spread else None)
    return stack.enter_context(closing(verifier)), cluster.start_workers


def run_to_end(work: Coroutine[Any, Any, T], verifier: Verifier) -> T:
    """Run a coroutine as `asyncio.run` does, with a thread for each sandbox worker.

    It also works inside a running event loop, such as Jupyter's.
    """

    def run() -> T:
        with asyncio.Runner() as runner:
            runner.get_loop().set_default_executor(
                ThreadPoolExecutor(verifier.workers, "azr-grader")
            )
            try:
                return runner.run(work)
            except BaseException:
                verifier.close()  # else the exit would wait for graders that sit out an outage
                raise

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()
    return run()
