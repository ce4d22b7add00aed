"""Calls of a program's `f`, in a process of their own."""

import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from azr_sandbox.forkserver import Exit
from azr_sandbox.literals import are_literal_arguments, read_value
from azr_sandbox.pool import Flavour, Pool
from azr_sandbox.syntax import ParseError
from azr_sandbox.values import NotPlainError, render

# Calls that share a process and need longer than this are made again, one at a time.
_SHARED_SECONDS = 0.25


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
class Calls:
    """A program and the inputs to call its `f` with."""

    sources: tuple[str, ...]  # run in order, in one namespace
    inputs: tuple[str, ...]  # each known to be one argument list
    may_share: bool = False  # whether no call can affect another, so that one process serves all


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


def execute(
    pool: Pool, calls: Calls, limits: Limits, hash_seed: int = 0
) -> Iterator[Returned | Failed]:
    """Yield each call's result, which is the same whether or not the calls share a process."""

    def run(inputs: tuple[str, ...], limits: Limits) -> Exit:
        job = {"sources": calls.sources, "inputs": [(i, are_literal_arguments(i)) for i in inputs]}
        return pool.run(job | limits.for_job(), flavour_of(*calls.sources, *inputs), hash_seed)

    left = calls.inputs
    if calls.may_share and len(left) > 1:
        brief = replace(limits, cpu_seconds=min(limits.cpu_seconds, _SHARED_SECONDS))
        for report in _reports(run(left, brief)):
            result = _read_report(report, limits)
            if result is None or report[0] == "memory":  # earlier calls may have taken some of it
                break
            yield result
            left = left[1:]
    for given in left:
        yield _read_exit(run((given,), limits), limits)


def flavour_of(*sources: str) -> Flavour:
    text = "".join(sources)
    if "import" not in text:
        return "bare"
    return "numpy" if "numpy" in text else "library"


def _reports(ended: Exit) -> list[tuple[str, str, str]]:
    """Split what a worker wrote into whole reports, each of three fields that end in a null."""
    fields = ended.report.decode(errors="replace").split("\0")[:-1]
    return list(zip(fields[0::3], fields[1::3], fields[2::3], strict=False))


def _read_exit(ended: Exit, limits: Limits) -> Returned | Failed:
    if ended.breach == "cpu":
        return Failed("timeout", f"ran for more than {limits.cpu_seconds:g} s of CPU time")
    if ended.breach == "blocked":
        return Failed("timeout", f"was blocked for more than {limits.cpu_seconds:g} s")
    reports = _reports(ended)
    if ended.code == 0 and reports and (result := _read_report(reports[0], limits)):
        return result
    how = f"status {ended.code}"
    with suppress(ValueError):
        how = signal.Signals(-ended.code).name
    return Failed("crashed", f"ended with {how} and no result")


def _read_report(report: tuple[str, str, str], limits: Limits) -> Returned | Failed | None:
    match report:
        case ["returned", text, literal_input]:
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
    return None
