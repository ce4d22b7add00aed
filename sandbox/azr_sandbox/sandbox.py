"""The verifier on this machine's cores."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from azr_sandbox.execution import Limits
from azr_sandbox.pool import Pool, available_cores
from azr_sandbox.rows import Row
from azr_sandbox.scripts import Script, ScriptResult, run_script
from azr_sandbox.study import Findings, Study
from azr_sandbox.verdict import Verdict
from azr_sandbox.verifier import Rules


class Sandbox:
    """Validates tasks and grades answers on this machine, running each program in confinement.

    Any number of threads may share one. Use it as a context manager, or call `close`.

    `workers` programs run at once (default: one per core), each within `limits`. `kernel=False`
    turns off Landlock and seccomp, and leaves only the portable floor, an audit hook.

    Where the kernel cannot confine a script's writes, `run_script` refuses all but `read_only`
    scripts. `unconfined_scripts=True` runs them under the floor, and so does `kernel=False`.

    The attribute `layers` says which of writes, reads, network, processes, signals and memory the
    kernel was seen to confine in a self-test.
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        limits: Limits | None = None,
        kernel: bool = True,
        unconfined_scripts: bool = False,
    ) -> None:
        if workers is not None and workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self.limits = limits or Limits()
        self._pool = Pool(workers or available_cores(), kernel, unconfined_scripts)
        self.workers = self._pool.workers
        self.layers = self._pool.layers

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        """Validate a task or grade an answer, given as `{kind, program, input, output, answer}`.

        The kinds `run` and `run_e` validate a task. `code_i`, `code_o`, `code_e` and `code_f` grade
        a predicted input, output, exception or function. Programs, inputs, outputs and answers are
        Python source in strings, and the program defines `f`.

        A malformed row raises ValueError. If the sandbox itself fails, the verdict is `error`.
        """
        row = row if isinstance(row, Row) else Row.from_mapping(row)
        return Rules(self._pool, self.limits).judge(row)

    def validate(self, program: str, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        """Give each input in turn the verdict of a `run` row, until `enough` of them are valid.

        It also stops at an input that runs out of time. Many inputs cost little more than one.
        """
        return Rules(self._pool, self.limits).validate(program, inputs, enough)

    def study(self, study: Study) -> Findings:
        """Try a program on many inputs. Raise SandboxError if the sandbox itself fails."""
        return Rules(self._pool, self.limits).study(study)

    def run_script(self, script: Script, limits: Limits) -> ScriptResult:
        """Run a whole script with its stdin and files. Raise SandboxError if the sandbox fails."""
        return run_script(self._pool, script, limits)

    def close(self) -> None:
        """End the worker processes, including any that are running a program."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
