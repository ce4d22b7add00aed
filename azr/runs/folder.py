"""Writing a run folder, while training."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from azr.config.schema import PROPOSER_SCRATCH, Config
from azr.data.bundled import bundled
from azr.data.files import append_lines, write_json, write_lines, write_whole
from azr.errors import UserError
from azr.plugins import source_of
from azr.runs.alerts import MetricAlerts
from azr.runs.checkpoints import step_name
from azr.runs.digest import digest
from azr.runs.resuming import PRESETS_VERSION, find_start
from azr.runs.stored import RUN_FORMAT, StoredRun
from azr.runs.trackers import Trackers
from azr.types import Metrics, Progress


class RunFolder(StoredRun):
    """Writes a run's folder during training.

    It holds the folder's lock until `stack` closes. Nothing in the folder changes before `begin`.
    """

    def __init__(
        self, config: Config, progress: Progress, stack: ExitStack, is_restart: bool = False
    ) -> None:
        super().__init__(Path(config.run.dir).expanduser())
        self._config, self._progress, self._stack = config, progress, stack
        stack.callback(os.close, _lock(self.path))
        for scratch in (".weights", PROPOSER_SCRATCH):
            stack.callback(shutil.rmtree, self.path / scratch, ignore_errors=True)
        self._start = find_start(self, config, is_restart)
        self.resumes_from = self._start.step
        self._parent = self.record().get("parent") if self.exists else None
        if parent := self._start.parent:
            checkpoint = str(parent.checkpoints.path(self.resumes_from).resolve())
            self._parent = {
                "id": parent.record()["id"],
                "step": self.resumes_from,
                "checkpoint": checkpoint,
            }
        self.first_step: int = self._parent["step"] if self._parent else 0
        self.last_logged = -1
        self.best_step: int | None = None  # the first with the highest score on `eval.best`
        self._best_score = -1.0
        self._alerts = MetricAlerts()

    def begin(self, facts: dict[str, Any]) -> None:
        """Write the config, and forget what came after the checkpoint that the run resumes from."""
        start, earlier = self.resumes_from, self.record() if self.exists else {}
        for damage in self._start.damages:
            self._progress.warn(f"{damage} It is passed over.")
        for note in self._start.notes:
            self._progress.say(note)
        self._set_aside_later_checkpoints()
        packages = {name: version(name) for name in ("azr", "torch", "transformers", "numpy")}
        self.id = earlier.get("id") or secrets.token_hex(6)
        record = {"format": RUN_FORMAT, "id": self.id, "versions": packages, **facts}
        resumed = earlier.get("resumed_from", [])
        if self.first_step < start < self._config.run.steps:
            resumed.append(start)
        record["presets"] = (
            earlier.get("presets", 1) if start > self.first_step else PRESETS_VERSION
        )
        record["plugins"] = self._keep_plugins(earlier.get("plugins", []))
        if self._parent:
            record["parent"] = self._parent
        if "exported" in earlier:
            record["exported"] = earlier["exported"]
        write_json(
            self.path / "run.json",
            record | {"bundled_at": str(bundled("")), "resumed_from": resumed},
        )
        write_whole(self.path / "config.yaml", self._config.to_yaml())
        self._forget_after(start if start > self.first_step else -1)
        trackers = Trackers(self._config, self._config.track.id or self.id, start, self._progress)
        self._trackers = self._stack.enter_context(closing(trackers))

    def write_samples(self, step: int, samples: list[dict[str, Any]]) -> None:
        write_lines(self.path / "samples" / f"{step_name(step)}.jsonl", samples)
        tasks = digest(step, samples)
        append_lines(self.path / "tasks.jsonl", tasks)
        self._trackers.log_tasks(step, tasks)

    def write_metrics(self, step: int, metrics: Metrics) -> None:
        row = {"step": step, **metrics}
        append_lines(self.path / "metrics.jsonl", [row])
        self._trackers.log(step, metrics)
        for alert in self._note(row):
            self._progress.warn(alert)

    @contextmanager
    def saving(self, step: int, state: dict[str, Any]) -> Iterator[Path]:
        with self.checkpoints.saving(step, {"run_id": self.id, **state}) as checkpoint:
            yield checkpoint
        self.checkpoints.prune(self._config.run.keep_checkpoints, self.best_step)
        self._write_buffers(state)

    def note_export(self, step: int) -> None:
        write_json(self.path / "run.json", self.record() | {"exported": step})

    def restore(self) -> tuple[Path, dict[str, Any]]:
        """Return the checkpoint to start from, with its state. A new fork's is its parent's."""
        checkpoints = (self._start.parent or self).checkpoints
        state = checkpoints.state(self.resumes_from)
        self.checkpoints.prune(self._config.run.keep_checkpoints, self.best_step)
        self._write_buffers(state)
        return checkpoints.path(self.resumes_from), state

    def _keep_plugins(self, earlier: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Copy the source of each plug-in into the folder, and list from which step on it ran."""
        records = [record for record in earlier if record["from_step"] <= self.resumes_from]
        for path in self._config.plugins:
            name, source = source_of(path) or ("", b"")
            checksum = sha256(source).hexdigest() if name else None
            copy = f"plugins/{str(checksum)[:12]}-{name}" if name else None
            before = [record["sha256"] for record in records if record["name"] == path]
            if before[-1:] == [checksum]:
                continue
            if before:
                self._progress.warn(
                    f"{path} has changed since the checkpoint. run.json lists both."
                )
            if copy:
                (self.path / "plugins").mkdir(exist_ok=True)
                (self.path / copy).write_bytes(source)
            first = self.resumes_from + 1
            records.append({"name": path, "sha256": checksum, "source": copy, "from_step": first})
        return records

    def _note(self, row: Metrics) -> list[str]:
        self.last_logged = int(row["step"])
        score = row.get(f"eval/{self._config.eval.best}/pass@1", -1)
        if self.last_logged > self.first_step and score > self._best_score:
            self.best_step, self._best_score = self.last_logged, score
        return self._alerts.note(row)

    def _write_buffers(self, state: dict[str, Any]) -> None:
        """Write the task buffers for reading and for use as seeds. Resuming does not use them."""
        for kind, rows in state["environments"].get("selfplay", {}).get("buffers", {}).items():
            write_lines(self.path / "buffers" / f"{Path(kind).name}.jsonl", rows)

    def _set_aside_later_checkpoints(self) -> None:
        """Move the checkpoints after the resumed step to `set-aside-N`, with their model and logs.

        Nothing that took training is deleted.
        """
        steps = [step for step in self.checkpoints.steps() if step > self.resumes_from]
        if not steps:
            return
        aside = next(p for n in count(1) if not (p := self.path / f"set-aside-{n}").exists())
        (aside / "checkpoints").mkdir(parents=True)
        for name in ("config.yaml", "run.json", "metrics.jsonl", "tasks.jsonl"):
            if (self.path / name).exists():
                shutil.copy(self.path / name, aside)
        for path in (self.model, self.path / "proposer", *map(self.checkpoints.path, steps)):
            if path.exists():
                path.rename(aside / path.relative_to(self.path))
        self._progress.say(f"What came after step {self.resumes_from} is now in {aside}.")

    def _forget_after(self, step: int) -> None:
        for name in ("tasks.jsonl", "metrics.jsonl"):
            write_lines(self.path / name, (row for row in self.log(name) if row["step"] <= step))
        for row in self.metrics():
            self._note(row)
        for part, last in (("samples", step), ("eval", self.last_logged)):
            for path in self.path.glob(f"{part}/step-*"):
                if path.name >= step_name(last + 1):
                    remove = shutil.rmtree if path.is_dir() else os.unlink
                    remove(path)


def _lock(path: Path) -> int:
    try:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path / ".lock", os.O_CREAT | os.O_RDWR, 0o666)
    except OSError as error:
        raise UserError(
            f"run.dir={path} cannot be written: {error.strerror}. Choose another folder."
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise UserError(
            f"Another process is training in {path}. Stop it, or choose another run.dir."
        ) from None
    return descriptor
