"""Sending metrics to a tracking service. A tracker's failure never stops training."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Protocol

from azr.config.schema import Config
from azr.episode import Metrics, Progress


class Tracker(Protocol):
    def log(self, step: int, metrics: Metrics) -> None: ...

    def close(self) -> None: ...


class _WeightsAndBiases:
    def __init__(self, config: Config, run_id: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._run = wandb.init(
            project=config.track.project,
            name=config.track.name or config.run.path.name,
            id=run_id,
            resume="allow",
            dir=config.run.path,
            config=asdict(config),
            settings=wandb.Settings(console="off", quiet=True, init_timeout=60),
        )
        # Its own step may never go back, as ours does after a resume.
        self._run.define_metric("*", step_metric="step")

    def log(self, step: int, metrics: Metrics) -> None:
        self._run.log({"step": step, **metrics})

    def close(self) -> None:
        self._run.finish()


_TRACKERS: dict[str, Callable[[Config, str], Tracker]] = {"wandb": _WeightsAndBiases}


class Trackers:
    """Those of `track.to`. One that fails is dropped, with a warning."""

    def __init__(self, config: Config, run_id: str, progress: Progress) -> None:
        self._progress = progress
        self._trackers: dict[str, Tracker] = {}
        for name in config.track.to:
            with self._dropping(name):
                self._trackers[name] = _TRACKERS[name](config, run_id)

    def log(self, step: int, metrics: Metrics) -> None:
        for name, tracker in list(self._trackers.items()):
            with self._dropping(name):
                tracker.log(step, metrics)

    def close(self) -> None:
        for name, tracker in list(self._trackers.items()):
            with self._dropping(name):
                tracker.close()

    @contextmanager
    def _dropping(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._trackers.pop(name, None)
            hint = f" Run `pip install 'azr[{name}]'`." * isinstance(error, ImportError)
            self._progress.warn(f"Not logging to {name}: {error}.{hint} metrics.jsonl has it all.")
