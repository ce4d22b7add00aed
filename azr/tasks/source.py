"""Reading and renaming the names that a program defines."""

import ast
import re

from azr_sandbox.syntax import parse_program


def count_functions(program: str) -> int:
    nodes = ast.walk(parse_program(program))
    return sum(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) for node in nodes)


def top_level_names(program: str) -> set[str]:
    """The names that a program defines for itself, imports aside."""
    names = set()
    for statement in parse_program(program).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        else:
            stores = (n for n in ast.walk(statement) if isinstance(n, ast.Name))
            names.update(n.id for n in stores if isinstance(n.ctx, ast.Store))
    return names


def with_entry_named_f(program: str, entry: str = "f_or_first") -> str:
    """Make the first or the last function `f`. With `f_or_...`, an existing `f` stays it."""
    functions = [n.name for n in parse_program(program).body if isinstance(n, ast.FunctionDef)]
    has_f = "f" in top_level_names(program)
    if not functions or (has_f and entry.startswith("f_or_")):
        return program
    name = functions[-1 if entry.endswith("last") else 0]
    if name == "f":
        return program
    return renamed(renamed(program, "f", "f_") if has_f else program, name, "f")


def renamed(program: str, old: str, new: str) -> str:
    """Rename a function and its uses, and leave all other text alone."""
    tree = parse_program(program)
    lines = program.encode().splitlines(keepends=True)  # the parser counts columns in bytes
    uses = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == old)
    for line, column in sorted(((use.lineno - 1, use.col_offset) for use in uses), reverse=True):
        head, tail = lines[line][:column], lines[line][column:]
        if tail.startswith(old.encode()):
            lines[line] = head + new.encode() + tail.removeprefix(old.encode())
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == old:
            header = rb"def\s+" + re.escape(old.encode())
            lines[node.lineno - 1] = re.sub(
                header, f"def {new}".encode(), lines[node.lineno - 1], count=1
            )
    return b"".join(lines).decode()
