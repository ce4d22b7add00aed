"""When a run is saved, and what is saved and restored."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from azr.config.schema import Config
from azr.runs.folder import RunFolder
from azr.trainer.models import Trainee
from azr.types import Metrics


class Stateful(Protocol):
    """A part of the run whose state goes into checkpoints."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Checkpointer:
    """Saves and restores the weights together with the state of the run's other parts.

    That state is copied after each step, so the next step can be abandoned halfway.
    """

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        models: Sequence[Trainee],
        parts: dict[str, Stateful],
        after_saving: Sequence[Callable[[int], None]],
    ) -> None:
        self._config, self._folder, self._models = config.run, folder, models
        # A user's loss can fail between two updates, when it is too late to save the step before.
        is_fragile = config.algorithm.loss != "ppo" and config.run.checkpoint_every
        self._every = 1 if is_fragile else config.run.checkpoint_every
        self._parts, self._after_saving = parts, after_saving
        self._step = self.saved_step = folder.resumes_from
        self._state: dict[str, Any] = {}
        self._saved_at = time.monotonic()

    def mark(self, step: int, metrics: Metrics) -> None:
        """Snapshot the parts' state. Call this as soon as a step has changed the weights."""
        self._step = step
        self._state = {name: part.state_dict() for name, part in self._parts.items()}
        self._state["metrics"] = {k: v for k, v in metrics.items() if not k.startswith("perf/")}

    async def save_if_due(self) -> None:
        config, minutes = self._config, (time.monotonic() - self._saved_at) / 60
        is_due = config.is_due(self._step, self._every)
        is_late = config.checkpoint_minutes and minutes >= config.checkpoint_minutes
        if is_due or is_late or self._step == self._folder.best_step:
            await self.save()

    async def restore(self) -> Metrics:
        """Load the checkpoint that the run resumes from, and return the metrics of its step."""
        checkpoint, state = self._folder.restore()
        for name in self._parts.keys() & state.keys():  # a fork may add a proposer
            self._parts[name].load_state_dict(state[name])
        for model in self._models:
            await model.restore(checkpoint, self._step)
        return state["metrics"]

    async def save(self) -> None:
        """Save the last step that was marked, unless it is saved already."""
        if self._step == self.saved_step:
            return
        with self._folder.saving(self._step, self._state) as checkpoint:
            for model in self._models:
                await model.save(checkpoint)
        self.saved_step, self._saved_at = self._step, time.monotonic()
        for action in self._after_saving:
            action(self._step)
