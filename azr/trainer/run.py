"""What surrounds the algorithm in each step: logging, evaluating, saving and stopping."""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from azr.config.schema import Config
from azr.errors import LostWorkerError, StoppedError
from azr.evaluation.scores import metrics_of
from azr.runs.folder import RunFolder
from azr.trainer.checkpointer import Checkpointer
from azr.trainer.clock import Clock
from azr.trainer.monitor import Monitor, StepLog
from azr.trainer.scoring import Scoring
from azr.types import Metrics

T = TypeVar("T")

_POLL_SECONDS = 0.1


@dataclass
class Run:
    """Does the bookkeeping of a run, so that `loop.py` holds only the algorithm."""

    config: Config
    folder: RunFolder
    monitor: Monitor
    checkpointer: Checkpointer
    scoring: Scoring
    stop: "StopSignal"
    clock: Clock

    async def start(self, prepare: Callable[[], Awaitable[None]]) -> None:
        """Restore any checkpoint, call `prepare`, and score a new run's starting model."""
        step = self.folder.resumes_from
        self._metrics: Metrics = await self.checkpointer.restore() if step else {}
        self.clock.resume(self.folder.metrics())
        await self.stop.unless_asked(prepare())
        await self.stop.unless_asked(self.scoring.prepare())
        if self.folder.last_logged < step:  # it may have been stopped while it was evaluating
            await self._evaluate_and_log(step)
        if step < self.config.run.steps and not self.clock.has_time_for_a_step():
            self.monitor.warn(
                f"run.minutes={self.config.run.minutes:g} leaves no time to train, so the run "
                "takes one short step, and ends late. Raise it, or lower eval.limit."
            )

    @asynccontextmanager
    async def step(self, step: int) -> AsyncIterator[StepLog]:
        """Time one step and record its log. If the step is stopped, save the one before it."""
        log = self.monitor.begin_step(step, self.clock.seconds_left)
        try:
            yield log
        except StoppedError:  # this is raised only while the weights are as they were
            await self.checkpointer.save()
            raise
        self._metrics = self.monitor.finish_step(log)
        log.samples = [{"step": step} | sample for sample in log.samples]
        self.folder.set_aside_export()
        self.folder.write_samples(step, log.samples)
        self.checkpointer.mark(step, self._metrics)
        self.clock.note(self._metrics | {"perf/learning_seconds": self.monitor.learning_seconds})
        if step < self.config.run.steps and not self.clock.has_time_for_a_step():
            self.folder.end_at(step)

    async def unless_stopped(self, work: Awaitable[T]) -> T:
        """Await work that changes no weight. If it fails or is stopped, save the last step."""
        async with self.saving_on_failure():
            return await self.stop.unless_asked(work)

    @asynccontextmanager
    async def saving_on_failure(self) -> AsyncIterator[None]:
        """Save the last step if this block, which must change no weight, fails."""
        try:
            yield
        except LostWorkerError:  # nothing can be saved without the worker
            raise
        except Exception:
            await self.checkpointer.save()
            raise

    async def evaluate_and_save_if_due(self, step: int) -> Metrics:
        """Return the step's metrics, with any scores."""
        metrics = await self._evaluate_and_log(step)
        await self.checkpointer.save_if_due()
        return metrics

    async def _evaluate_and_log(self, step: int) -> Metrics:
        config, metrics = self.config, self._metrics
        is_due = config.run.is_due(step, config.eval.every)
        if step == self.folder.first_step:
            is_due, metrics = config.eval.at_start, {}
        if is_due:
            self.monitor.phase("evaluating")
            results = await self.unless_stopped(self.scoring.score(step))
            self.monitor.display.show_scores(step, results)
            metrics = metrics | metrics_of(results)
        metrics = metrics | self.monitor.take_timings()
        self.folder.write_metrics(step, metrics)
        self.clock.note(metrics)
        return metrics


class StopSignal(threading.Event):
    """Set by Ctrl-C or SIGTERM, so that the run can stop at a point where it can be saved."""

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch the signals, if this is the main thread. A second Ctrl-C quits at once."""

        def handle(number: int, _: object) -> None:
            if self.is_set() and number == signal.SIGINT:
                raise KeyboardInterrupt
            if not self.is_set():
                self.set()
                os.write(2, b"\nSaving and stopping. Press Ctrl-C again to quit at once.\n")

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        previous = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

    async def unless_asked(self, work: Awaitable[T]) -> T:
        """Await the work, or cancel it and raise StoppedError once the signal has come."""
        task = asyncio.ensure_future(work)
        while not (self.is_set() or task.done()):
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        if not self.is_set():
            return task.result()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)  # the signal may have ended a helper
        raise StoppedError
