"""What a program does, as seen from running it on many inputs in one process.

A study earns no reward and makes no label: only its verdicts do, which come from validation.
"""

import ast
import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from azr_sandbox.execution import Limits, flavour_of
from azr_sandbox.literals import are_literal_arguments, read_value
from azr_sandbox.pool import Pool, Preparation
from azr_sandbox.probes import PROBES, Type, probes_of, type_of
from azr_sandbox.syntax import ParseError, parse_argument_list
from azr_sandbox.validation import Program
from azr_sandbox.verdict import Verdict

_MAX_SECONDS = 1.0
_MAX_ARGUMENTS = 12
_LONG_OUTPUT, _ECHO = 48, "an argument"


@dataclass(frozen=True)
class Study:
    """A program, its task's input, and `others` to try it on.

    The most telling of the others are validated, until `validate` of them are valid. With
    `profile`, the program is also run on inputs that all programs share, and reduced to its core.
    """

    program: str
    input: str
    others: tuple[str, ...] = ()
    validate: int = 0
    profile: bool = True


@dataclass(frozen=True)
class Trial:
    """One call of a program."""

    input: str
    outcome: str = "?"  # `=` and a digest of the value, `!` and an exception's name, or unknown
    branches: str = ""  # equal for calls that took the same ones
    length: int = 0  # of the value, in characters, roughly
    is_echo: bool = False  # whether the value was one of the arguments

    @property
    def returned(self) -> bool:
        return self.outcome.startswith("=")


@dataclass(frozen=True)
class Findings:
    """The result of a study. What a slow program left no time for is missing."""

    own: Trial
    others: tuple[Trial, ...] = ()  # each the least like those before it
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # by input
    ignores_input: bool = False
    signature: str | None = None  # a digest of the outcomes of the shared inputs
    # Whether those show all that the program does. If not, others may have the same signature.
    is_told_apart: bool = False
    core: str | None = None  # the program without the parts that change no outcome

    @classmethod
    def from_mapping(cls, fields: Mapping[str, Any]) -> Self:
        """Read what `dataclasses.asdict` gave."""
        parts: dict[str, Any] = {
            "own": Trial(**fields["own"]),
            "others": tuple(Trial(**trial) for trial in fields["others"]),
            "verdicts": {given: Verdict(**v) for given, v in fields["verdicts"].items()},
        }
        return cls(**{**fields, **parts})


def run_study(pool: Pool, study: Study, limits: Limits) -> Findings:
    """Raises SandboxError if the sandbox itself fails."""
    program = Program(pool, [study.program], limits)
    if program.refusal(study.input):
        return Findings(Trial(study.input))
    others = [given for given in study.others if not program.refusal(given)]
    job: dict[str, Any] = {"program": study.program, "input": study.input, "others": others}
    arguments = _arguments(program, study.input) if study.profile else None
    types = [_type_of(value) for _, value in arguments or ()]
    if arguments is not None:
        job["arguments"] = [
            {"keyword": keyword, "value": value, "probes": probes_of(t) if t else [value] * PROBES}
            for (keyword, value), t in zip(arguments, types, strict=True)
        ]
        job |= {"order": sorted(range(len(types)), key=lambda n: repr(types[n])), "probes": PROBES}
    job |= replace(limits, cpu_seconds=min(limits.cpu_seconds, _MAX_SECONDS)).for_job()
    prepared = Preparation(flavour_of(study.program, study.input, *others), studies=True)
    ended = pool.attempt(lambda server: server.run(job), prepared)

    findings = _read_findings(ended.report, [study.input, *others], types)
    candidates = [trial.input for trial in findings.others if trial.returned]
    # Few fail, so a few spare ones are enough.
    verdicts = program.validate(candidates[: study.validate + 2], study.validate)
    return replace(findings, verdicts=verdicts)


def _read_findings(lines: bytes, inputs: list[str], types: list[Type | None]) -> Findings:
    """Read the worker's report, in which a program can put what it likes."""
    report: dict[str, Any] = {}
    for line in lines.split(b"\n"):
        with suppress(ValueError, TypeError, RecursionError):
            report |= json.loads(line)
    findings = Findings(Trial(inputs[0]))
    with suppress(KeyError, IndexError, TypeError, ValueError, OverflowError):
        own, *others = (
            Trial(given, str(outcome), str(branches), int(length), bool(is_echo))
            for given, (outcome, branches, length, is_echo) in zip(
                inputs, report["trials"], strict=True
            )
        )
        findings = Findings(own, _most_telling_first(own, others))
        # An argument that is no literal was never changed, so nothing is known about it.
        findings = replace(findings, ignores_input=report["live"] == [] and all(types))
        seen = ([types[place] for place in report["live"]], report["shared"])
        digest = hashlib.blake2b(repr(seen).encode(), digest_size=7).digest()
        findings = replace(findings, signature=f"{int.from_bytes(digest):014x}")
        is_told_apart = bool(report["is_told_apart"]) and len(set(report["shared"]) - {"!"}) > 1
        findings = replace(findings, core=str(report["core"]), is_told_apart=is_told_apart)
    return findings


def _most_telling_first(own: Trial, others: list[Trial]) -> tuple[Trial, ...]:
    """Put new outcomes first, then new branches. Long outputs, which cost tokens, come last.

    Of the inputs that give one outcome the shortest leads, as the best answer to "which input?".
    """
    shortest = {t.outcome: t for t in sorted(others, key=lambda t: len(t.input), reverse=True)}
    seen: Counter[str] = Counter()

    def staleness(trial: Trial) -> tuple[int, ...]:
        return (
            trial.length > _LONG_OUTPUT,
            seen[trial.outcome],
            trial is not shortest[trial.outcome],
            seen[_ECHO] if trial.is_echo else 0,
            seen[trial.branches],
        )

    ordered, left = [own], dict(enumerate(others))
    while left:
        last = ordered[-1]
        seen.update([last.outcome, last.branches, *([_ECHO] if last.is_echo else [])])
        ordered.append(left.pop(min(left, key=lambda place: staleness(left[place]))))
    return tuple(ordered[1:])


def _arguments(program: Program, given: str) -> list[tuple[str, str]] | None:
    """Split an input into (`keyword=` or "", source) pairs, as literals if possible."""
    if not are_literal_arguments(given):
        given = program.validate([given], 1)[given].literal_input or given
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
