"""Sending metrics and samples to a tracking service. A tracker's failure never stops training."""

import math
import os
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import Any, Protocol, Self

from azr.config.schema import Config
from azr.types import Metrics, Progress

_COLUMNS = ["step", "kind", "task", "solve rate", "answer"]
_TABLE_ROWS = 16  # of each step


class Tracker(Protocol):
    """The interface of a tracking service."""

    def log(self, step: int, metrics: Metrics) -> None: ...

    def log_table(self, step: int, rows: list[list[Any]]) -> None: ...

    def close(self, failure: BaseException | None) -> None: ...


class Trackers:
    """Logs to every tracker in `track.to`. One that fails is dropped, with a warning."""

    def __init__(self, config: Config, run_id: str, start: int, progress: Progress) -> None:
        self._progress = progress
        self._trackers: dict[str, Tracker] = {}
        for name in config.track.to:
            with self._guarded(name):
                self._trackers[name] = _TRACKERS[name](config, run_id, start)

    def log(self, step: int, metrics: Metrics) -> None:
        self._tell_each(lambda tracker: tracker.log(step, metrics))

    def log_tasks(self, step: int, tasks: list[dict[str, Any]]) -> None:
        """Log an evenly spaced sample of the rows that `digest` made."""
        stride = max(1, math.ceil(len(tasks) / _TABLE_ROWS))
        rows = [_table_row(task) for task in tasks[::stride]]
        if rows:
            self._tell_each(lambda tracker: tracker.log_table(step, rows))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        self._tell_each(lambda tracker: tracker.close(failure))

    def _tell_each(self, tell: Callable[[Tracker], None]) -> None:
        for name, tracker in list(self._trackers.items()):
            with self._guarded(name):
                tell(tracker)

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (Exception, SystemExit) as error:
            self._trackers.pop(name, None)
            hint = ""
            if isinstance(error, ImportError):
                hint = f" Run `pip install 'azr[{name}]'`."
            self._progress.warn(f"Not logging to {name}: {error}.{hint} metrics.jsonl has it all.")


class _WeightsAndBiases:
    """Logs to Weights & Biases."""

    def __init__(self, config: Config, run_id: str, start: int) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._table = wandb.Table
        self._run = wandb.init(
            project=config.track.project,
            name=config.track.name or config.run.path.name,
            id=run_id,
            resume="allow",
            dir=config.run.path,
            config=asdict(config),
            settings=wandb.Settings(console="off", quiet=True, init_timeout=60),
        )
        # W&B's own step cannot decrease, but ours does after a resume.
        self._run.define_metric("*", step_metric="step")

    def log(self, step: int, metrics: Metrics) -> None:
        self._run.log({"step": step, **metrics})

    def log_table(self, step: int, rows: list[list[Any]]) -> None:
        self._run.log({"step": step, "samples": self._table(_COLUMNS, rows)}, commit=False)

    def close(self, failure: BaseException | None) -> None:
        self._run.finish(exit_code=1 if failure else 0)


class _TensorBoard:
    """Logs to TensorBoard event files in the run folder."""

    def __init__(self, config: Config, run_id: str, start: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        first = start + 1 if start else 0  # what was logged from there on is hidden
        self._writer = SummaryWriter(str(config.run.path / "tensorboard"), purge_step=first)

    def log(self, step: int, metrics: Metrics) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def log_table(self, step: int, rows: list[list[Any]]) -> None:
        # Indented, so that it is not read as Markdown.
        text = textwrap.indent(_as_text(rows), "    ", lambda line: True)
        self._writer.add_text("samples", text, step)

    def close(self, failure: BaseException | None) -> None:
        self._writer.close()


class _SwanLab:
    """Logs to SwanLab."""

    def __init__(self, config: Config, run_id: str, start: int) -> None:
        import swanlab

        self._text = swanlab.Text
        self._run = swanlab.init(
            project=config.track.project,
            name=config.track.name or config.run.path.name,
            id=run_id,
            resume="allow",
            log_dir=str(config.run.path / "swanlab"),
            config=asdict(config),
        )

    def log(self, step: int, metrics: Metrics) -> None:
        self._run.log(metrics, step=step)

    def log_table(self, step: int, rows: list[list[Any]]) -> None:
        self._run.log({"samples": self._text(_as_text(rows))}, step=step)

    def close(self, failure: BaseException | None) -> None:
        if failure:
            self._run.finish(state="crashed", error=type(failure).__name__)
        else:
            self._run.finish()


_TRACKERS: dict[str, Callable[[Config, str, int], Tracker]] = {
    "wandb": _WeightsAndBiases,
    "tensorboard": _TensorBoard,
    "swanlab": _SwanLab,
}


def _table_row(task: dict[str, Any]) -> list[Any]:
    calls = (f"f({given}) == {output}" for given, output in task.get("pairs", []))
    text = "\n".join([task.get("program") or task["question"], *calls])
    return [task["step"], task["kind"], text, task.get("solve_rate"), task["answers"][0]["text"]]


def _as_text(rows: list[list[Any]]) -> str:
    parts = (
        f"{kind}, {rate:.0%} solved\n{task}\n> {answer}" for _, kind, task, rate, answer in rows
    )
    return "\n\n".join(parts)
