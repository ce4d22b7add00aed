"""When a run is saved, and what is saved and restored."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from azr.cluster.workers import Workers, sync_weights
from azr.config.schema import RunConfig
from azr.runs.folder import RunFolder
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
        config: RunConfig,
        folder: RunFolder,
        workers: Workers,
        parts: dict[str, Stateful],
        after_saving: Sequence[Callable[[int], None]],
    ) -> None:
        self._config, self._folder, self._workers = config, folder, workers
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
        is_due = config.is_due(self._step, config.checkpoint_every)
        is_late = config.checkpoint_minutes and minutes >= config.checkpoint_minutes
        if is_due or is_late or self._step == self._folder.best_step:
            await self.save()

    async def restore(self) -> Metrics:
        """Load the checkpoint that the run resumes from, and return the metrics of its step."""
        state = self._folder.restore(self._step)
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        sampler, learner = self._workers
        await sampler.sleep()
        await learner.load(self._folder.checkpoints.path(self._step))
        await sync_weights(learner, sampler, version=self._step)
        return state["metrics"]

    async def save(self) -> None:
        """Save the last step that was marked, unless it is saved already."""
        if self._step == self.saved_step:
            return
        with self._folder.saving(self._step, self._state) as checkpoint:
            await self._workers.learner.save(checkpoint)
        self.saved_step, self._saved_at = self._step, time.monotonic()
        for action in self._after_saving:
            action(self._step)
