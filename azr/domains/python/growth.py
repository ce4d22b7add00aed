"""Growth: a mastered program, cut open so that the proposer writes one more step into it."""

import ast
from collections.abc import Sequence
from random import Random
from textwrap import indent

from azr.domains.python.fresh_inputs import FreshInputs
from azr.domains.python.starts import TRIED_INPUTS, Start, draw_line
from azr.domains.python.topics import TOPICS
from azr.tasks.task import Task
from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.syntax import ParseError, parse_program

_AFTER_ITS_RESULT, _INSTEAD_OF_ITS_END = 0.5, 0.2  # the other openings come before its start
_STRUCTURES = 0.35  # the share of openings that are a loop or a branch, and not a built-in
_RESULT_NAMES = ("result", "out", "res", "part", "temp", "b", "y")
_OPENINGS = {
    "for": ("for x in {0}:\n       ", "for i in range(len({0})):\n       ", "for i, x in"),
    "if": ("if len({0})", "if {0}", "if not {0}"),
    "while": ("while len({0})", "while {0}"),
    "a comprehension": ("{0} = [",),
}
_NUMBER_OPENINGS = {"for": ("for i in range",), "if": ("if {0}",), "while": ("while {0}",)}


def draw_growth(base: Task, words: Sequence[str], random: Random) -> Start | None:
    """Return None unless the program ends in a function `f` with a literal input and output."""
    try:
        *before, function = parse_program(base.program).body
        (first, *_), result = read_arguments(base.inputs[0])[0], read_value(base.outputs[0])
    except (ParseError, ValueError):
        return None
    if not (isinstance(function, ast.FunctionDef) and function.name == "f" and function.args.args):
        return None
    head = [*map(ast.unparse, before), f"def f({ast.unparse(function.args)}):"]
    lines = [indent(ast.unparse(statement), "    ") for statement in function.body]
    name, value, tail = function.args.args[0].arg, first, ""
    last, roll = function.body[-1], random.random()
    if roll < _AFTER_ITS_RESULT and isinstance(last, ast.Return) and last.value:
        name, value = _name_for(last.value, function, random), result
        kept = (
            [] if isinstance(last.value, ast.Name) else [f"    {name} = {ast.unparse(last.value)}"]
        )
        head += [*lines[:-1], *kept]
    elif roll < _AFTER_ITS_RESULT + _INSTEAD_OF_ITS_END and lines[1:]:
        head += lines[:-1]
    else:
        tail = "\n".join(lines)
    topic, line = _draw_opening(name, type(value), bool(tail), random)
    inputs = (
        base.inputs[0],
        *FreshInputs(words, (), random).like(base.inputs[0], TRIED_INPUTS - 1),
    )
    return Start(topic, "\n".join([*head, f"    {line}"]), inputs, tail)


def _name_for(returned: ast.expr, function: ast.FunctionDef, random: Random) -> str:
    if isinstance(returned, ast.Name):
        return returned.id
    taken = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    return random.choice([name for name in _RESULT_NAMES if name not in taken] or _RESULT_NAMES)


def _draw_opening(
    name: str, of_type: type, must_change_it: bool, random: Random
) -> tuple[str, str]:
    """Return a topic, and the start of a statement on the variable."""
    topics = [topic for topic in TOPICS.values() if of_type in topic.types]
    if topics and random.random() >= _STRUCTURES:
        (topic,) = random.choices(topics, [topic.weight for topic in topics])
        line = draw_line(topic, name, of_type, random)
        # The rest of the program would never read another variable.
        if must_change_it and line.startswith("result = "):
            line = f"{name} = {line.removeprefix('result = ')}"
        if not (must_change_it and "\n" in line):
            return topic.name, line
    openings = _OPENINGS if of_type in (str, list, tuple, dict) else _NUMBER_OPENINGS
    structure = random.choice(list(openings))
    return structure, random.choice(openings[structure]).format(name)
