"""Ray actors behind the interfaces that their local counterparts have."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ray

from azr.episode import Reply, Request
from azr.errors import RunError, UserError
from azr_sandbox import Limits, SandboxError, Verdict
from azr_sandbox.pool import LAYERS
from azr_sandbox.rows import Row
from azr_sandbox.scripts import Script, ScriptResult


@contextmanager
def plain_errors(who: str) -> Iterator[None]:
    """Our own errors as they were raised, and a death in one line."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError | RunError | SandboxError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        reason = " ".join(str(error).split())[:300]
        raise RunError(f"{who} was lost: {reason} The same command resumes the run.") from None


class RayLearners:
    def __init__(self, actors: Sequence[Any]) -> None:
        self._actors = actors

    async def call(self, method: str, *arguments: Any, first_only: bool = False) -> list[Any]:
        """The first failure is raised at once, since the other ranks may wait for that one."""
        shared = [ray.put(value) if isinstance(value, list) else value for value in arguments]
        actors = self._actors[:1] if first_only else self._actors
        with plain_errors("A learner rank"):
            return await asyncio.gather(*(actor.call.remote(method, *shared) for actor in actors))


class RayHost:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        with plain_errors("A sampling engine"):
            async for finished in self._actor.generate.remote(wave):
                yield await finished

    async def call(self, method: str, *arguments: Any) -> Any:
        with plain_errors("A sampling engine"):
            return await self._actor.call.remote(method, *arguments)


class RaySandboxes:
    """A verifier with a sandbox on each node."""

    def __init__(self, actors: Sequence[Any], options: dict[str, Any]) -> None:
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
            return ray.get(next(self._turns).call.remote(method, *arguments))
