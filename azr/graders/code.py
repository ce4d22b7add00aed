"""Grading programs in the sandbox, where a solution and the expected values never meet.

Tests run in one process, against a proxy that notes their calls. The solution answers those calls
in another. Then the tests run again, and the proxy replays the answers as plain data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from azr.graders.confined import wire
from azr_sandbox import Limits
from azr_sandbox.rows import Verifier
from azr_sandbox.scripts import Script

_MEMORY_MB = 4096
_TEST_SECONDS = 180.0  # an MBPP+ reference takes over a minute on a slow core
# EvalPlus's rule for a solution's time.
_LEAST_SECONDS, _REFERENCE_FACTOR = 10.0, 8
_MAX_ROUNDS = 200  # without a reference, a loop over calls shows one more in each round

Outcomes = Mapping[str, tuple[str, str]]


class BrokenTestsError(ValueError):
    """Raised when the tests are at fault, so that they cannot judge any solution."""


class FailedError(Exception):
    """Raised when the solution raised, ran out of time, ended early or gave no plain data."""


@dataclass(frozen=True)
class Tests:
    """The tests of one function."""

    source: str  # statements, comparisons or test functions that fail unless `function` is right
    function: str
    reference: str = ""  # a right solution, if there is one. The tests see its other names


class CodeGrader:
    """Runs solutions in the sandbox: against tests, on arguments, or on standard input."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier = verifier
        self._first_round = lru_cache(256)(self._find_calls)

    def passes(self, program: str, tests: Tests) -> bool:
        calls, seconds = self._first_round(tests)
        outcomes: dict[str, tuple[str, str]] = {}
        try:
            for _ in range(_MAX_ROUNDS):
                answers = self._answer(program, tests.function, calls, seconds, abridge=True)
                outcomes.update(zip(calls, answers, strict=True))
                failure, calls, _ = self._test(tests, outcomes)
                if not calls:
                    return failure is None
        except FailedError:
            return False
        raise BrokenTestsError(f"without a reference, tests may loop over {_MAX_ROUNDS} calls")

    def call(
        self, program: str, function: str, arguments: Sequence[Sequence[Any]], seconds: float
    ) -> list[Any]:
        """Call the expression `function` on each argument list. Raises FailedError."""
        calls = [wire.to_text((tuple(args), {})) for args in arguments]
        outcomes = self._answer(program, function, calls, seconds, abridge=False)
        if any(status != "returned" for status, _ in outcomes):
            raise FailedError
        try:
            return [wire.from_text(text) for _, text in outcomes]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise FailedError from None

    def output(self, program: str, stdin: str, seconds: float) -> str:
        """Run a script and return what it prints. Raises FailedError."""
        result = self._verifier.run_script(
            Script(_encodable(program), stdin), Limits(seconds, _MEMORY_MB)
        )
        if result.code or result.breach:
            raise FailedError
        return result.stdout

    def _find_calls(self, tests: Tests) -> tuple[list[str], float]:
        try:
            failure, calls, seconds = self._test(tests, {})
            job = {"tests": tests.source, "function": tests.function}
            can_fail = bool(tests.reference) or self._run("sceptic", job, _TEST_SECONDS)
        except FailedError as error:
            raise BrokenTestsError(f"the tests do not run: {error}") from None
        if not calls:
            why = f"raise {failure} before they call" if failure else "never call"
            raise BrokenTestsError(f"the tests {why} {tests.function}")
        if not can_fail:
            raise BrokenTestsError(
                f"the tests pass whatever {tests.function} returns; make them assert its results"
            )
        return calls, max(_LEAST_SECONDS, _REFERENCE_FACTOR * seconds)

    def _test(self, tests: Tests, outcomes: Outcomes) -> tuple[str | None, list[str], float]:
        job = {"tests": tests.source, "function": tests.function, "reference": tests.reference}
        return self._run("tester", job | {"outcomes": outcomes}, _TEST_SECONDS)

    def _answer(
        self, program: str, function: str, calls: list[str], seconds: float, abridge: bool
    ) -> list[tuple[str, str]]:
        job = {"program": program, "function": function, "calls": calls, "abridge": abridge}
        outcomes = self._run("caller", job, seconds)
        # A solution can write what it likes here.
        if not (isinstance(outcomes, list) and len(outcomes) == len(calls)):
            raise FailedError
        for outcome in outcomes:
            if not (isinstance(outcome, tuple) and list(map(type, outcome)) == [str, str]):
                raise FailedError
        return outcomes

    def _run(self, script: str, job: Mapping[str, Any], seconds: float) -> Any:
        files = {f"confined/{name}.py": _source(name) for name in ("wire", "suite", script)}
        result = self._verifier.run_script(
            Script(
                f"from confined.{script} import main\nmain()",
                files=files | {"job": wire.dumps(job)},
                fetch=["result"],
            ),
            Limits(seconds, _MEMORY_MB),
        )
        try:
            return wire.loads(result.files.get("result", b""))
        except ValueError:
            raise FailedError(result.breach or result.stderr.strip().rpartition("\n")[2]) from None


@cache
def _source(name: str) -> bytes:
    return Path(wire.__file__).with_name(f"{name}.py").read_bytes()


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
