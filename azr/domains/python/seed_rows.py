"""What is particular to Python's seed rows: which kinds take one, its imports, and its repairs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from azr.tasks.task import Task
from azr_sandbox.literals import read_value
from azr_sandbox.programs import import_statements
from azr_sandbox.syntax import ParseError, parse_program
from azr_sandbox.values import same

_ONE_PAIR = ("code_i", "code_o", "code_e")


def kinds_meant(row: Mapping[str, Any], task: Task) -> list[str]:
    """Return the kind that a row names, or else all with its layout. Raises ValueError."""
    fitting = ["code_i", "code_o"] if task.message is None else ["code_f"]
    if task.message is None and names_an_error(task):
        fitting = ["code_e"]
    named, has_one_pair = row.get("kind"), task.message is None and len(task.inputs) == 1
    if named in (*_ONE_PAIR, "code_f") and (named in _ONE_PAIR) != has_one_pair:
        layout = " or ".join(fitting) if has_one_pair else "code_f"
        raise ValueError(f"its fields are those of {layout}, not {named!r}")
    return [named] if named else fitting


def names_an_error(task: Task) -> bool:
    """Whether the output is an exception's name, which alone marks a seed row as `code_e`."""
    return bool(re.fullmatch(r"[\w.]*(Error|Exception|StopIteration)", "".join(task.outputs)))


def imports_of(program: str) -> list[str]:
    try:
        return import_statements(parse_program(program)) if "import" in program else []
    except ParseError:
        return []


def with_listed_imports(task: Task, row: Mapping[str, Any]) -> Task:
    """Add to the program any imports that the row lists and its source lacks."""
    listed = row.get("imports")
    wanted = imports_of("\n".join(map(str, listed))) if isinstance(listed, list) else []
    missing = [statement for statement in wanted if statement not in imports_of(task.program)]
    return replace(task, program="\n".join([*missing, task.program]))


def repairs(written: Task, draft: Task, verified: Task) -> list[str]:
    found = []
    if len(draft.inputs) < len(written.inputs):
        found.append("repeated inputs were removed")
    if len(verified.inputs) != len(draft.inputs):  # the kind chooses its own
        return found
    if verified.inputs != draft.inputs:
        found.append("an input used the program, or a name that others lack, and was rewritten")
    stored = dict(zip(written.inputs, written.outputs, strict=False))
    for given, output in zip(draft.inputs, verified.outputs, strict=True):
        if stored.get(given) == output:
            continue
        try:
            if not same(read_value(stored.get(given, "")), read_value(output)):
                found.append("a stored output was not what the program returns")
        except ParseError:
            found.append("a stored output was empty, cut or not a literal")
    return list(dict.fromkeys(found))
