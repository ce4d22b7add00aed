"""Tasks from our own grammar, for seeds and for the held-out sets. No model takes part."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from azr.domains.python import grammar
from azr.domains.python.kind import run_valid
from azr.errors import RejectedError, raise_if_ours
from azr.tasks.kind import DomainKind
from azr.tasks.task import Task
from azr_sandbox.rows import Verifier
from azr_sandbox.syntax import parse_program

_START_WEIGHTS = {
    grammar.TEXT: 7,
    grammar.NUMBERS: 6,
    grammar.WORDS: 2,
    grammar.NUMBER: 2,
    grammar.TABLE: 3,
}
_PARAMETER_CHANCE = 0.3  # that one of a program's constants becomes a second parameter
_INPUTS = 32
_MAX_FAILURES = 1000  # in a row
_MAX_OUTPUT_CHARACTERS = 48
_EMPTY = ("''", "[]", "{}")


@dataclass(frozen=True)
class Generated:
    """A generated program, with random inputs for it."""

    program: str
    inputs: list[str]


def generate_tasks(
    kind: DomainKind, verifier: Verifier, random: Random, operations: range
) -> Iterator[Task]:
    """Yield valid tasks that no trivial rule solves, until the grammar gives no more."""
    failures = 0
    while True:
        failures += 1  # reset by each task that is found
        if failures >= _MAX_FAILURES:
            return
        generated = generate_program(random, random.choice(operations))
        try:
            task = kind.verify(kind.draft(generated.program, generated.inputs), verifier)
            others = (
                run_valid(task.program, given, verifier)[0] for given in generated.inputs[-3:]
            )
            if _is_telling(task) and any(output != task.outputs[0] for output in others):
                failures = 0
                yield task
        except RejectedError as rejection:
            raise_if_ours(rejection)


def generate_program(random: Random, operations: int) -> Generated:
    """Write a chain of operations, each of which takes the type that the one before it gives."""
    (start,) = random.choices(list(_START_WEIGHTS), list(_START_WEIGHTS.values()))
    writer = _Writer(random, start)
    for _ in range(operations):
        choices = [
            (to, op)
            for (of, to), ops in grammar.OPERATIONS.items()
            if of == writer.type
            for op in ops
        ]
        writer.apply(*random.choice(choices))
    draws = [grammar.VALUES[start], *(grammar.CONSTANTS[name][1] for name in writer.lifted)]
    inputs = [", ".join(repr(draw(random)) for draw in draws) for _ in range(_INPUTS)]
    return Generated(writer.finish(), inputs)


class _Writer:
    """Writes a function's body, nesting some operations and giving others a line of their own."""

    def __init__(self, random: Random, start: str) -> None:
        self._random = random
        self._taken: set[str] = set()
        self._lines: list[str] = []
        self._may_lift = random.random() < _PARAMETER_CHANCE
        self.type = start
        self.lifted: list[str] = []
        self._parameter = self._value = self._new_variable(start)

    def apply(self, result_type: str, operation: str) -> None:
        nests = "\n" not in operation and operation.count("X") == 1 and len(self._value) < 24
        if not self._value.isidentifier() and not (nests and self._random.random() < 0.6):
            name = self._new_variable(self.type)
            self._lines.append(f"{name} = {self._value}")
            self._value = name
        words = {"X": self._value if self._value.isidentifier() else f"({self._value})"}
        for word in dict.fromkeys(re.findall(r"\b[A-Z]+\b", operation)):
            if word != "X":
                words[word] = (
                    self._new_variable(result_type) if word == "OUT" else self._constant(word)
                )
        *lines, value = re.sub(r"\b[A-Z]+\b", lambda match: words[match[0]], operation).split("\n")
        self._lines += lines
        self._value, self.type = _tidy(value), result_type

    def finish(self) -> str:
        parameters = [self._parameter, *(grammar.CONSTANTS[name][0] for name in self.lifted)]
        body = textwrap.indent("\n".join([*self._lines, f"return {self._value}"]), "    ")
        return f"def f({', '.join(parameters)}):\n{body}"

    def _constant(self, name: str) -> str:
        parameter, draw = grammar.CONSTANTS[name]
        if self._may_lift and not self.lifted:
            self.lifted.append(name)
            return parameter
        return repr(draw(self._random))

    def _new_variable(self, of_type: str) -> str:
        free = [name for name in grammar.VARIABLES[of_type] if name not in self._taken]
        name = self._random.choice(free) if free else f"{of_type}{len(self._taken)}"
        self._taken.add(name)
        return name


def _tidy(expression: str) -> str:
    """Drop the parentheses that nesting added and precedence does not need."""
    return re.sub(
        r"(\w)\(\((.* for [^()]*(?:\([^()]*\))?)\)\)",
        r"\1(\2)",
        ast.unparse(parse_program(expression)),
    )


def _is_telling(task: Task) -> bool:
    """Whether the outputs are short and varied, and not merely empty or copies of the inputs."""
    short = all(len(output) <= _MAX_OUTPUT_CHARACTERS for output in task.outputs)
    copies = [
        f"{given},".startswith(f"{output},") or output in _EMPTY for given, output in task.pairs
    ]
    visible = len(task.inputs) // 2  # none, where there is one pair
    varied = len(task.inputs) == 1 or len(set(task.outputs)) > visible
    return (
        short and varied and not all(copies[visible:]) and not (visible and all(copies[:visible]))
    )
