"""A program's execution trace, from a run of it in the sandbox with a recorder written in.

A hint shows the value of each part, in the order in which it was computed. A label also shows each
line as it runs, and the variables that the line changed.
"""

import ast
from typing import Any

from azr.tasks.task import Task
from azr_sandbox.literals import read_value
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import parse_program

_MAX_STEPS, _MAX_CHARACTERS = 32, 120
_OPERATIONS = ast.BinOp | ast.BoolOp | ast.Call | ast.Compare | ast.IfExp | ast.Subscript
_NOTED = _OPERATIONS | ast.ListComp | ast.DictComp | ast.SetComp
_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Delete
_RECORDER = f"""
_azr_steps = []

def _azr_add(step):
    is_telling = len(step) <= {_MAX_CHARACTERS} and " at 0x" not in step
    if is_telling and len(_azr_steps) < {_MAX_STEPS}:
        _azr_steps.append(step)

def _azr_note(label, value):
    if value is not None:
        _azr_add(f"{{label}} {{value!r}}")
    return value

def _azr_changes(seen, variables):
    for name, value in variables.items() if len(_azr_steps) < {_MAX_STEPS} else ():
        if not name.startswith("_azr") and seen.get(name) != repr(value):
            seen[name] = repr(value)
            _azr_add(f"  {{name}} = {{value!r}}")
"""
_ENTRY = """
_azr_f = f

def f(*arguments, **keywords):
    global f
    f = _azr_f
    del _azr_steps[:]
    try:
        f(*arguments, **keywords)
    except Exception:
        pass
    return _azr_steps
"""


def trace_of(task: Task, verifier: Verifier) -> list[str]:
    """Return each operation's value and then the output, or [] if the program cannot be traced."""
    steps = _record(task, verifier, _Noter())
    return [] if steps is None else [*steps, f"f returns {task.outputs[0]}"]


def lines_run(task: Task, verifier: Verifier) -> list[str]:
    """Return the first lines that ran, each above its values, or [] if they cannot be traced."""
    steps = _record(task, verifier, _LineNoter()) or []
    return [*steps, "..."] if len(steps) >= _MAX_STEPS else steps


def _record(task: Task, verifier: Verifier, noter: ast.NodeTransformer) -> list[str] | None:
    try:
        traced = ast.unparse(noter.visit(parse_program(task.program)))
    except (RecursionError, ValueError):
        return None
    output = verifier.grade(Row("run", f"{_RECORDER}\n{traced}\n{_ENTRY}", task.inputs)).output
    steps = read_value(output) if output else None
    if not isinstance(steps, list):
        return None
    return [" ".join(str(step).splitlines()) for step in steps]


class _Noter(ast.NodeTransformer):
    """Records the value of each operation."""

    indent = ""

    def __init__(self) -> None:
        self._unnoted: set[ast.AST | None] = set()

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.pattern | ast.JoinedStr):  # our call cannot stand in these
            return node
        if isinstance(node, ast.Return):  # its value would give the answer away
            self._unnoted.add(node.value)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if not (isinstance(node, _NOTED) and is_read) or node in self._unnoted:
            return self.generic_visit(node)
        label = ast.Constant(f"{self.indent}{ast.unparse(node)} is")
        self.generic_visit(node)
        return ast.Call(ast.Name("_azr_note", ast.Load()), [label, node], [])


class _LineNoter(_Noter):
    """Also records each line of a function before it runs, and then the variables it changed."""

    indent = "  "

    def __init__(self) -> None:
        super().__init__()
        self._depth = 0  # of functions

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.FunctionDef):
            self._depth += 1
            self.generic_visit(node)
            self._depth -= 1
            node.body[:0] = [_statement("_azr_seen = {}"), _note_changes()]
            return node
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (self._depth and isinstance(node, ast.stmt)) or is_docstring:
            return super().visit(node)
        line = _statement(f"_azr_add({ast.unparse(node).splitlines()[0]!r})")
        if isinstance(node, ast.Assign):  # the variable shows its value
            self._unnoted.add(node.value)
        super().visit(node)
        if isinstance(node, ast.For):
            node.body.insert(0, _note_changes())
        return [line, node, _note_changes()] if isinstance(node, _SIMPLE) else [line, node]


def _note_changes() -> ast.stmt:
    return _statement("_azr_changes(_azr_seen, locals())")


def _statement(source: str) -> ast.stmt:
    return ast.parse(source).body[0]
