"""The queue in front of the workers. Its only refusal is 504, which verl tries again."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request
from prometheus_client import CollectorRegistry, Gauge, Histogram

T = TypeVar("T")

_BUCKETS = (0.002, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60)


class WorkQueue:
    """Runs jobs on a fixed number of threads, and reports the queue's metrics to Prometheus."""

    def __init__(self, workers: int, registry: CollectorRegistry) -> None:
        self._slots = asyncio.Semaphore(workers)
        self._threads = ThreadPoolExecutor(workers, "azr-service")
        self._waiting = Gauge("azr_sandbox_waiting", "Jobs in the queue", registry=registry)
        self._running = Gauge("azr_sandbox_running", "Jobs on a worker", registry=registry)
        self._waited = Histogram(
            "azr_sandbox_wait_seconds", "Time in the queue", buckets=_BUCKETS, registry=registry
        )
        self._worked = Histogram(
            "azr_sandbox_job_seconds", "Time on a worker", buckets=_BUCKETS, registry=registry
        )

    async def run(self, request: Request, job: Callable[[], T], patience: float | None = None) -> T:
        """Run a job once a worker is free. `patience` is the longest wait, in seconds."""
        try:
            with self._waiting.track_inprogress(), self._waited.time():
                async with asyncio.timeout(patience):
                    await self._slots.acquire()
        except TimeoutError:
            raise HTTPException(504, f"no worker was free within {patience:g} s") from None
        try:
            if await request.is_disconnected():  # else abandoned jobs would feed an overload
                raise HTTPException(499, "the client left")
            with self._running.track_inprogress(), self._worked.time():
                return await asyncio.get_running_loop().run_in_executor(self._threads, job)
        finally:
            self._slots.release()
