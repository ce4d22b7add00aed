"""What a program does, as seen from running it on many inputs in the sandbox."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from azr.tasks.probes import PROBES, Type, probes_of, type_of
from azr.tasks.shape import shape_of
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import Limits, SandboxError
from azr_sandbox.literals import are_literal_arguments, read_value
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.scripts import Script
from azr_sandbox.syntax import ParseError, parse_argument_list

BEHAVIOUR_FORMAT = 1

_LIMITS = Limits(cpu_seconds=1.0)
_MAX_ARGUMENTS = 12
_MAX_COMPARISONS = 4  # with programs of the same signature


@dataclass(frozen=True)
class Behaviour:
    """A fingerprint of what a program does, for finding programs that do the same."""

    signature: str  # a digest of its outputs on the shared inputs
    live: tuple[int, ...]  # the places of the arguments that matter, in the order of their types
    core_shape: str  # the shape that is left without the parts that change no output

    def to_text(self, task: Task) -> str:
        live = ",".join(map(str, self.live))
        return f"{_stamp(task)}:{self.signature}:{live}:{self.core_shape}"

    @classmethod
    def from_text(cls, text: object, task: Task) -> Self | None:
        """Parse what `to_text` wrote. Return None for another format, or if the task was edited."""
        match = re.fullmatch(r"(\w+:\w+):(\w+):([\d,]*):(\w+)", str(text))
        if match is None or match[1] != _stamp(task):
            return None
        return cls(match[2], tuple(map(int, filter(None, match[3].split(",")))), match[4])


class Detail(NamedTuple):
    """More about one call of a program."""

    branches: str = ""  # equal for calls that took the same ones
    length: int = 0  # of the value, in characters, roughly
    is_echo: bool = False  # whether the value was one of the arguments


@dataclass(frozen=True)
class Trials:
    """The outcomes of a program on its task's input and on other inputs.

    An outcome is `=` and a digest of the value, `!` and an exception's name, or `?` if unknown.
    """

    own: str  # the outcome of the task's own input
    others: dict[str, str]  # by input
    behaviour: Behaviour | None = None
    ignores_input: bool = False
    details: dict[str, Detail] = field(default_factory=dict)  # by input, the task's own too


def try_inputs(program: str, given: str, others: Sequence[str], verifier: Verifier) -> Trials:
    """Run a program on all the inputs in one sandbox call. Raises SandboxError if that fails."""
    job = {"program": program, "input": given, "others": others}
    return _trials(job, _run(job, verifier))


def examine(task: Task, others: Sequence[str], verifier: Verifier) -> Trials:
    """Do what `try_inputs` does, and also measure the behaviour unless the program is too slow."""
    job: dict[str, Any] = {"program": task.program, "input": task.inputs[0], "others": others}
    if (arguments := _arguments(task, verifier)) is None:
        return _trials(job, _run(job, verifier))
    types = [_type_of(value) for _, value in arguments]
    job["arguments"] = [
        {
            "keyword": keyword,
            "value": value,
            "probes": probes_of(type_) if type_ else [value] * PROBES,
        }
        for (keyword, value), type_ in zip(arguments, types, strict=True)
    ]
    job |= {"order": sorted(range(len(types)), key=lambda n: repr(types[n])), "probes": PROBES}
    report = _run(job, verifier)
    trials, live, behaviour = _trials(job, report), report.get("live"), None
    with suppress(KeyError, IndexError, TypeError, ParseError):  # the program can print anything
        signature = derive_seed([types[place] for place in report["live"]], report["shared"])
        core_shape = shape_of(report.get("core", task.program))
        behaviour = Behaviour(f"{signature:014x}", tuple(report["live"]), core_shape)
    # An argument that is no literal was never changed, so nothing is known about it.
    return replace(trials, behaviour=behaviour, ignores_input=live == [] and all(types))


class Catalogue:
    """An index of programs by behaviour, for telling whether a new one repeats any of them."""

    def __init__(self) -> None:
        self._by_signature: dict[str, dict[Task, Behaviour]] = {}

    def add(self, task: Task, behaviour: Behaviour) -> None:
        self._by_signature.setdefault(behaviour.signature, {})[task] = behaviour

    def remove(self, task: Task, behaviour: Behaviour) -> None:
        alike = self._by_signature.get(behaviour.signature, {})
        alike.pop(task, None)
        if not alike:
            self._by_signature.pop(behaviour.signature, None)

    def holds(self, task: Task, behaviour: Behaviour, verifier: Verifier) -> bool:
        """Whether a known program agrees with this one on the shared inputs and on both their own.

        The shared inputs alone would join programs that differ only on rare ones.
        """
        alike = reversed(self._by_signature.get(behaviour.signature, {}).items())
        likeliest = sorted(
            alike,
            key=lambda known: (
                known[0].program != task.program,
                known[0].outputs[0] != task.outputs[0],
                known[1].core_shape != behaviour.core_shape,
            ),
        )
        return any(
            known[0].program == task.program or _agree(known, (task, behaviour), verifier)
            for known in likeliest[:_MAX_COMPARISONS]
        )


def _stamp(task: Task) -> str:
    return f"{BEHAVIOUR_FORMAT}:{derive_seed(task.program, task.inputs[0]) % 16**8:08x}"


def _agree(one: tuple[Task, Behaviour], other: tuple[Task, Behaviour], verifier: Verifier) -> bool:
    def outcomes(own: tuple[Task, Behaviour], foreign: tuple[Task, Behaviour]) -> list[str]:
        """Run `own`'s program on its own input, and on the live arguments of `foreign`'s."""
        ours, theirs = (_arguments(task, verifier) or [] for task, _ in (own, foreign))
        for place, their_place in zip(own[1].live, foreign[1].live, strict=True):
            ours[place] = (ours[place][0], theirs[their_place][1])
        borrowed = ", ".join(keyword + value for keyword, value in ours)
        trials = try_inputs(own[0].program, own[0].inputs[0], [borrowed], verifier)
        return [trials.own, trials.others.get(borrowed, "?")]

    first = outcomes(one, other)
    return "?" not in first and first == outcomes(other, one)[::-1]


def _arguments(task: Task, verifier: Verifier) -> list[tuple[str, str]] | None:
    """Split a task's input into (`keyword=` or "", source) pairs, as literals if possible."""
    given = task.inputs[0]
    if not are_literal_arguments(given):
        verdict = verifier.grade(Row("run", task.program, (given,)))
        if verdict.verdict == "error":
            raise SandboxError(verdict.reason)
        given = verdict.literal_input or given
    try:
        call = parse_argument_list(given)
        arguments = [("", ast.unparse(argument)) for argument in call.args]
        arguments += [(f"{k.arg}=" if k.arg else "**", ast.unparse(k.value)) for k in call.keywords]
    except (ValueError, RecursionError):
        return None
    return arguments if len(arguments) <= _MAX_ARGUMENTS else None


def _type_of(source: str) -> Type | None:
    try:
        return type_of(read_value(source))
    except ParseError:
        return None


def _run(job: dict[str, Any], verifier: Verifier) -> dict[str, Any]:
    report: dict[str, Any] = {}
    script = Script(_prober(), json.dumps(job), read_only=True)
    for line in verifier.run_script(script, _LIMITS).stdout.split("\n"):
        with suppress(ValueError, TypeError, RecursionError):
            report |= json.loads(line)
    return report


def _trials(job: dict[str, Any], report: dict[str, Any]) -> Trials:
    try:
        own, *outcomes = map(str, report["outcomes"])
        details = [Detail(str(a), int(b), bool(c)) for a, b, c in report["details"]]
        return Trials(
            own,
            dict(zip(job["others"], outcomes, strict=True)),
            details=dict(zip([job["input"], *job["others"]], details, strict=True)),
        )
    except (KeyError, TypeError, ValueError, OverflowError):  # the program can print anything
        return Trials("?", {})


@cache
def _prober() -> str:
    return Path(__file__).with_name("prober.py").read_text(encoding="utf-8")
