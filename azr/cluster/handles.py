"""Ray actors behind the interfaces that their local counterparts have."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from torch.distributed import DistError

from azr.episode import Reply, Request
from azr.errors import LostWorkerError, RunError, UserError
from azr.shortages import LOADING, as_shortage
from azr_sandbox import Limits, SandboxError, Verdict
from azr_sandbox.pool import LAYERS
from azr_sandbox.rows import Row
from azr_sandbox.scripts import Script, ScriptResult

# How gloo, NCCL, CUDA and vLLM tell of a dead peer or device. They raise a plain RuntimeError.
_SIGNS_OF_LOSS = re.compile(
    r"gloo|nccl|by peer|cuda error|\bdied\b|\bdead\b|^cancelled$", re.IGNORECASE
)


@contextmanager
def plain_errors(who: str) -> Iterator[None]:
    """Our own errors as they were raised, a death in one line, and a bug with its traceback."""
    try:
        yield
    except (ray.exceptions.RayError, TimeoutError) as error:
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        if isinstance(cause := as_shortage(cause, LOADING), UserError | RunError | SandboxError):
            raise cause from None
        if not _is_loss(cause):
            raise  # a restart would only meet it again
        reason = " ".join(str(cause).split())[:300] or "silent for cluster.timeout_seconds"
        raise LostWorkerError(f"{who} was lost ({type(cause).__name__}: {reason}).") from error


def _is_loss(cause: BaseException) -> bool:
    """A rank whose peer has died fails with an error of its own."""
    if isinstance(cause, ray.exceptions.RayError | TimeoutError | ConnectionError | DistError):
        return True
    return isinstance(cause, RuntimeError) and bool(_SIGNS_OF_LOSS.search(str(cause)))


class RayLearners:
    def __init__(self, actors: Sequence[Any], patience: float) -> None:
        self._actors, self._patience = actors, patience

    async def call(self, method: str, *arguments: Any, first_only: bool = False) -> list[Any]:
        """The first failure is raised at once, since the other ranks may wait for that one."""
        actors = self._actors[:1] if first_only else self._actors
        with plain_errors("A learner rank"):
            shared = [ray.put(value) if isinstance(value, list) else value for value in arguments]
            calls = asyncio.gather(*(actor.call.remote(method, *shared) for actor in actors))
            return await asyncio.wait_for(calls, self._patience)


class RayHost:
    def __init__(self, actor: Any, patience: float) -> None:
        self._actor, self._patience = actor, patience

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        with plain_errors("A sampling engine"):
            results = self._actor.generate.remote(wave)
            for _ in wave:
                yield await (await asyncio.wait_for(anext(results), self._patience))

    async def call(self, method: str, *arguments: Any) -> Any:
        with plain_errors("A sampling engine"):
            result = self._actor.call.remote(method, *arguments)
            return await asyncio.wait_for(result, self._patience)


class RaySandboxes:
    """A verifier with a sandbox on each node."""

    def __init__(self, actors: Sequence[Any], options: dict[str, Any], patience: float) -> None:
        self._patience = patience
        with plain_errors("A sandbox"):
            started = ray.get([actor.start.remote(options) for actor in actors])
        self.workers = sum(workers for workers, _ in started)
        self.layers = {layer: all(held[layer] for _, held in started) for layer in LAYERS}
        seats = zip(actors, started, strict=True)
        self._turns = itertools.cycle([actor for actor, (n, _) in seats for _ in range(n)])

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        return self._call("grade", row)

    def run_script(self, script: Script, limits: Limits) -> ScriptResult:
        return self._call("run_script", script, limits)

    def close(self) -> None:
        """The actors end with the run's connection to Ray."""

    def _call(self, method: str, *arguments: Any) -> Any:
        with plain_errors("A sandbox"):
            return ray.get(
                next(self._turns).call.remote(method, *arguments), timeout=self._patience
            )
