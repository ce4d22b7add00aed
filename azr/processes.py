"""A pool of processes that each hold one object, for work that changes no state."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor

from azr.errors import UserError

T = TypeVar("T")

_held: Any = None


class Processes:
    """Each process holds `make(*arguments)`. If one dies, all restart and the work is redone."""

    def __init__(self, count: int, make: Callable[..., object], *arguments: Any) -> None:
        self._count, self._recipe = count, (make, arguments)
        self._pool = self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(kill_workers=True)

    async def call(self, method: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Return `method(held, *args, **kwargs)`."""
        for _ in range(2):
            pool = self._pool
            try:
                return await asyncio.wrap_future(pool.submit(_call, method, args, kwargs))
            except BrokenProcessPool:
                if pool is self._pool:
                    self._pool = self._start()
        raise UserError(
            "A process that checks and labels tasks died twice on the same work. The machine may "
            "be out of memory: lower sandbox.workers."
        )

    def _start(self) -> ProcessPoolExecutor:
        one_thread = {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}
        pool = ProcessPoolExecutor(
            self._count, initializer=_hold, initargs=self._recipe, env=one_thread
        )
        pool.submit(int)  # so that they start now, while the model loads
        return pool


def _hold(make: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    global _held
    for stop in (signal.SIGINT, signal.SIGTERM):  # the trainer decides when the work stops
        signal.signal(stop, lambda *_: None)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _held = make(*arguments)


def _end_with_parent() -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _call(method: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    return method(_held, *args, **kwargs)
