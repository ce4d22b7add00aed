"""What runs in Ray's worker processes, and the handles through which the trainer calls it."""

import asyncio
import itertools
import os
import re
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import ray

from azr.config.gpus import gpu_precision
from azr.config.schema import Config
from azr.errors import LOADING_REMEDY, LostWorkerError, RunError, UserError, as_shortage
from azr.sampler.allocator import ALLOCATOR_VARIABLES
from azr.types import Reply, Request
from azr_sandbox import Limits, Sandbox, SandboxError, Verdict
from azr_sandbox.pool import LAYERS, available_cores
from azr_sandbox.rows import Row
from azr_sandbox.scripts import Script, ScriptResult
from azr_sandbox.study import Findings, Study

if TYPE_CHECKING:
    from azr.cluster.learner_worker import LearnerWorker
    from azr.sampler.engine import Engine
    from azr.sampler.vllm_engine import EngineOptions

T = TypeVar("T")

# Gloo, NCCL, CUDA and vLLM report a dead peer or device as a plain RuntimeError with these words.
_SIGNS_OF_LOSS = re.compile(
    r"gloo|nccl|by peer|cuda error|\bdied\b|\bdead\b|^cancelled$", re.IGNORECASE
)


class Node:
    """An actor that reserves a node's GPUs for the others, since Ray cannot let them share."""

    def describe(self, paths: Sequence[Path]) -> dict[str, Any]:
        return {
            "id": ray.get_runtime_context().get_node_id(),
            "address": ray.util.get_node_ip_address(),
            "gpus": [str(gpu) for gpu in ray.get_gpu_ids()],
            "cores": available_cores(),
            "gpu_precision": gpu_precision("auto"),
            "allocator": {n: os.environ[n] for n in ALLOCATOR_VARIABLES if n in os.environ},
            "unseen": [path for path in paths if not path.exists()],
        }

    def free_port(self) -> int:
        with socket.socket() as probe:
            probe.bind((ray.util.get_node_ip_address(), 0))
            return int(probe.getsockname()[1])


class SandboxActor:
    """An actor that runs one node's sandbox."""

    def start(self, options: dict[str, Any]) -> tuple[int, dict[str, bool]]:
        self._sandbox = Sandbox(**options)
        return self._sandbox.workers, self._sandbox.layers

    def run(self, work: Callable[[Sandbox], T]) -> T:
        return work(self._sandbox)


class LearnerActor:
    """An actor that runs one rank of the learner."""

    def start(
        self,
        config: Config,
        route: str,
        rank: int,
        ranks: int,
        gpu: int,
        rendezvous: tuple[str, int],
    ) -> None:
        import torch
        import torch.distributed as dist

        from azr.cluster.learner_worker import LearnerWorker
        from azr.model.hardware import choose_device, group_backend

        device = choose_device(config.model.device)
        if device.type == "cuda":
            torch.cuda.set_device(gpu)
        timeout = timedelta(seconds=config.cluster.timeout_seconds)
        # Left to itself, the store would listen on every interface.
        listener = socket.create_server(rendezvous).detach() if rank == 0 else None
        store = dist.TCPStore(  # type: ignore[attr-defined]
            *rendezvous, ranks, rank == 0, timeout, master_listen_fd=listener
        )
        dist.init_process_group(
            group_backend(device), store=store, rank=rank, world_size=ranks, timeout=timeout
        )
        self._worker = LearnerWorker(config, route, is_distributed=True)

    def run(self, work: "Callable[[LearnerWorker], T]") -> T:
        return self._worker.run(work)


class EngineActor:
    """An actor that runs one sampling engine."""

    async def start(self, config: Config, options: "EngineOptions") -> None:
        from azr.cluster.local import make_engine
        from azr.sampler.thread import EngineThread

        self._thread = EngineThread(
            partial(make_engine, config.model, config.sampler, options, config.waves_overlap)
        )

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        async for finished in self._thread.generate(wave):
            yield finished

    async def run(self, work: "Callable[[Engine], T]") -> T:
        return await self._thread.run(work)


@contextmanager
def plain_errors(who: str) -> Iterator[None]:
    """Unwrap Ray's errors.

    Our own errors are raised as they were, a worker's death becomes a one-line `LostWorkerError`,
    and a bug keeps its traceback.
    """
    try:
        yield
    except (ray.exceptions.RayError, TimeoutError) as error:
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        if isinstance(
            cause := as_shortage(cause, LOADING_REMEDY), UserError | RunError | SandboxError
        ):
            raise cause from None
        if not _is_loss(cause):
            raise  # a restart would only meet it again
        reason = " ".join(str(cause).split())[:300] or "silent for cluster.timeout_seconds"
        raise LostWorkerError(f"{who} was lost ({type(cause).__name__}: {reason}).") from error


def _is_loss(cause: BaseException) -> bool:
    """Whether the error means that a process is gone. A dead peer shows as an error in a rank."""
    from torch.distributed import DistError  # sandbox actors load this module, and need no torch

    if isinstance(cause, ray.exceptions.RayError | TimeoutError | ConnectionError | DistError):
        return True
    return isinstance(cause, RuntimeError) and bool(_SIGNS_OF_LOSS.search(str(cause)))


class RayRanks:
    """The trainer's handle on the learner's actors."""

    def __init__(self, actors: Sequence[Any], timeout: float) -> None:
        self._actors, self._timeout = actors, timeout

    async def run(self, work: "Callable[[LearnerWorker], T]", first_only: bool = False) -> list[T]:
        """Run `work` on the ranks. A failure is raised at once, as the others may wait on it."""
        actors = self._actors[:1] if first_only else self._actors
        with plain_errors("A learner rank"):
            shared = ray.put(work)  # it holds the batch, so store it once for all ranks
            calls = asyncio.gather(*(actor.run.remote(shared) for actor in actors))
            return await asyncio.wait_for(calls, self._timeout)


class RayEngine:
    """The trainer's handle on one engine's actor."""

    def __init__(self, actor: Any, timeout: float) -> None:
        self._actor, self._timeout = actor, timeout

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        with plain_errors("A sampling engine"):
            results = self._actor.generate.remote(wave)
            for _ in wave:
                yield await (await asyncio.wait_for(anext(results), self._timeout))

    async def run(self, work: "Callable[[Engine], T]") -> T:
        with plain_errors("A sampling engine"):
            return await asyncio.wait_for(self._actor.run.remote(work), self._timeout)


class RaySandboxes:
    """A verifier with a sandbox on each node."""

    def __init__(self, actors: Sequence[Any], options: dict[str, Any], timeout: float) -> None:
        self._timeout = timeout
        with plain_errors("A sandbox"):
            started = ray.get([actor.start.remote(options) for actor in actors])
        self.workers = sum(workers for workers, _ in started)
        self.layers = {layer: all(held[layer] for _, held in started) for layer in LAYERS}
        sandboxes = zip(actors, started, strict=True)
        self._round_robin = itertools.cycle(
            [actor for actor, (n, _) in sandboxes for _ in range(n)]
        )

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        return self._run(lambda sandbox: sandbox.grade(row))

    def validate(self, program: str, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        return self._run(lambda sandbox: sandbox.validate(program, inputs, enough))

    def study(self, study: Study) -> Findings:
        return self._run(lambda sandbox: sandbox.study(study))

    def run_script(self, script: Script, limits: Limits) -> ScriptResult:
        return self._run(lambda sandbox: sandbox.run_script(script, limits))

    def close(self) -> None:
        """The actors end with the run's connection to Ray."""

    def _run(self, work: Callable[[Sandbox], T]) -> T:
        with plain_errors("A sandbox"):
            return ray.get(next(self._round_robin).run.remote(work), timeout=self._timeout)
