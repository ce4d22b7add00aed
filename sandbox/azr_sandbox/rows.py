"""What the verifier is asked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from azr_sandbox.execution import Limits
from azr_sandbox.scripts import Script, ScriptResult
from azr_sandbox.study import Findings, Study
from azr_sandbox.verdict import Verdict

_RUNS = ("run", "run_e")  # the second labels a task with its exception, or NoError
KINDS = (*_RUNS, "code_i", "code_o", "code_e", "code_f")


@dataclass(frozen=True)
class Row:
    """A task to validate (`kind="run"`), or a task and an answer to grade.

    Only `code_f` takes more than one pair. Without `outputs`, the program is run to get them.
    """

    kind: str
    program: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    answer: str = ""

    @classmethod
    def from_mapping(cls, fields: Mapping[str, Any]) -> Self:
        """Read a row of `azr grade`. Raises ValueError, naming the field, if it is malformed."""
        kind = fields.get("kind")
        if kind not in KINDS:
            raise ValueError(f"'kind' must be one of {', '.join(KINDS)}, not {kind!r:.40}")
        program = _text(fields, "program" if _has(fields, "program") else "snippet")
        answer = _text(fields, "answer")
        inputs, outputs = (_texts(fields, name, kind == "code_f") for name in ("input", "output"))
        present = {
            "program": program is not None,
            "input": bool(inputs),
            "answer": answer is not None,
        }
        needed = (
            ["program", "input"] if kind in _RUNS or not outputs else _NEEDED_BESIDE_OUTPUT[kind]
        )
        for name in needed if kind in _RUNS else [*needed, "answer"]:
            if not present[name]:
                raise ValueError(f"a {kind} row needs '{name}'")
        if inputs and outputs and len(inputs) != len(outputs):
            raise ValueError(f"there are {len(inputs)} inputs but {len(outputs)} outputs")
        return cls(kind, program or "", inputs, outputs, answer or "")

    def to_dict(self) -> dict[str, Any]:
        row: dict[str, Any] = {"kind": self.kind, "program": self.program, "answer": self.answer}
        for name, texts in (("input", self.inputs), ("output", self.outputs)):
            if texts:
                row |= {f"{name}s": texts} if self.kind == "code_f" else {name: texts[0]}
        return row


_NEEDED_BESIDE_OUTPUT = {"code_i": ["program"], "code_o": [], "code_e": [], "code_f": ["input"]}


class Verifier(Protocol):
    """What `Sandbox` and `RemoteSandbox` both offer, on up to `workers` threads at once."""

    workers: int
    layers: dict[str, bool]

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        """Validate a Python task, or grade an answer to one."""
        ...

    def validate(self, program: str, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        """Validate a program on each input in turn, until at least `enough` are valid."""
        ...

    def study(self, study: Study) -> Findings:
        """Try a program on many inputs. Raise SandboxError if the sandbox itself fails."""
        ...

    def run_script(self, script: Script, limits: Limits) -> ScriptResult:
        """Run a whole script. Raise SandboxError if the sandbox itself fails."""
        ...

    def close(self) -> None:
        """Release its processes or connections."""
        ...


def _text(fields: Mapping[str, Any], name: str) -> str | None:
    return _as_text(fields[name], name) if _has(fields, name) else None


def _has(fields: Mapping[str, Any], name: str) -> bool:
    """Whether the field has a value. NaN is none, since pandas writes an empty cell as NaN."""
    value = fields.get(name)
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _texts(fields: Mapping[str, Any], name: str, may_be_many: bool) -> tuple[str, ...]:
    one = _text(fields, name)
    if not _has(fields, f"{name}s") or (one is not None and not may_be_many):
        return () if one is None else (one,)
    if not isinstance(many := fields[f"{name}s"], list | tuple):
        raise ValueError(f"'{name}s' must be a list")
    if len(many) > 1 and not may_be_many:
        raise ValueError(f"only a code_f row may have several '{name}s'")
    return tuple(_as_text(item, f"{name}s") for item in many)


def _as_text(value: object, name: str) -> str:
    if isinstance(value, str | int | float):
        return str(value)
    raise ValueError(f"'{name}' must be Python source in a string, not {type(value).__name__}")
