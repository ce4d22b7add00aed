"""Writing a run folder, while training."""

import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from azr.config.inputs import PLUGIN
from azr.config.schema import PROPOSER_SCRATCH, Config
from azr.data.bundled import bundled
from azr.data.files import append_lines, write_json, write_lines, write_whole
from azr.data.lock import hold
from azr.plugins import source_of
from azr.runs.alerts import MetricAlerts
from azr.runs.checkpoints import step_name
from azr.runs.coverage import COVERAGE_FILE, coverage
from azr.runs.digest import digest
from azr.runs.history import History, Stage
from azr.runs.resuming import find_start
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
        hold(self.path, stack, "run.dir")
        for scratch in (".weights", PROPOSER_SCRATCH):
            stack.callback(shutil.rmtree, self.path / scratch, ignore_errors=True)
        self._now = Stage.of(config, from_step=1)
        self._start = find_start(self, config, self._now, is_restart)
        self.resumes_from = self._start.step
        self.last_logged = -1
        self.best_step: int | None = None  # the first with the highest score on `eval.best`
        self._best_score = -1.0
        self._alerts = MetricAlerts(config.run.steps, config.run.minutes)

    def begin(self, facts: dict[str, Any]) -> None:
        """Record the new stage, and put away what came after the checkpoint that it starts from."""
        for warning in self._start.warnings:
            self._progress.warn(warning)
        for note in self._start.notes:
            self._progress.say(note)
        start = self.resumes_from
        self._set_aside_later_steps()
        if not self._start.is_complete:
            write_json(self.path / "run.json", self._new_record(facts))
            write_whole(self.path / "config.yaml", self._config.to_yaml())
        self.id = self.record()["id"]
        self._forget_after(start if start > self.first_step else -1)
        trackers = Trackers(self._config, self._config.track.id or self.id, start, self._progress)
        self._trackers = self._stack.enter_context(trackers)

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

    def has_export(self, step: int) -> bool:
        has_weights = (self.model / "config.json").exists() and any(
            self.model.glob("*.safetensors")
        )
        return (
            has_weights
            and self.record().get("exported", step if self._start.is_complete else None) == step
        )

    def end_at(self, step: int) -> None:
        """Make this the run's last step, since its time is up."""
        self._config.run.steps = step
        write_json(self.path / "run.json", self.record() | {"out_of_time": step})
        write_whole(self.path / "config.yaml", self._config.to_yaml())

    def note_export(self, step: int) -> None:
        write_json(self.path / "run.json", self.record() | {"exported": step})

    def set_aside_export(self) -> None:
        """Move the exported models away, so that `model/` is the newest or is absent."""
        if aside := self._set_aside(self._exports):
            self._progress.say(f"The model that was exported earlier is now in {aside}.")

    def restore(self) -> tuple[Path, dict[str, Any]]:
        """Return the checkpoint to start from, with its state. A new fork's is its parent's."""
        checkpoints = (self._start.parent or self).checkpoints
        state = checkpoints.state(self.resumes_from)
        self.checkpoints.prune(self._config.run.keep_checkpoints, self.best_step)
        self._write_buffers(state)
        return checkpoints.path(self.resumes_from), state

    def _new_record(self, facts: dict[str, Any]) -> dict[str, Any]:
        start, earlier = self.resumes_from, self.record() if self.exists else {}
        parent = self._start.parent
        resumes = bool(start and not parent)
        history = (parent or self).history() if start else History([])
        history = history.continued(replace(self._now, from_step=start + 1, prompt=facts["prompt"]))
        packages = {name: version(name) for name in ("azr", "torch", "transformers", "numpy")}
        record = {
            "format": RUN_FORMAT,
            "id": earlier.get("id") or secrets.token_hex(6),
            "versions": packages,
            **facts,
            "plugins": self._keep_plugins(history),
            "bundled_at": str(bundled("")),
            "resumed_from": earlier.get("resumed_from", []),
        }
        if resumes and start < self._config.run.steps:
            record["resumed_from"].append(start)
        if resumes:
            record |= {
                key: earlier[key] for key in ("parent", "exported", "out_of_time") if key in earlier
            }
        if parent:
            record["parent"] = {
                "id": parent.record()["id"],
                "step": start,
                "checkpoint": str(parent.checkpoints.path(start).resolve()),
                "digest": parent.checkpoints.digest(start),
            }
        return record | {"history": history.to_json()}

    def _keep_plugins(self, history: History) -> list[dict[str, Any]]:
        """Copy each plug-in's source into the folder. Return each version, with its first step."""
        for name, source in filter(None, map(source_of, self._config.plugins)):
            (self.path / "plugins").mkdir(exist_ok=True)
            (self.path / f"plugins/{sha256(source).hexdigest()[:12]}-{name}").write_bytes(source)
        versions = []
        for entry in history.to_json():
            for key, checksum in entry.get("inputs", {}).items():
                if key.startswith(PLUGIN) and checksum:
                    copies = (
                        f"plugins/{f.name}" for f in self.path.glob(f"plugins/{checksum[:12]}-*")
                    )
                    place = {"source": next(copies, None), "from_step": entry["from_step"]}
                    versions.append({"name": key.removeprefix(PLUGIN), "sha256": checksum} | place)
        return versions

    def _note(self, row: Metrics) -> list[str]:
        self.last_logged = int(row["step"])
        score = row.get(f"eval/{self._config.eval.best}/pass@1", -1)
        if self.last_logged > self.first_step and score > self._best_score:
            self.best_step, self._best_score = self.last_logged, score
        return self._alerts.note(row)

    def _write_buffers(self, state: dict[str, Any]) -> None:
        """Write the task buffers for reading and for use as seeds. Resuming does not use them."""
        buffers = state["environments"].get("selfplay", {}).get("buffers", {})
        for kind, rows in buffers.items():
            write_lines(self.path / "buffers" / f"{Path(kind).name}.jsonl", rows)
        if offered := self.record().get("topics"):
            every_row = (row for rows in buffers.values() for row in rows)
            write_json(self.path / COVERAGE_FILE, coverage(offered, every_row))

    @property
    def _exports(self) -> list[Path]:
        return [path for path in (self.model, self.path / "proposer") if path.exists()]

    def _set_aside_later_steps(self) -> None:
        """Move away what came after the resumed step. Only an unsaved step's samples are lost."""
        start = self.resumes_from
        later = [self.checkpoints.path(step) for step in self.checkpoints.steps() if step > start]
        if later:
            later += [*self._exports, *self._after("samples", start)]
        # An evaluation that was not logged may be half done. A run that starts again has none.
        logged = [int(row["step"]) for row in self.metrics() if row["step"] <= start]
        is_resumed = start and not self._start.parent
        later += self._after("eval", max(logged, default=-1) if is_resumed else -1)
        if aside := self._set_aside(later):
            for name in ("config.yaml", "run.json", "metrics.jsonl", "tasks.jsonl"):
                if (self.path / name).exists():
                    shutil.copy(self.path / name, aside)
            self._progress.say(f"What came after step {start} is now in {aside}.")

    def _set_aside(self, paths: Sequence[Path]) -> Path | None:
        if not paths:
            return None
        aside = next(p for n in count(1) if not (p := self.path / f"set-aside-{n}").exists())
        for path in paths:
            (target := aside / path.relative_to(self.path)).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.rename(target)
        return aside

    def _after(self, part: str, step: int) -> list[Path]:
        """Return the entries that azr has named for later steps."""
        found = (
            (re.fullmatch(r"step-(\d+)(\.jsonl)?", p.name), p) for p in self.path.glob(f"{part}/*")
        )
        return [path for name, path in found if name and int(name[1]) > step]

    def _forget_after(self, step: int) -> None:
        for name in ("tasks.jsonl", "metrics.jsonl"):
            write_lines(self.path / name, (row for row in self.log(name) if row["step"] <= step))
        for row in self.metrics():
            self._note(row)
        for path in self._after("samples", step):
            path.unlink()
