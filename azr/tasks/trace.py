"""A program's execution trace: the value of each part, in the order in which it was computed."""

import ast

from azr.tasks.task import Task
from azr_sandbox.literals import read_value
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import parse_program

_MAX_STEPS, _MAX_CHARACTERS = 32, 120
_OPERATIONS = ast.BinOp | ast.BoolOp | ast.Call | ast.Compare | ast.IfExp | ast.Subscript
_NOTED = _OPERATIONS | ast.ListComp | ast.DictComp | ast.SetComp
_RECORDER = f"""
_azr_steps = []

def _azr_note(label, value):
    step = f"{{label}} {{value!r}}"
    is_telling = value is not None and len(step) <= {_MAX_CHARACTERS} and " at 0x" not in step
    if is_telling and len(_azr_steps) < {_MAX_STEPS}:
        _azr_steps.append(step)
    return value
"""
_ENTRY = """
_azr_f = f

def f(*arguments, **keywords):
    global f
    f = _azr_f
    f(*arguments, **keywords)
    return _azr_steps
"""


def trace_of(task: Task, verifier: Verifier) -> list[str]:
    """Its last step is the output. It is empty if the sandbox cannot trace the program."""
    try:
        traced = ast.unparse(_Noter().visit(parse_program(task.program)))
    except (RecursionError, ValueError):
        return []
    output = verifier.grade(Row("run", f"{_RECORDER}\n{traced}\n{_ENTRY}", task.inputs)).output
    steps = read_value(output) if output else None
    if not isinstance(steps, list):
        return []
    return [*(" ".join(str(step).splitlines()) for step in steps), f"f returns {task.outputs[0]}"]


class _Noter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._returned: set[ast.AST | None] = set()  # those would give the answer away

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.pattern | ast.JoinedStr):  # our call cannot stand in these
            return node
        if isinstance(node, ast.Return):
            self._returned.add(node.value)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if not (isinstance(node, _NOTED) and is_read) or node in self._returned:
            return self.generic_visit(node)
        label = ast.Constant(f"{ast.unparse(node)} is")
        self.generic_visit(node)
        return ast.Call(ast.Name("_azr_note", ast.Load()), [label, node], [])
