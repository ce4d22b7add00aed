"""An evaluation's folder: responses as they come, and results at the end."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from azr.data.files import read_json, read_lines, to_line, write_json, write_lines
from azr.errors import UserError
from azr.evaluation.scores import GradedProblem, Results

EVALUATION_FORMAT = 1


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
        if held is None and (
            taken := [*self.path.glob("*.jsonl"), *self.path.glob("results.json")]
        ):
            raise UserError(
                f"output={self.path} is no evaluation's, yet holds {taken[0].name}. "
                "Choose another folder."
            )
        if held is not None and not ("responses" in held and "responses" in settings):
            if held.get("weights") in ("", "None"):  # older folders record no Hub commit
                held["weights"] = settings.get("weights")
            for key in held | settings:
                if held.get(key) != settings.get(key) and self.benchmarks():
                    raise UserError(
                        f"output={self.path} holds an evaluation with {key}={held.get(key)}, "
                        f"not {settings.get(key)}. Choose another folder."
                    )
        try:
            write_json(self.path / "settings.json", {"format": EVALUATION_FORMAT, **settings})
        except OSError as error:
            raise UserError(f"output={self.path} cannot be written: {error.strerror}.") from None

    def benchmarks(self) -> list[str]:
        return sorted(file.stem for file in self.path.glob("*.jsonl"))

    def rows(self, benchmark: str) -> list[GradedProblem]:
        """Read a benchmark's graded problems, skipping any half line that an interruption left."""
        path = self.file(benchmark)
        if not path.exists():
            return []
        return [line.fields for line in read_lines(path) if not line.problem]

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
        write_json(self.path / "results.json", self.results() | results)

    def file(self, benchmark: str) -> Path:
        return self.path / f"{benchmark}.jsonl"

    def settings(self) -> dict[str, Any] | None:
        if not (self.path / "settings.json").exists():
            return None
        settings = read_json(self.path / "settings.json")
        if settings.pop("format", 0) > EVALUATION_FORMAT:
            raise UserError(f"{self.path} was written by a newer azr. Upgrade to use it.")
        return settings
