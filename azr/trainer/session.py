"""A run from its start to its end, one step at a time."""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from azr.cluster.start import EventLoop
from azr.config.schema import Config
from azr.errors import LOADING_REMEDY, LostWorkerError, RunError, StoppedError, explained_shortages
from azr.runs.display import Display
from azr.runs.report.page import refresh_report
from azr.runs.result import result_of
from azr.trainer.build import build
from azr.trainer.loop import train_step
from azr.types import StepResult, TrainResult

T = TypeVar("T")
Callback = Callable[[StepResult], object]

_GRPO_NEG = (
    "grpo_neg has no published definition that we could find, so this one is ours: GRPO, less "
    "algorithm.mean_penalty in a group where no reward is above 0."
)


class Session:
    """A run whose workers are up, until `stack` closes. After an error it takes no more calls."""

    def __init__(
        self, config: Config, display: Display, stack: ExitStack, is_restart: bool = False
    ) -> None:
        if config.algorithm.estimator == "grpo_neg" and not is_restart:
            display.say(_GRPO_NEG)
        with explained_shortages(LOADING_REMEDY):
            self._training = build(config, display, stack, is_restart)
        self._loop = stack.enter_context(closing(EventLoop(self._training.setup.sandbox)))
        self._run, self.has_failed = self._training.run, False
        self.decode = self._training.setup.prompts.style.encoder.decode
        self.step = self._run.folder.resumes_from  # the last one that has ended
        self._call(self._training.begin())

    @property
    def steps_left(self) -> int:
        return self._run.config.run.steps - self.step

    def take_step(self) -> StepResult:
        training = self._training
        result = self._call(
            train_step(self.step + 1, self._run, training.rollouts, training.models)
        )
        self.step += 1
        return result

    def train(self, callbacks: Sequence[Callback]) -> None:
        """Take the remaining steps, or fewer if a callback returns True."""
        while self.steps_left:
            with self._run.stop.listening():  # also between steps, so that a stop is never lost
                result = self.take_step()
                try:
                    answers = [callback(result) for callback in callbacks]
                except BaseException:
                    self.save()
                    raise
            if any(answer is True for answer in answers):
                return

    def save(self) -> None:
        self._call(self._run.checkpointer.save())

    def finish(self) -> TrainResult:
        """Save and export the models as they are now."""
        folder = self._run.folder
        self.save()
        self._call(self._training.export(self.step))
        if folder.resumes_from == self.step:  # no checkpoint has written the report
            refresh_report(folder, self._run.monitor)
        self._training.uploads.send_model()
        return result_of(folder, folder.first_step, self.step, folder.best_step)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        self.has_failed = True
        try:
            with explained_shortages(LOADING_REMEDY), self._run.stop.listening():
                result = self._loop.run(work)
        except StoppedError:
            step = self._run.checkpointer.saved_step
            raise KeyboardInterrupt(
                f"Step {step} is saved." if step else "No step had ended."
            ) from None
        self.has_failed = False
        return result


def run_training(config: Config, callbacks: Sequence[Callback] = ()) -> TrainResult:
    """Train to the last step, restarting up to `run.restarts` times if a worker is lost."""
    with Display(config.run.steps) as display:
        restarts = 0
        while True:
            try:
                with ExitStack() as stack:
                    session = Session(config, display, stack, is_restart=restarts > 0)
                    session.train(callbacks)
                    return session.finish()
            except LostWorkerError as error:
                if restarts == config.run.restarts:
                    raise RunError(
                        f"{error} The run has used its run.restarts={restarts}. "
                        "The same command resumes it."
                    ) from None
                restarts += 1
                display.warn(f"{error} Restarting, {restarts} of {config.run.restarts}.")
