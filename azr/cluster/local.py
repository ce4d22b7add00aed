"""The sampler and the learner in this process, on one device. It needs no Ray."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import TypeVar

import torch.distributed as dist

from azr.cluster.engines import engine_count
from azr.cluster.frozen import WithoutAdapter
from azr.cluster.learner_worker import LearnerWorker
from azr.cluster.ray_session import LOOPBACK_INTERFACE
from azr.cluster.workers import LearnerGroup, Workers, choose_route, engine_options, with_precision
from azr.config.schema import Config, ModelConfig, SamplerConfig
from azr.model.hardware import choose_device, group_backend, release_cores
from azr.model.policy import Policy
from azr.sampler.engine import Engine
from azr.sampler.pool import EnginePool
from azr.sampler.thread import EngineThread
from azr.sampler.torch_engine import TorchEngine
from azr.sampler.vllm_engine import EngineOptions, VllmEngine
from azr.types import Sampler

T = TypeVar("T")


class ThisProcess:
    """Starts a run's models in this process."""

    def __init__(self, stack: ExitStack, stop: Event) -> None:
        self._stack = stack
        # Closing any engine frees the memory that sleeps, so the policy's must wake and go first.
        self._proposers_stack = stack.enter_context(ExitStack())
        self._stop = stop
        self._policy: Workers | None = None

    def start_workers(self, config: Config) -> Workers:
        if self._policy:  # only the first learner may give a step up, as by now it has updated
            return start_local(config, self._proposers_stack, is_proposers=True)
        self._policy = start_local(config, self._stack, self._stop)
        return self._policy

    def start_sampler(self, config: Config) -> Sampler:
        if self._policy and engine_count(config, self._policy.learner.route == "adapter") == 1:
            return WithoutAdapter(self._policy.sampler)
        options = engine_options(config, None, is_proposers=True)
        parts = (config.model, config.sampler, options, config.waves_overlap)
        return pool_of(partial(make_engine, *parts), self._proposers_stack)


def start_local(
    config: Config, stack: ExitStack, stop: Event | None = None, is_proposers: bool = False
) -> Workers:
    runs_ahead, sharded = config.algorithm.staleness > 0, config.learner.cpu_offload
    if sharded and not dist.is_initialized():  # offloading is FSDP's work, even with one rank
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK_INTERFACE)
        backend = group_backend(choose_device(config.model.device))
        store = dist.HashStore()  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=0, world_size=1)
        stack.callback(lambda: dist.is_initialized() and dist.destroy_process_group())
    on_gpu = choose_device(config.model.device).type == "cuda"
    # On a CPU the precision is found by timing, which must wait for the policy to set torch up.
    route = choose_route(with_precision(config) if on_gpu else config, on_gpu)
    worker = LearnerWorker(config, route, sharded, None if sharded else stop)
    build: Callable[[], Engine]
    if route == "shared":
        build = partial(TorchEngine, worker.learner.policy, config.sampler, config.waves_overlap)
    else:
        options = engine_options(config, route, is_proposers)
        build = partial(make_engine, config.model, config.sampler, options, config.waves_overlap)
    with worker.gpu_peak.leaving_out():
        sampler = pool_of(build, stack)
    thread = stack.enter_context(ThreadPoolExecutor(1, "azr-learner")) if runs_ahead else None
    return Workers(sampler, LearnerGroup(config, _OneRank(worker, thread), route))


def make_engine(
    model: ModelConfig, config: SamplerConfig, options: EngineOptions, overlap: bool
) -> Engine:
    """Build an engine that holds its own copy of the weights."""
    if config.name == "vllm":
        return VllmEngine(model, config, options)
    policy = Policy.load(model)
    policy.model.requires_grad_(False)
    return TorchEngine(policy.settle(), config, overlap)


def pool_of(build: Callable[[], Engine], stack: ExitStack) -> EnginePool:
    """Start one engine on its own thread, and return it as a pool."""
    release_cores()  # end the OpenMP threads that loaded the model
    return EnginePool([stack.enter_context(closing(EngineThread(build)))])


class _OneRank:
    """Runs the learner in this process, on a thread if rollouts must go on while it works."""

    def __init__(self, worker: LearnerWorker, thread: ThreadPoolExecutor | None) -> None:
        self._worker, self._thread = worker, thread

    async def run(self, work: Callable[[LearnerWorker], T], first_only: bool = False) -> list[T]:
        if self._thread is None:
            return [self._worker.run(work)]
        return [await asyncio.wrap_future(self._thread.submit(self._worker.run, work))]
