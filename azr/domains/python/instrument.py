"""Rewrites a program so that its functions report each step to the recorder."""

import ast
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from azr_sandbox.syntax import parse_expression, parse_program

_MAX_CHARACTERS = 6000  # of a trace
_LONGEST_LABEL = 32  # of a part of an expression. A longer one is written as `..`
_OPERATIONS = (
    *(ast.BinOp, ast.BoolOp, ast.Call, ast.Compare, ast.IfExp, ast.JoinedStr, ast.Subscript),
    *(ast.DictComp, ast.ListComp, ast.SetComp),
)
_STEPS = ("line", "enter", "changes", "show", "show_all", "test", "loop", "raised", "run")
_FRAME = "_azr_frame"
_ENTRY = """
_azr_f = f

def f(*arguments, **keywords):
    global f
    f = _azr_f
    return _azr_run(f, arguments, keywords)
"""


@lru_cache(64)
def instrumented(program: str) -> str | None:
    """Return a program whose `f` gives what the recorder's `run` does, or None if none can be."""
    try:
        tree = _Functions().visit(parse_program(program))
        return f"{_recorder()}\n{ast.unparse(ast.fix_missing_locations(tree))}\n{_ENTRY}"
    except (RecursionError, ValueError):
        return None


class _Functions(ast.NodeTransformer):
    """Instruments each function in a module or a class, and nothing between them."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        readers = ", ".join(f"{name!r}: lambda: {name}" for name in _variables(node))
        entry = parse_program(f"{_FRAME} = _azr_enter({node.name!r}, {{{readers}}})").body
        docstring = node.body[:1] if ast.get_docstring(node) is not None else []
        node.body = [*docstring, *entry, *_block(node.body)]
        return node


class _Parts(ast.NodeTransformer):
    """Shows the value of each operation within a node, but not of the node itself."""

    def within(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Lambda):
            names = [argument.arg for argument in _parameters(node.args)]
            body = self.visit(node.body)
            node.body = ast.IfExp(_show_all(names), body, ast.Constant(None))
        elif not isinstance(node, ast.JoinedStr):  # our call's quotes cannot stand in one
            self.generic_visit(node)
        return node

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.comprehension):
            self.generic_visit(node)
            node.ifs.insert(0, _show_all(_assigned(node.target)))
            return node
        if not isinstance(node, ast.expr):
            return self.generic_visit(node)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if not (isinstance(node, _OPERATIONS) and is_read):
            return self.within(node)
        source = ast.unparse(node)
        label = source if len(source) <= _LONGEST_LABEL else ".."
        return _call("show", f"{label}=", self.within(node))


def _block(statements: list[ast.stmt]) -> list[ast.stmt]:
    return [step for statement in statements for step in _steps(statement)]


def _steps(node: ast.stmt) -> list[ast.stmt]:
    """Return the statements that do what this one does, and record it."""
    parts = _Parts()
    match node:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal():
            return [node]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [_Functions().visit(node)]
        case ast.If() | ast.While():
            head = f"{type(node).__name__.lower()} {ast.unparse(node.test)}"
            node.test = _call("test", _call("line", head), parts.within(node.test))
            node.body, node.orelse = [_changes(), *_block(node.body)], _block(node.orelse)
            return [node]
        case ast.For():
            again = f"for {ast.unparse(node.target).removeprefix('(').removesuffix(')')}"
            first = _call("line", f"{again} in {ast.unparse(node.iter)}")
            node.iter = _call("loop", first, again, parts.visit(node.iter))
            node.body = [_changes(_assigned(node.target)), *_block(node.body)]
            node.orelse = _block(node.orelse)
            return [node]
        case ast.Try() | ast.TryStar():
            for handler in node.handlers:
                head = f"except {ast.unparse(handler.type)}" if handler.type else "except"
                handler.type = handler.type or ast.Name("BaseException", ast.Load())
                handler.name = handler.name or "_azr_error"
                raised = parse_program(f"_azr_raised({handler.name})").body
                handler.body = [*raised, _line(head), *_block(handler.body)]
            node.body, node.orelse = _block(node.body), _block(node.orelse)
            node.finalbody = _block(node.finalbody)
            return [node]
        case ast.With():
            line = _line(f"with {', '.join(map(ast.unparse, node.items))}")
            node.body = [_changes(), *_block(node.body)]
            return [line, node]
        case ast.Match():
            line = _line(f"match {ast.unparse(node.subject)}")
            node.subject = parts.visit(node.subject)
            for case in node.cases:
                head = f"case {ast.unparse(case.pattern)}"
                case.body = [_line(head), _changes(), *_block(case.body)]
            return [line, node]
    return _simple_steps(node, parts)


def _simple_steps(node: ast.stmt, parts: _Parts) -> list[ast.stmt]:
    line = _line(ast.unparse(node))
    match node:
        case ast.Return(value):
            node.value = _call("show", "gives ", parts.within(value or ast.Constant(None)))
            return [line, node]
        case ast.Assign(targets, value):  # the variables will show its value
            node.targets, node.value = list(map(parts.within, targets)), parts.within(value)
            return [line, node, _changes([name for t in targets for name in _assigned(t)])]
        case ast.AnnAssign(target, _, value):
            node.value = value and parts.within(value)
            return [line, node, _changes(_assigned(target))]
        case ast.Expr(value):
            node.value = parts.within(value)
            return [line, node, _changes()]
    parts.generic_visit(node)
    assigned = _assigned(node.target) if isinstance(node, ast.AugAssign) else []
    return [line, node, _changes(assigned)]


def _variables(function: ast.FunctionDef) -> list[str]:
    """Name all that the function could change or read as data, its parameters first."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    used = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return list(dict.fromkeys([*(argument.arg for argument in _parameters(function.args)), *used]))


def _parameters(arguments: ast.arguments) -> Iterator[ast.arg]:
    listed = (arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)
    return filter(None, (*arguments.posonlyargs, *arguments.args, *listed))


def _assigned(target: ast.expr) -> list[str]:
    names = (node for node in ast.walk(target) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _call(step: str, *arguments: ast.expr | str | tuple[str, ...]) -> ast.Call:
    nodes = [a if isinstance(a, ast.expr) else parse_expression(repr(a)) for a in arguments]
    return ast.Call(
        ast.Name(f"_azr_{step}", ast.Load()), [ast.Name(_FRAME, ast.Load()), *nodes], []
    )


def _show_all(names: list[str]) -> ast.Call:
    pairs = (parse_expression(f"({name + '='!r}, {name})") for name in names)
    return _call("show_all", *pairs)


def _line(source: str) -> ast.stmt:
    return ast.Expr(_call("line", source))


def _changes(assigned: list[str] | None = None) -> ast.stmt:
    return ast.Expr(_call("changes", tuple(assigned or ())))


@cache
def _recorder() -> str:
    """Return the recorder's source without its types and docstring, and a line that starts it."""
    source = Path(__file__).with_name("recorder.py").read_text(encoding="utf-8")
    tree = parse_program(source).body[-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body, node.returns = node.body[1:] if ast.get_docstring(node) else node.body, None
        elif isinstance(node, ast.arg):
            node.annotation = None
    names = ", ".join(f"_azr_{step}" for step in _STEPS)
    return f"{ast.unparse(tree)}\n{names} = _azr_recorder({_MAX_CHARACTERS})"
