"""A task, and its row in a seed file."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from azr.types import derive_seed

SEED_FORMAT = 1
GROWN_FROM = "growth:"  # starts the source of a grown task, before its parent's id
ROW_TEXTS = (
    "format",
    "kind",
    "step",
    "snippet",
    "program",
    "original_snippet",
    "input",
    "output",
    "message",
    "source",
)
ROW_LISTS = ("inputs", "outputs", "imports", "data")
# Other programs write rows of these kinds too. Such a row needs an input, and its `data` is theirs.
_COMMON_KINDS = ("code_i", "code_o", "code_e", "code_f")


@dataclass(frozen=True)
class Task:
    """A program that defines `f`, with inputs and the outputs that it gave.

    Inputs and outputs are Python source, and an input is a whole argument list:

        azr.Task("def f(a, b): return a * b", inputs=("'x', 2",), outputs=("'xx'",))

    A task without outputs is a draft, which `TaskKind.verify` completes. An induction task has
    several pairs, and its `message` is the solver's hint. `step` is when it was proposed.

    In a `DomainKind`, the texts mean what the kind says, and `data` holds anything else as JSON.
    """

    program: str
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    message: str | None = None  # the hint of a task with several pairs
    step: int = field(default=0, compare=False)  # at which it was proposed
    own_part: str | None = None  # of a composite: the program without the parts that it builds on
    source: str | None = field(default=None, compare=False)  # what its proposer was grounded in
    data: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.data:  # as a checkpoint gives it back, so that a resumed run sees the same
            object.__setattr__(self, "data", json.loads(json.dumps(dict(self.data))))

    @cached_property
    def id(self) -> str:
        """A short digest of all that the task asks, which joins a proposal to its answers."""
        data = [json.dumps(self.data, sort_keys=True)] if self.data else []
        message = [{"message": self.message}] if self.message else []
        return f"{derive_seed(self.program, self.inputs, *data, *message):014x}"

    @property
    def parent(self) -> str | None:
        """The id of the task that this one was grown from, if it was."""
        is_grown = self.source and self.source.startswith(GROWN_FROM)
        return str(self.source).removeprefix(GROWN_FROM) if is_grown else None

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each input with its output."""
        return list(zip(self.inputs, self.outputs, strict=True))

    def to_row(self, kind: str | None) -> dict[str, Any]:
        """Return the task's row for a seed file. Without a kind, it serves every kind it fits."""
        row = {"format": SEED_FORMAT, "kind": kind, "step": self.step, "snippet": self.program}
        pairs: dict[str, Any]
        if self.message is None and len(self.inputs) == len(self.outputs) == 1:
            pairs = {"input": self.inputs[0], "output": self.outputs[0]}
        else:
            pairs = {"inputs": self.inputs, "outputs": self.outputs, "message": self.message}
        if self.data:
            pairs["data"] = self.data
        if self.own_part:
            pairs["original_snippet"] = self.own_part
        if self.source:
            pairs["source"] = self.source
        return row | pairs

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Read a seed file's row. Raises ValueError, naming the field, if it is malformed."""
        version = str(row.get("format"))
        if re.fullmatch(r"\d{1,9}", version) and int(version) > SEED_FORMAT:
            raise ValueError(f"seed format {row['format']!r:.20} needs a newer azr")
        program = _text(row, "program" if "program" in row and "snippet" not in row else "snippet")
        number = re.fullmatch(r"(\d{1,9})(\.0)?", str(row.get("step")))
        own_part = _text(row, "original_snippet", program)
        kind, data = row.get("kind"), row.get("data") or {}
        may_be_foreign = isinstance(kind, str) and kind and kind not in _COMMON_KINDS
        if isinstance(data, str):  # as a table holds it
            with suppress(ValueError, RecursionError):
                data = json.loads(data)
        if not may_be_foreign and not (version.isdigit() and isinstance(data, Mapping)):
            data = {}
        if not isinstance(data, Mapping):
            raise ValueError("the field 'data' must be an object")
        inputs: tuple[str, ...]
        outputs: tuple[str, ...]
        message = None
        if row.get("inputs") is None:
            has_none = may_be_foreign and row.get("input") is None
            inputs, outputs = (
                () if has_none else (_text(row, "input"),),
                (_text(row, "output", ""),),
            )
        else:
            inputs, outputs = _texts(row, "inputs"), _texts(row, "outputs")
            if not (inputs or may_be_foreign):
                raise ValueError("the field 'inputs' is empty")
            if row.get("message") is not None or kind == "code_f" or (not kind and inputs[1:]):
                message = _text(row, "message", "")
        step = int(number[1]) if number else 0
        source = row["source"] if isinstance(row.get("source"), str) else None
        return cls(
            program,
            inputs,
            outputs,
            message,
            step,
            own_part if own_part != program else None,
            source,
            data,
        )


@dataclass(frozen=True)
class Answer:
    """One of the solver's answers to a task. `text` is its whole reply."""

    text: str
    correct: bool
    read: str | None = None  # what the question's reader made of it, unless it was malformed


def _text(row: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = default if row.get(name) is None else row[name]
    if value is None:
        raise ValueError(f"the field '{name}' is missing")
    if not isinstance(value, str | int | float):
        raise ValueError(f"the field '{name}' must be text")
    return str(value)


def _texts(row: Mapping[str, Any], name: str) -> tuple[str, ...]:
    values = row.get(name) or []
    if not isinstance(values, list | tuple):
        raise ValueError(f"the field '{name}' must be a list")
    return tuple(_text({name: value}, name) for value in values)
