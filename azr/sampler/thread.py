"""An engine on a thread of its own, so that early replies are graded while the rest go on."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import TypeVar

from azr.errors import SAMPLER_REMEDY, as_shortage
from azr.model.hardware import release_cores
from azr.sampler.engine import Engine
from azr.types import Reply, Request

T = TypeVar("T")
Delivery = Callable[[list[Reply] | Exception], None]


class EngineThread:
    """Steps an engine for as long as it has work, and hands back each request as it ends."""

    def __init__(self, make_engine: Callable[[], Engine]) -> None:
        """Start the thread, and wait until it has built the engine.

        The engine is built there because vLLM gives each thread its own CUDA stream.
        """
        self._commands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._deliveries: dict[int, Delivery] = {}
        self._ids = count()
        self._failure: Exception | None = None
        built: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._build_and_serve, args=(make_engine, built), name="azr-sampler", daemon=True
        )
        self._thread.start()
        built.result()

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        """Yield each request's index and replies, as soon as its last sample ends."""
        loop = asyncio.get_running_loop()
        arrivals: asyncio.Queue[tuple[int, list[Reply] | Exception]] = asyncio.Queue()

        def deliver(index: int, outcome: list[Reply] | Exception) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(arrivals.put_nowait, (index, outcome))

        self._commands.put(partial(self._add, wave, deliver))
        for _ in wave:
            index, outcome = await arrivals.get()
            if isinstance(outcome, Exception):
                raise outcome
            yield index, outcome

    async def run(self, work: Callable[[Engine], T]) -> T:
        """Call `work` on the engine's thread, between two of its steps."""
        result: Future[T] = Future()

        def run() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(work(self._engine))
                except Exception as error:
                    result.set_exception(as_shortage(error, SAMPLER_REMEDY))

        self._commands.put(run)
        return await asyncio.wrap_future(result)

    def close(self) -> None:
        self._commands.put(None)
        self._thread.join()

    def _add(self, wave: Sequence[Request], deliver: Callable[..., None]) -> None:
        numbered = [(next(self._ids), request) for request in wave]
        self._deliveries |= {id: partial(deliver, n) for n, (id, _) in enumerate(numbered)}
        if self._failure:
            raise self._failure
        self._engine.add(numbered)

    def _build_and_serve(self, make_engine: Callable[[], Engine], built: Future[None]) -> None:
        try:
            self._engine = make_engine()
        except BaseException as error:
            built.set_exception(error)
            return
        release_cores()
        built.set_result(None)
        self._serve()

    def _serve(self) -> None:
        while True:
            can_step = self._engine.busy and not self._failure
            try:
                if can_step and self._commands.empty():
                    for id, replies in self._engine.step():
                        self._deliveries.pop(id)(replies)
                elif command := self._commands.get():
                    command()
                else:
                    break
            except Exception as error:  # the engine's state is unknown, so nothing may wait on it
                self._failure = as_shortage(error, SAMPLER_REMEDY)
                while self._deliveries:
                    _, deliver = self._deliveries.popitem()
                    deliver(self._failure)
        self._engine.close()
