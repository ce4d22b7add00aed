"""What the public functions return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class TrainResult:
    """`before` and `after` map each benchmark to its results, as in `EvalResult`."""

    run_dir: Path
    model_dir: Path
    steps: int
    before: dict[str, dict[str, Any]]
    after: dict[str, dict[str, Any]]
    summary: str


@dataclass(frozen=True)
class EvalResult:
    """`results` maps each benchmark to `{"pass@1", "interval", "n", ...}`, as on disk."""

    output_dir: Path
    results: dict[str, dict[str, Any]]
    summary: str
