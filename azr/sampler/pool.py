"""The sampler that environments see: one or more engines, wherever they run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from azr.types import Reply, Request

if TYPE_CHECKING:
    from azr.sampler.engine import Engine, WeightBucket

T = TypeVar("T")
_Waiting = tuple[Request, "asyncio.Future[list[Reply]]"]


class EngineHandle(Protocol):
    """An `EngineThread`, or a handle on one that runs in another process."""

    def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]: ...

    async def run(self, work: "Callable[[Engine], T]") -> T: ...


class EnginePool:
    """A sampler that sends each request to its least loaded engine.

    Requests submitted in the same turn of the event loop are dispatched together, as one wave.
    """

    def __init__(self, engines: Sequence[EngineHandle]) -> None:
        self.engines = engines
        self._loads = [0] * len(engines)  # samples under way
        self._waiting: list[_Waiting] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy_seconds = 0.0
        self._counted_at = 0.0

    def submit(self, request: Request) -> "asyncio.Future[list[Reply]]":
        """Queue a request, and return a future for its replies."""
        if request.max_tokens < 1 or request.samples < 1 or not request.prompt:
            raise ValueError("a request needs a prompt, a sample, and room for a token")
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._dispatch)
        future: asyncio.Future[list[Reply]] = loop.create_future()
        self._waiting.append((request, future))
        return future

    async def sleep(self) -> None:
        """Free a GPU that the learner needs. The engines wake when the next update ends."""
        await self._on_all(lambda engine: engine.sleep())

    async def begin_update(self) -> None:
        await self._on_all(lambda engine: engine.begin_update())

    async def receive(self, bucket: "WeightBucket") -> None:
        await self._on_all(lambda engine: engine.receive(bucket))

    async def end_update(self, version: int) -> None:
        await self._on_all(lambda engine: engine.end_update(version))

    async def fast_parts(self) -> list[dict[str, str]]:
        return await self._on_all(lambda engine: engine.fast_parts())

    def take_busy_seconds(self) -> float:
        """Return how long the engines have had work since the last call, on average."""
        self._change_load(0, 0)  # counts the time up to now
        seconds, self._busy_seconds = self._busy_seconds, 0.0
        return seconds

    async def _on_all(self, work: "Callable[[Engine], T]") -> list[T]:
        return await asyncio.gather(*(engine.run(work) for engine in self.engines))

    def _dispatch(self) -> None:
        shares: list[list[_Waiting]] = [[] for _ in self.engines]
        for waiting in self._waiting:
            lightest = self._loads.index(min(self._loads))
            shares[lightest].append(waiting)
            self._change_load(lightest, waiting[0].samples)
        self._waiting = []
        for number, share in enumerate(shares):
            if share:
                task = asyncio.create_task(self._collect(number, share))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _collect(self, engine: int, share: list[_Waiting]) -> None:
        try:
            async for index, replies in self.engines[engine].generate(
                [request for request, _ in share]
            ):
                self._change_load(engine, -len(replies))
                _, future = share[index]
                if not future.done():
                    future.set_result(replies)
        except Exception as error:
            for _, future in share:
                if not future.done():
                    future.set_exception(error)

    def _change_load(self, engine: int, samples: int) -> None:
        now = asyncio.get_running_loop().time()
        busy_share = sum(1 for load in self._loads if load) / len(self._loads)
        self._busy_seconds += busy_share * (now - self._counted_at)
        self._counted_at = now
        self._loads[engine] += samples
