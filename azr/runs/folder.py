"""A run is a folder. `docs/runs.md` describes what is in it."""

import fcntl
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from azr.bundled import bundled
from azr.config.checks import options
from azr.config.schema import Config
from azr.episode import Metrics, Progress
from azr.errors import UserError
from azr.jsonl import read_lines, read_text, to_line, write_json, write_lines, write_whole
from azr.runs.checkpoints import Checkpoints, step_name
from azr.runs.trackers import Trackers

RUN_FORMAT = 1

_OURS = ("config.yaml", "metrics.jsonl", "buffers", "checkpoints", "eval", "model", "samples")
# A run that changed one of these would be another run, or would not notice the change.
_FIXED_KEYS = (
    "model.path",
    "model.revision",
    "run.seed",
    "ablation",
    "mix.environments",
    "mix.warmup",
    "learner.lora.rank",
    "learner.lora.targets",
    "learner.lora.alpha",
    "critic.path",
    "selfplay.kinds",
    "selfplay.seeds",
    "prompt.style",
    "eval.benchmarks",
    "eval.limit",
    "eval.best",
)


class RunFolder:
    """Holds the folder's lock until it is closed. Nothing in it changes before `begin`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.path = Path(config.run.dir).expanduser()
        self.model = self.path / "model"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._trackers: Trackers | None = None
        self._lock = _lock(self.path)
        try:
            self._record = self._read_record()
            self.resumes_from = max(self.checkpoints.steps(), default=0)
            self._changes = self._check_resume() if self.resumes_from else []
        except BaseException:
            os.close(self._lock)
            raise

    def begin(self, facts: dict[str, Any], progress: Progress) -> None:
        """Write the config, and forget what came after the checkpoint that the run resumes from."""
        start = self.resumes_from
        resumed = 0 < start < self._config.run.steps
        if resumed:
            progress.say(f"Resuming {self.path} from step {start}.")
        if self._changes:
            progress.say(f"Changed since the checkpoint: {'; '.join(self._changes)}.")
        packages = {name: version(name) for name in ("azr", "torch", "transformers", "numpy")}
        record: dict[str, Any] = {
            "format": RUN_FORMAT,
            "id": self._record.get("id") or secrets.token_hex(6),
            "versions": packages,
            "bundled_at": str(bundled("")),
            **facts,
        }
        record["resumed_from"] = self._record.get("resumed_from", []) + [start] * resumed
        write_json(self.path / "run.json", record)
        write_whole(self.path / "config.yaml", self._config.to_yaml())
        self._forget_from(start + 1 if start else 0)
        self._trackers = Trackers(self._config, self._config.track.id or record["id"], progress)

    def log(self, step: int, metrics: Metrics) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(to_line({"step": step, **metrics}))
            file.flush()
            os.fsync(file.fileno())
        if self._trackers:
            self._trackers.log(step, metrics)

    def write_samples(self, step: int, samples: list[dict[str, Any]]) -> None:
        write_lines(self.path / "samples" / f"{step_name(step)}.jsonl", samples)

    def evaluation(self, step: int) -> Path:
        return self.path / "eval" / step_name(step)

    def best_step(self) -> int | None:
        """The first trained step with the highest score on `eval.best`."""
        if not self._config.eval.best:
            return None
        metric = f"eval/{self._config.eval.best}/pass@1"
        rows = [line.fields for line in read_lines(self.path / "metrics.jsonl")]
        scores = {row["step"]: row[metric] for row in rows if row["step"] and metric in row}
        return max(scores, key=scores.__getitem__, default=None)

    @contextmanager
    def saving(self, step: int, state: dict[str, Any]) -> Iterator[Path]:
        with self.checkpoints.saving(step, state) as checkpoint:
            yield checkpoint
        self.checkpoints.prune(self._config.run.keep_checkpoints, self.best_step())
        self._write_buffers(state)

    def restore(self, step: int) -> dict[str, Any]:
        state = self.checkpoints.state(step)
        self._write_buffers(state)
        return state

    def close(self) -> None:
        if self._trackers:
            self._trackers.close()
        shutil.rmtree(self.path / ".weights", ignore_errors=True)  # those on their way to an engine
        os.close(self._lock)

    def _write_buffers(self, state: dict[str, Any]) -> None:
        """A copy for people, and for use as seeds. A resume reads the checkpoint's own."""
        for kind, rows in state["environments"].get("selfplay", {}).get("buffers", {}).items():
            write_lines(self.path / "buffers" / f"{kind}.jsonl", rows)

    def _read_record(self) -> dict[str, Any]:
        path = self.path / "run.json"
        if not path.exists():
            if taken := [name for name in _OURS if (self.path / name).exists()]:
                raise UserError(
                    f"run.dir={self.path} is not a run, yet holds {taken[0]}. "
                    "Choose another folder."
                )
            return {}
        try:
            record: dict[str, Any] = json.loads(read_text(path))
            if record["format"] > RUN_FORMAT:
                raise UserError(f"{self.path} was written by a newer azr. Upgrade to resume it.")
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path} is damaged, or is not azr's. Choose another run.dir."
            ) from None
        if self.model.exists() and not self.checkpoints.steps():
            raise UserError(
                f"{self.path} holds a trained model but no checkpoint to resume from. "
                "Choose another run.dir."
            )
        return record

    def _check_resume(self) -> list[str]:
        """What has changed in the config. Raises UserError if that cannot be honoured."""
        if not self._config.run.resume:
            raise UserError(
                f"{self.path} holds a run, and run.resume=false. Choose another run.dir."
            )
        if self.resumes_from > self._config.run.steps:
            raise UserError(
                f"{self.path} is already at step {self.resumes_from}. "
                "Raise run.steps, or choose another run.dir."
            )
        stored = yaml.safe_load(read_text(self.path / "config.yaml"))
        changes = []
        for key, _, now in options(self._config):
            then = stored
            for part in key.split("."):
                then = then.get(part, now) if isinstance(then, dict) else now
            # A bundled file is the same file wherever azr is installed.
            same = str(then).replace(self._record["bundled_at"], str(bundled(""))) == str(now)
            if key != "run.dir" and not same:
                adds_critic = key == "algorithm.estimator" and now == "gae"
                if key in _FIXED_KEYS or adds_critic:
                    raise UserError(
                        f"{self.path} was started with {key}={then}, not {now}. "
                        "Choose another run.dir for a new run."
                    )
                changes.append(f"{key} from {then} to {now}")
        return changes

    def _forget_from(self, step: int) -> None:
        metrics = self.path / "metrics.jsonl"
        if metrics.exists():  # its last line may be half written
            write_lines(
                metrics,
                [m.fields for m in read_lines(metrics) if m.fields.get("step", step) < step],
            )
        for path in (*self.path.glob("samples/step-*"), *self.path.glob("eval/step-*")):
            if path.name >= step_name(step):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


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
