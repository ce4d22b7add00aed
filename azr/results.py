"""What the public functions return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class TrainResult:
    """`before` and `after` map each benchmark to `{"pass@1", "n", "interval", "kinds"}`."""

    run_dir: Path
    model_dir: Path
    steps: int
    before: dict[str, dict[str, Any]]
    after: dict[str, dict[str, Any]]
    summary: str
