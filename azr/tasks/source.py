"""Reading a program's source: its shape, its ingredients and its entry function."""

import ast
import builtins
import hashlib
import re
from collections.abc import Iterator

from azr_sandbox.syntax import parse_program

_BUILTINS = frozenset(vars(builtins))
_NOT_STRUCTURE = (ast.expr_context, ast.Pass, ast.Import, ast.ImportFrom)
_CONSTRUCTS = {
    ast.Slice: "slicing", ast.For: "a loop", ast.While: "a loop", ast.If: "a branch",
    ast.IfExp: "a branch", ast.comprehension: "a comprehension", ast.Add: "+", ast.Sub: "-",
    ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
}  # fmt: skip
_MAX_INGREDIENTS = 6


def shape_of(program: str) -> str:
    """A digest of a program's structure: its node types, with method and builtin names.

    Variable names, constants, comments, docstrings, annotations, imports and dead code do not
    change it.
    """
    words = []
    for node in _structure(parse_program(program)):
        words.append(type(node).__name__)
        words += _library_names(node)
    return hashlib.blake2b(" ".join(words).encode(), digest_size=8).hexdigest()


def size_of(program: str) -> int:
    """The nodes of its shape."""
    return sum(1 for _ in _structure(parse_program(program)))


def ingredients_hint(program: str) -> str:
    """Names what a program is made of, in alphabetical order, so not how the parts fit."""
    found = set()
    for node in _structure(parse_program(program)):
        found.update(_library_names(node))
        found.update([_CONSTRUCTS[type(node)]] if type(node) in _CONSTRUCTS else [])
    return f"Uses {', '.join(sorted(found)[:_MAX_INGREDIENTS])}" if found else ""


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


def _structure(tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes that bear on what a program does, depth first."""
    stack, dead = [tree], _dead_code(tree)
    while stack:
        match node := stack.pop():
            case _ if node in dead:
                continue
            case ast.Expr(ast.Constant()):
                continue
            case ast.UnaryOp(ast.USub(), ast.Constant() as constant):
                yield constant
            case ast.AnnAssign(target, _, value) if value:
                stack.append(ast.Assign([target], value))
            case _ if not isinstance(node, _NOT_STRUCTURE):
                yield node
                annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
                stack += reversed([c for c in ast.iter_child_nodes(node) if c is not annotation])


def _dead_code(tree: ast.AST) -> set[ast.AST]:
    """What follows a `return` in its block, and variables and helpers that nothing reads."""
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    read = {"f", *(name.id for name in names if isinstance(name.ctx, ast.Load))}
    dead: set[ast.AST] = set()
    for node in ast.walk(tree):
        blocks = (getattr(node, part, None) for part in ("body", "orelse"))
        for block in (block for block in blocks if isinstance(block, list)):
            has_returned = False
            for statement in block:
                match statement:
                    case ast.Assign([ast.Name(name)]) | ast.FunctionDef(name) if (
                        name not in read and not isinstance(node, ast.ClassDef)
                    ):
                        dead.add(statement)
                    case _ if has_returned:
                        dead.add(statement)
                has_returned |= isinstance(statement, ast.Return)
    return dead


def _library_names(node: ast.AST) -> list[str]:
    match node:
        case ast.Attribute(attr=name):
            return [name]
        case ast.Call(ast.Name(name)) if name in _BUILTINS:
            return [name]
    return []
