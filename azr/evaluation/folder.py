"""An evaluation's folder: responses as they come, and results at the end."""

import json
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from azr.data.files import read_json, read_lines, to_line, write_json, write_lines
from azr.errors import UserError
from azr.evaluation.copies import joined
from azr.evaluation.scores import GradedProblem, Results, with_averages

EVALUATION_FORMAT = 2
INPUTS = "inputs"  # the part of the settings that format 1 lacks
_COMMIT_LENGTH = 40


def is_same_problem(one: GradedProblem, other: GradedProblem) -> bool:
    """Whether the digests that both rows have agree. Older rows have only that of the wording."""
    return all(one[key] == other[key] for key in {"digest", "task_digest"} & {*one} & {*other})


class EvalFolder:
    """Reads and writes one evaluation's settings, graded responses and results."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Make the folder this evaluation's, unless it holds responses that another one made."""
        held = self.settings()
        settings = json.loads(json.dumps(settings))
        if held is None or not held.keys() & {"model", "responses"}:
            ours = ("*.jsonl", "results.json", "settings.json")
            if taken := [file for pattern in ours for file in self.path.glob(pattern)]:
                raise UserError(
                    f"output={self.path} is no evaluation's, yet holds {taken[0].name}. "
                    "Choose another folder."
                )
        elif self.benchmarks() and not ("responses" in held and "responses" in settings):
            self._refuse_changes(self._upgraded(held, settings), settings)
        try:
            write_json(self.path / "settings.json", {"format": EVALUATION_FORMAT, **settings})
        except OSError as error:
            raise UserError(f"output={self.path} cannot be written: {error.strerror}.") from None

    def benchmarks(self) -> list[str]:
        return sorted(file.stem for file in self.path.glob("*.jsonl") if file.stat().st_size)

    def rows(self, benchmark: str) -> list[GradedProblem]:
        """Return one row for each graded problem, with the responses to all of its copies."""
        return joined(self.stored_rows(benchmark))

    def stored_rows(self, benchmark: str) -> list[GradedProblem]:
        """Read the newest row for each id, skipping any half line that an interruption left."""
        path = self.file(benchmark)
        if not path.exists():
            return []
        rows = [line.fields for line in read_lines(path) if not line.problem]
        if not all(isinstance(row.get("id"), str | int) and row.get("correct") for row in rows):
            raise UserError(
                f"{path} holds no verdicts. Score it into a new folder with `azr eval`."
            )
        return list({row["id"]: row for row in rows}.values())

    def results(self) -> Results:
        path = self.path / "results.json"
        return read_json(path) if path.exists() else {}

    def add(self, benchmark: str, row: GradedProblem) -> None:
        with self.file(benchmark).open("a", encoding="utf-8") as file:
            file.write(to_line(row))

    def write_rows(self, benchmark: str, rows: Sequence[GradedProblem]) -> None:
        write_lines(self.file(benchmark), rows)

    def write_results(self, results: Results) -> None:
        """Write the results, keeping those of other benchmarks that were scored here earlier."""
        write_json(self.path / "results.json", with_averages(self.results() | results))

    def set_aside(self) -> Path:
        """Copy the evaluation as it is now into a new folder inside this one."""
        names = (self.path / f"replaced-{number}" for number in count(1))
        (aside := next(path for path in names if not path.exists())).mkdir()
        for file in [*map(self.file, self.benchmarks()), *self.path.glob("*.json")]:
            shutil.copy2(file, aside)
        return aside

    def file(self, benchmark: str) -> Path:
        return self.path / f"{benchmark}.jsonl"

    def settings(self) -> dict[str, Any] | None:
        if not (self.path / "settings.json").exists():
            return None
        settings = read_json(self.path / "settings.json")
        if settings.pop("format", 0) > EVALUATION_FORMAT:
            raise UserError(f"{self.path} was written by a newer azr. Upgrade to use it.")
        return settings

    def _refuse_changes(self, held: dict[str, Any], settings: dict[str, Any]) -> None:
        old, new = ({**own, **own.get(INPUTS, {}), INPUTS: None} for own in (held, settings))
        for key in old | new:
            if old.get(key) != new.get(key):
                raise UserError(
                    f"output={self.path} holds an evaluation with {key}={old.get(key)!s:.200}, "
                    f"not {new.get(key)!s:.200}. Choose another folder."
                )

    def _upgraded(self, held: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
        """Fill in what format 1 did not record, if the model's files are as old as the folder.

        It knew a model on the Hub by its commit or not at all, and any other by its files' dates.
        """
        if INPUTS in held or INPUTS not in settings or "weights" not in held:
            return held
        held = held | {INPUTS: settings[INPUTS]}
        began = (self.path / "settings.json").stat().st_mtime_ns
        files = Path(held["model"]).expanduser().rglob("*.safetensors")
        if len(held["weights"]) < _COMMIT_LENGTH and all(
            file.stat().st_mtime_ns <= began for file in files
        ):
            held["weights"] = settings["weights"]
        return held
