"""Reading a run folder, which `docs/runs.md` describes, and a trained model's `azr.json`."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import yaml

from azr.config.stored import flat, nested, up_to_date
from azr.data.files import parse_lines, read_json, read_text, write_json
from azr.errors import UserError
from azr.runs.checkpoints import Checkpoints, step_name
from azr.runs.history import History
from azr.types import Metrics

RUN_FORMAT = 1

NOTE, NOTE_FORMAT = "azr.json", 1

_PHASE = re.compile(r"perf/(?!step_|.*_idle_).+_seconds")
_STEP = re.compile(r"step-(\d+)")


class StoredRun:
    """Reads a run's folder: its record, config, logs and checkpoints."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.checkpoints = Checkpoints(path / "checkpoints")

    @classmethod
    def of(cls, path: Path) -> "StoredRun":
        """Return the run in this folder, or the one that this checkpoint's folder belongs to."""
        is_checkpoint = _STEP.fullmatch(path.resolve().name) and not (path / "run.json").exists()
        run = cls(path.resolve().parent.parent if is_checkpoint else path)
        if is_checkpoint and not run.exists:
            raise UserError(f"{path}: a checkpoint must stay inside its run's folder.")
        run.record()
        return run

    @classmethod
    def holding(cls, path: Path) -> tuple["StoredRun", int]:
        """Return the run and step of a checkpoint's folder, or of a run's newest checkpoint."""
        run = cls.of(path)
        step = run.step_of(path)
        if not step:
            raise UserError(f"{path}: this run has saved no checkpoint.")
        if damage := run.checkpoints.damage(step):
            raise UserError(f"{damage} Name another of its checkpoints.")
        return run, step

    def step_of(self, path: Path) -> int:
        """Return the step of one of its checkpoints' folders, or for itself that of the newest."""
        name = _STEP.fullmatch(path.resolve().name)
        return (
            int(name[1]) if name and self.path != path else max(self.checkpoints.steps(), default=0)
        )

    @property
    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def record(self) -> dict[str, Any]:
        """Read `run.json`. Raise UserError if it is missing, damaged or of a newer format."""
        if not self.exists:
            raise UserError(f"{self.path} is not a run: it holds no run.json.")
        record = read_json(self.path / "run.json")
        if not isinstance(record.get("format"), int):
            raise UserError(f"{self.path / 'run.json'} is damaged, or is not azr's.")
        if record["format"] > RUN_FORMAT:
            raise UserError(f"{self.path} was written by a newer azr. Upgrade to use it.")
        return record

    def settings(self) -> dict[str, Any]:
        """Read `config.yaml` as nested plain data, with today's keys."""
        try:
            settings = yaml.safe_load(read_text(self.path / "config.yaml"))
        except (yaml.YAMLError, RecursionError):
            settings = None
        if not (isinstance(settings, dict) and isinstance(settings.get("run"), dict)):
            raise UserError(f"{self.path / 'config.yaml'} is damaged.")
        return nested(up_to_date(flat(settings), self.bundled_at))

    @property
    def bundled_at(self) -> str | None:
        """Where azr's own seeds and models were when the run's settings were stored."""
        return self.record().get("bundled_at") if self.exists else None

    def history(self) -> History:
        try:
            return History.read(self.record(), self.settings)
        except (KeyError, TypeError, AttributeError):
            raise UserError(f"{self.path / 'run.json'} is damaged, or is not azr's.") from None

    @property
    def first_step(self) -> int:
        """The step that it began after, which is 0 unless it is a fork."""
        return self.record().get("parent", {}).get("step", 0)

    @property
    def is_finished(self) -> bool:
        """Whether its exported model is that of its last step."""
        if not (self.exists and self.record() and self.model.is_dir()):
            return False
        last = self.settings()["run"]["steps"]
        return (
            self.checkpoints.steps()[-1:] in ([], [last])
            and self.record().get("exported", last) == last
        )

    def metrics(self) -> list[Metrics]:
        return list(self.log("metrics.jsonl"))

    def log(self, name: str, stride: int = 1) -> Iterator[dict[str, Any]]:
        """Yield the rows of a log file one at a time, or only every `stride`th row.

        Its last line may be half written, and is then left out.
        """
        with self._open(name) as file:
            wanted = (text if number % stride == 0 else "" for number, text in enumerate(file))
            for line in parse_lines(wanted):
                if isinstance(line.fields.get("step"), int):
                    yield line.fields
                elif not line.problem or any(map(str.strip, file)):
                    problem = line.problem or "it has no step"
                    raise UserError(
                        f"{self.path / name}, line {line.number}: {problem}. "
                        "Mend or remove the line."
                    )

    def count_rows(self, name: str) -> int:
        with self._open(name) as file:
            return sum(1 for text in file if text.strip())

    def _open(self, name: str) -> TextIO:
        path = self.path / name
        return path.open(encoding="utf-8", errors="replace") if path.exists() else io.StringIO()

    def evaluation(self, step: int) -> Path:
        return self.path / "eval" / step_name(step)


def seconds_of(row: Metrics) -> float:
    """Return the time that a row of the metrics accounts for, in all its phases."""
    return sum(value for name, value in row.items() if _PHASE.fullmatch(name))


def write_note(folder: Path, prompt: dict[str, Any]) -> None:
    """Write a model's `azr.json`, which records the prompt settings that it was trained with."""
    write_json(folder / NOTE, {"format": NOTE_FORMAT, "prompt": prompt})


def read_prompt(note: Path, scratch: Path) -> dict[str, Any]:
    """Read the `prompt.*` values of an `azr.json`. Their files go into `scratch`."""
    if not note.exists():
        return {}
    record = read_json(note)
    if record.get("format", 0) > NOTE_FORMAT:
        raise UserError(f"{note} was written by a newer azr. Upgrade to use this model.")
    prompt = {key: record.get("prompt", {}).get(key) for key in ("style", "chat", "template")}
    prompt["template_args"] = record.get("prompt", {}).get("template_args", {})
    if prompt["template"]:
        (scratch / "template.txt").write_text(prompt["template"], encoding="utf-8")
        prompt["template"] = str(scratch / "template.txt")
    prompt["worked_examples"] = record.get("prompt", {}).get("worked_examples", True)
    if wording := record.get("prompt", {}).get("wording"):
        roles: dict[str, dict[str, str]] = {}
        for name, text in wording.items():
            role, _, kind = name.partition("/")
            roles.setdefault(role, {})[kind] = text
        (scratch / "wording.yaml").write_text(yaml.safe_dump(roles), encoding="utf-8")
        prompt["wording"] = str(scratch / "wording.yaml")
    return prompt if prompt["style"] else {}
