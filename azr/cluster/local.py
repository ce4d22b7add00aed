"""The sampler and the learner in this process, on one device. It needs no Ray."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import Any

import torch.distributed as dist

from azr.cluster.rank import Rank
from azr.cluster.ray_session import LOOPBACK_INTERFACE
from azr.cluster.workers import Workers, choose_route, engine_duties
from azr.config.schema import Config, ModelConfig, SamplerConfig
from azr.model.hardware import choose_device, group_backend, release_cores
from azr.model.policy import Policy
from azr.sampler.engine import Engine
from azr.sampler.fleet import Fleet
from azr.sampler.host import EngineHost
from azr.sampler.torch_engine import TorchEngine
from azr.sampler.vllm_engine import Duties, VllmEngine


def start_local(config: Config, stack: ExitStack, stop: Event | None = None) -> Workers:
    runs_ahead, sharded = config.algorithm.staleness > 0, config.learner.cpu_offload
    if sharded:  # offloading is FSDP's work, even with one rank
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK_INTERFACE)
        backend = group_backend(choose_device(config.model.device))
        store = dist.HashStore()  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=0, world_size=1)
        stack.callback(lambda: dist.is_initialized() and dist.destroy_process_group())
    route = choose_route(config, on_gpus=choose_device(config.model.device).type == "cuda")
    rank = Rank(config, route, sharded, None if sharded else stop)
    build: Callable[[], Engine]
    if route == "shared":
        build = partial(TorchEngine, rank.policy, config.sampler, config.waves_overlap)
    else:
        duties = engine_duties(config, route)
        build = partial(make_engine, config.model, config.sampler, duties, config.waves_overlap)
    with rank.gpu_peak.leaving_out():
        sampler = fleet_of(build, stack)
    thread = stack.enter_context(ThreadPoolExecutor(1, "azr-learner")) if runs_ahead else None
    return Workers(config, sampler, _OneRank(rank, thread), route)


def make_engine(model: ModelConfig, config: SamplerConfig, duties: Duties, overlap: bool) -> Engine:
    """One with weights of its own."""
    if config.name == "vllm":
        return VllmEngine(model, config, duties)
    policy = Policy.load(model)
    policy.model.requires_grad_(False)
    return TorchEngine(policy.settle(), config, overlap)


def fleet_of(build: Callable[[], Engine], stack: ExitStack) -> Fleet:
    release_cores()  # those that loaded the model
    return Fleet([stack.enter_context(closing(EngineHost(build)))])


class _OneRank:
    """It needs a thread only if rollouts go on meanwhile."""

    def __init__(self, rank: Rank, thread: ThreadPoolExecutor | None) -> None:
        self._rank, self._thread = rank, thread

    async def call(self, method: str, *arguments: Any, first_only: bool = False) -> list[Any]:
        run = partial(self._rank.call, method, *arguments)
        return [await asyncio.wrap_future(self._thread.submit(run)) if self._thread else run()]
