"""What runs in Ray's worker processes. Each class is made an actor in `on_ray.py`."""

import socket
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import ray

from azr.config.schema import Config
from azr.episode import Reply, Request
from azr_sandbox import Sandbox
from azr_sandbox.pool import available_cores


class Node:
    """Holds a node's GPUs for the other actors, which Ray could not let share them."""

    def describe(self, paths: Sequence[Path]) -> dict[str, Any]:
        return {
            "id": ray.get_runtime_context().get_node_id(),
            "address": ray.util.get_node_ip_address(),
            "gpus": [str(gpu) for gpu in ray.get_gpu_ids()],
            "cores": available_cores(),
            "unseen": [path for path in paths if not path.exists()],
        }

    def free_port(self) -> int:
        with socket.socket() as probe:
            probe.bind((ray.util.get_node_ip_address(), 0))
            return int(probe.getsockname()[1])


class SandboxActor:
    def start(self, options: dict[str, Any]) -> tuple[int, dict[str, bool]]:
        self._sandbox = Sandbox(**options)
        return self._sandbox.workers, self._sandbox.layers

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._sandbox, method)(*arguments)


class RankActor:
    def start(
        self, config: Config, route: str, rank: int, ranks: int, gpu: int, meeting: tuple[str, int]
    ) -> None:
        import torch
        import torch.distributed as dist

        from azr.cluster.rank import Rank
        from azr.model.hardware import choose_device, group_backend

        device = choose_device(config.model.device)
        if device.type == "cuda":
            torch.cuda.set_device(gpu)
        timeout = timedelta(seconds=config.cluster.timeout_seconds)
        # Left to itself, the store would listen on every interface.
        listener = socket.create_server(meeting).detach() if rank == 0 else None
        store = dist.TCPStore(  # type: ignore[attr-defined]
            *meeting, ranks, rank == 0, timeout, master_listen_fd=listener
        )
        dist.init_process_group(
            group_backend(device), store=store, rank=rank, world_size=ranks, timeout=timeout
        )
        self._rank = Rank(config, route, joined=True)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._rank.call(method, *arguments)


class EngineActor:
    async def start(self, config: Config, route: str) -> None:
        from azr.cluster.local import make_engine
        from azr.cluster.workers import engine_duties
        from azr.sampler.host import EngineHost

        duties = engine_duties(config, route)
        self._host = EngineHost(
            partial(make_engine, config.model, config.sampler, duties, config.waves_overlap)
        )

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        async for finished in self._host.generate(wave):
            yield finished

    async def call(self, method: str, *arguments: Any) -> Any:
        return await self._host.call(method, *arguments)
