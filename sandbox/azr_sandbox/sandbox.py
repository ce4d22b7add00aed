"""The verifier on this machine's cores."""

from collections.abc import Mapping
from typing import Any, Self

from azr_sandbox.execution import Limits
from azr_sandbox.pool import Pool, available_cores
from azr_sandbox.rows import Row, Verdict
from azr_sandbox.scripts import Script, ScriptResult, run_script
from azr_sandbox.verifier import Rules


class Sandbox:
    """Validates tasks and grades answers. Any number of threads may share one.

    `workers` programs run at once (default: one per core). `kernel=False` leaves only the portable
    floor. `layers` says what the kernel was seen to stop.
    """

    def __init__(
        self, *, workers: int | None = None, limits: Limits | None = None, kernel: bool = True
    ) -> None:
        if workers is not None and workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self.workers = workers or available_cores()
        self.limits = limits or Limits()
        self._pool = Pool(self.workers, kernel)
        self.layers = self._pool.layers

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        """Judge a row `{kind, program, input, output, answer}`. A malformed one is a ValueError."""
        row = row if isinstance(row, Row) else Row.from_mapping(row)
        return Rules(self._pool, self.limits).judge(row)

    def run_script(self, script: Script, limits: Limits) -> ScriptResult:
        return run_script(self._pool, script, limits)

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
