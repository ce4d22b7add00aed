"""Progress on stderr: a live panel in a terminal, and plain lines anywhere else."""

import re
import time
from collections import deque
from statistics import fmean
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from azr.data.text import duration, printable
from azr.types import Metrics

_TASK_LINES = 10
_HEADLINES = r"[^/]+/reward|learner/supervised_loss|critic/error"
_COUNT_SECONDS = 15  # between lines of progress, where there is no live panel


class Display:
    """Shows progress and messages. Text from a model is never read as markup."""

    def __init__(self, steps: int = 0, console: Console | None = None) -> None:
        self._steps = steps
        self._console = console or Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._step = 0
        self._ends_at: float | None = None
        self._step_seconds: deque[float] = deque(maxlen=10)
        self._metrics: Metrics = {}
        self._task = ""
        self._count, self._counted_at = "", time.monotonic()
        self._phase, self._phase_began = "starting", time.monotonic()
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            refresh_per_second=1,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message)), soft_wrap=True)

    def warn(self, message: str) -> None:
        self._console.print(Text(printable(f"Warning: {message}"), "yellow"), soft_wrap=True)

    def phase(self, name: str) -> None:
        self._phase, self._phase_began, self._count = name, time.monotonic(), ""

    def count(self, what: str, done: int, total: int) -> None:
        self._count = printable(f"{what} {done}/{total}")
        # A training run prints a line for each step, so it needs no other sign of progress.
        needs_line = not self._live.is_started and not self._steps
        if needs_line and time.monotonic() - self._counted_at > _COUNT_SECONDS:
            self._counted_at = time.monotonic()
            self.say(self._count)

    def begin_step(self, step: int, seconds_left: float | None = None) -> None:
        """`seconds_left` is the time for training, if the run has a limit."""
        self._step = step - 1
        self._ends_at = None if seconds_left is None else time.monotonic() + seconds_left

    def show_scores(self, step: int, results: dict[str, dict[str, Any]]) -> None:
        for name, result in results.items():
            self.say(f"{name} at step {step}: {result['pass@1']:.1%} of {result['n']}")

    def finish_step(self, metrics: Metrics, samples: list[dict[str, Any]], seconds: float) -> None:
        self._step, self._metrics = self._step + 1, metrics
        self._step_seconds.append(seconds)
        new = [sample["task"] for sample in samples if sample.get("new") and "task" in sample]
        if task := max(
            new, key=lambda task: (task["message"] is None, len(task["program"])), default=None
        ):
            self._task = printable(
                task["text"]
                if "text" in task
                else f"{task['program']}\n\nf({task['inputs'][0]}) == {task['outputs'][0]}"
            )
        parts = [f"step {self._step}/{self._last_step}"]
        if self._kinds:
            rates = (f"{kind} {'/'.join(self._rates(kind))}" for kind in self._kinds)
            parts += ["valid/solved: " + "  ".join(rates), f"{len(new)} new"]
        shown = (name for name in metrics if re.fullmatch(_HEADLINES, name))
        parts += (f"{name} {metrics[name]:.3g}" for name in shown)
        self.say("  ".join([*parts, f"{duration(seconds)}, {self._time_left()}"]))
        if task and not self._live.is_started:
            self.say(f"  {' '.join(self._task.split())[:160]}")

    @property
    def _kinds(self) -> list[str]:
        return [
            name.split("/")[1] for name in self._metrics if re.fullmatch("buffer/.*/tasks", name)
        ]

    def _rates(self, kind: str) -> list[str]:
        shares = map(self._metrics.get, (f"propose/{kind}/valid", f"solve/{kind}/correct"))
        return ["-" if share is None else f"{share:.0%}" for share in shares]

    @property
    def _last_step(self) -> int:
        """Under a time limit, this is an estimate."""
        if self._ends_at is None:
            return self._steps
        left = max(0, self._ends_at - time.monotonic())
        further = round(left / fmean(self._step_seconds)) if self._step_seconds else 1
        return min(self._steps, self._step + further)

    def _time_left(self) -> str:
        if not (recent := self._step_seconds):
            return "time left unknown"
        return f"{duration((self._last_step - self._step) * fmean(recent))} left"

    def _render(self) -> RenderableType:
        doing = f"{self._phase} for {duration(time.monotonic() - self._phase_began)}"
        if self._count:
            doing += f": {self._count}"
        if not self._steps:
            return Text(doing)
        heading = Table.grid(padding=(0, 2))
        heading.add_row(
            f"step {self._step}/{self._last_step}",
            ProgressBar(self._last_step, self._step, 24),
            doing,
            self._time_left(),
        )
        if not self._kinds:
            return heading
        rates = Table("kind", "valid proposals", "solved", "in buffer", box=None, pad_edge=False)
        for kind in self._kinds:
            size = str(self._metrics.get(f"buffer/{kind}/tasks", "-"))
            rates.add_row(kind, *self._rates(kind), size)
        lines = self._task.splitlines()
        if len(lines) > _TASK_LINES:
            lines = [*lines[: _TASK_LINES - 2], "...", lines[-1]]
        task = Text("\n".join(lines) or "none yet", no_wrap=True, overflow="ellipsis")
        return Group(heading, rates, Panel(task, title="a recent task", title_align="left"))
