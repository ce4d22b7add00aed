"""A program's shape: what is left of its syntax without names, constants and padding."""

import ast
import builtins
import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from azr_sandbox.syntax import parse_program

_BUILTINS = frozenset(vars(builtins))
_NOT_STRUCTURE = (ast.expr_context, ast.Pass, ast.Import, ast.ImportFrom)
_CONSTRUCTS = {
    ast.Slice: "slicing", ast.For: "a loop", ast.While: "a loop", ast.If: "a branch",
    ast.IfExp: "a branch", ast.comprehension: "a comprehension", ast.Add: "+", ast.Sub: "-",
    ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
}  # fmt: skip
_MAX_INGREDIENTS = 6


@lru_cache(1024)  # several kinds ask about each program
def shape_of(program: str) -> str:
    """Return a digest of a program's structure: its node types, with method and builtin names.

    Variable names, constants, comments, annotations, imports, dead code, unused parameters and
    variables that only carry a value to the next line do not change it.
    """
    tree, words = parse_program(program), []
    with suppress(RecursionError, ValueError):  # too deep, or a number too long to be written
        _normalise(tree)
    for node in _structure(tree):
        words.append(type(node).__name__)
        words += _library_names(node)
    return hashlib.blake2b(" ".join(words).encode(), digest_size=8).hexdigest()


def size_of(program: str) -> int:
    """Count the nodes in a program's shape."""
    return sum(1 for _ in _structure(parse_program(program)))


def ingredients_hint(program: str) -> str:
    """Name what a program is made of, in alphabetical order so as not to show how it fits."""
    found = set()
    for node in _structure(parse_program(program)):
        found.update(_library_names(node))
        if type(node) in _CONSTRUCTS:
            found.add(_CONSTRUCTS[type(node)])
    return f"Uses {', '.join(sorted(found)[:_MAX_INGREDIENTS])}" if found else ""


def _structure(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that bear on what a program does, depth first."""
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
    """Find what follows a `return` in its block, and variables and helpers that nothing reads."""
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


def _normalise(tree: ast.AST) -> None:
    """Undo the edits that change how a program is written, but not what it is made of."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    reads = Counter(name.id for name in names if isinstance(name.ctx, ast.Load))
    dead = _dead_code(tree)
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse"):
            if isinstance(block := getattr(node, field, None), list):
                setattr(node, field, _inlined([s for s in block if s not in dead], reads))
        if isinstance(node, ast.arguments):
            used = {name.id for name in names}
            parameters = (*node.posonlyargs, *node.args, *node.kwonlyargs)
            node.args = [parameter for parameter in parameters if parameter.arg in used]
            node.posonlyargs, node.kwonlyargs, node.defaults, node.kw_defaults = [], [], [], []
            node.vararg = node.vararg if node.vararg and node.vararg.arg in used else None
            node.kwarg = node.kwarg if node.kwarg and node.kwarg.arg in used else None
        while _is_third_repeat(node):  # as in `x - i - i - i`
            node.left = node.left.left  # type: ignore[attr-defined]


def _inlined(block: list[ast.stmt], reads: Counter[str]) -> list[ast.stmt]:
    """Replace each variable that only carries a value to the next statement by that value."""
    kept: list[ast.stmt] = []
    for statement in block:
        match statement:
            case ast.Assign([ast.Name()], ast.Name()) | ast.AnnAssign(value=None):
                continue  # another name for a value
            case ast.Pass() | ast.Expr(ast.Constant()):
                continue
        while kept and _inline(kept[-1], statement, reads):
            kept.pop()
        if len(kept) < 2 or any(ast.dump(other) != ast.dump(statement) for other in kept[-2:]):
            kept.append(statement)
    return kept


def _inline(earlier: ast.stmt, statement: ast.stmt, reads: Counter[str]) -> bool:
    match earlier:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
            pass
        case _:
            return False
    if not isinstance(statement, ast.Return | ast.Assign | ast.AnnAssign) or not statement.value:
        return False
    uses = [n for n in ast.walk(statement.value) if isinstance(n, ast.Name) and n.id == name]
    overwrites = [getattr(t, "id", None) for t in getattr(statement, "targets", [])] == [name]
    is_last_use = reads[name] == 1 or overwrites or isinstance(statement, ast.Return)
    if len(uses) != 1 or not is_last_use:
        return False
    for parent in ast.walk(statement):
        for field, content in ast.iter_fields(parent):
            if content is uses[0]:
                setattr(parent, field, value)
            elif isinstance(content, list) and uses[0] in content:
                content[content.index(uses[0])] = value
    return True


def _is_third_repeat(node: ast.AST) -> bool:
    steps: list[tuple[type, str]] = []
    while isinstance(node, ast.BinOp) and len(steps) < 3:
        steps.append((type(node.op), ast.dump(node.right)))
        node = node.left
    return len(steps) == 3 and len(set(steps)) == 1
