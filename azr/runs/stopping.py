"""Ctrl-C and SIGTERM, as a request to stop where the run can still be saved."""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from azr.errors import StoppedError

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Stop(threading.Event):
    @contextmanager
    def listening(self) -> Iterator[None]:
        """Only the main thread can. A second Ctrl-C does not wait."""

        def handle(number: int, _: object) -> None:
            if self.is_set() and number == signal.SIGINT:
                raise KeyboardInterrupt
            if not self.is_set():
                self.set()
                os.write(2, b"\nSaving and stopping. Press Ctrl-C again to quit at once.\n")

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        theirs = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in theirs.items():
                signal.signal(number, handler or signal.SIG_DFL)

    async def unless_asked(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        while not (self.is_set() or task.done()):
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        if not self.is_set():
            return task.result()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)  # the signal may have ended a helper
        raise StoppedError
