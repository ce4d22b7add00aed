"""One call of a program's `f`, in a process of its own."""

import signal
from contextlib import suppress
from dataclasses import dataclass

from azr_sandbox.forkserver import Exit
from azr_sandbox.literals import read_value
from azr_sandbox.pool import Flavour, Pool
from azr_sandbox.syntax import ParseError
from azr_sandbox.values import NotPlainError, render


@dataclass(frozen=True)
class Limits:
    """The time and memory that one run of a program may use.

    `cpu_seconds` limits its CPU time. A program that sleeps for that long is stopped too.
    `memory_mb` limits its address space, in MiB. A value out of range raises ValueError.
    """

    cpu_seconds: float = 2.0
    memory_mb: int = 1024

    def __post_init__(self) -> None:
        if not (0 < self.cpu_seconds <= 86_400 and 0 < self.memory_mb <= 1 << 30):
            raise ValueError(f"limits must be positive and finite: {self}")

    def for_job(self) -> dict[str, float]:
        """Return the limits as the fields of a worker's job, with the memory in bytes."""
        return {"cpu_seconds": self.cpu_seconds, "memory_bytes": int(self.memory_mb) << 20}


@dataclass(frozen=True)
class Call:
    """A program and the input to call its `f` with."""

    sources: tuple[str, ...]  # run in order, in one namespace
    input: str  # known to be one argument list
    literal: bool  # if not, the input is evaluated among the program's names


@dataclass(frozen=True)
class Returned:
    """The result of a call that returned: the value, and its text as a literal."""

    value: object
    text: str
    literal_input: str  # a literal equal to an input that was not one, or "" if there is none


@dataclass(frozen=True)
class Failed:
    """The result of a call that gave no value: a one-word cause, and a reason to show."""

    cause: str
    reason: str
    exception: str | None = None  # the bare class name, if the program raised


def execute(pool: Pool, call: Call, limits: Limits, hash_seed: int = 0) -> Returned | Failed:
    return _read_exit(pool.run(vars(call) | limits.for_job(), _flavour(call), hash_seed), limits)


def _flavour(call: Call) -> Flavour:
    text = "".join(call.sources) + call.input
    if "import" not in text:
        return "bare"
    return "numpy" if "numpy" in text else "library"


def _read_exit(ended: Exit, limits: Limits) -> Returned | Failed:
    if ended.breach == "cpu":
        return Failed("timeout", f"ran for more than {limits.cpu_seconds:g} s of CPU time")
    if ended.breach == "blocked":
        return Failed("timeout", f"was blocked for more than {limits.cpu_seconds:g} s")
    match ended.report.decode(errors="replace").split("\0", 2):
        case ["returned", text, literal_input] if ended.code == 0:
            try:
                value = read_value(text)
                # Written again here, because a program can put what it likes in its report.
                return Returned(value, render(value), literal_input)
            except (ParseError, NotPlainError) as error:
                return Failed("not_plain", f"the result cannot be read back: {error}")
        case ["raised", name, message]:
            return Failed("raised", f"raised {name}: {message}".removesuffix(": ")[:300], name)
        case ["not_plain" | "forbidden" as cause, reason, _]:
            return Failed(cause, reason[:300])
        case ["memory", _, _]:
            return Failed("memory", f"needed more than {limits.memory_mb} MB of memory")
        case ["no_function", _, _]:
            return Failed("no_function", "defines no function f")
    how = f"status {ended.code}"
    with suppress(ValueError):
        how = signal.Signals(-ended.code).name
    return Failed("crashed", f"ended with {how} and no result")
