"""Finding a program's core: what is left without the parts that change no outcome."""

from __future__ import annotations

import ast

from azr_sandbox.worker.ticks import Caller, compiled, is_tick

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MAX_EDITS, _MAX_PASSES = 400, 3


class Reduction:
    """Takes parts out of a program for as long as its known outcomes, by input, stay the same.

    Afterwards `is_told_apart` says whether the `shared` outcomes alone kept every part that the
    task's `own` outcome needs.
    """

    def __init__(
        self, caller: Caller, shared: dict[str, str], own: dict[str, str], others: dict[str, str]
    ) -> None:
        self._caller, self._shared, self._own, self._others = caller, shared, own, others
        self.is_told_apart = True

    def reduce(self, tree: ast.AST) -> None:
        edits = 0
        for _ in range(_MAX_PASSES if self._shared or self._own or self._others else 0):
            has_shrunk = False
            for parent in reversed(list(ast.walk(tree))):
                for field, smaller in _smaller_versions(parent):
                    if (edits := edits + 1) > _MAX_EDITS:
                        return
                    before = getattr(parent, field)
                    setattr(parent, field, smaller)
                    if self._is_unchanged(tree):
                        has_shrunk = True
                        break
                    setattr(parent, field, before)
            if not has_shrunk:
                return

    def _is_unchanged(self, tree: ast.AST) -> bool:
        try:
            code = compiled(tree)
        except (SyntaxError, ValueError, TypeError):
            return False
        if not self._agrees(code, self._shared):
            return False
        if any(self._caller.outcome(code, given) != known for given, known in self._own.items()):
            self.is_told_apart = False
            return False
        return self._agrees(code, self._others)

    def _agrees(self, code: Any, outcomes: dict[str, str]) -> bool:
        # An idle part may change which exception a bad input raises, but not that it does.
        return all(_alike(self._caller.outcome(code, i), known) for i, known in outcomes.items())


def _alike(one: str, other: str) -> bool:
    return one == other or one[0] == other[0] == "!"


def _smaller_versions(parent: ast.AST) -> Iterator[tuple[str, Any]]:
    """Yield each field of a node, with one part left out or replaced by a part of that part."""
    for field, content in ast.iter_fields(parent):
        if isinstance(content, ast.expr):
            yield from ((field, operand) for operand in _operands(content))
        elif isinstance(content, list):
            if field in ("body", "orelse") and len(idle := list(filter(_is_code, content))) > 1:
                # Drop all but the last at once, since padding may be long.
                yield field, [part for part in content if part is idle[-1] or part not in idle]
            for place, part in reversed(list(enumerate(content))):
                for replacement in _replacements(part, field):
                    yield field, [*content[:place], *replacement, *content[place + 1 :]]


def _replacements(part: object, field: str) -> list[list[Any]]:
    if not _is_code(part):
        return []
    if isinstance(part, ast.stmt):
        is_block = not isinstance(part, ast.FunctionDef | ast.ClassDef)
        blocks = [getattr(part, name, None) for name in ("body", "orelse") if is_block]
        return [[ast.Pass(lineno=1, col_offset=0)], *filter(None, blocks)]
    operands = [[operand] for operand in _operands(part)]
    return [[], *operands] if field == "ifs" else operands


def _operands(node: Any) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        body = [node.func.body] if isinstance(node.func, ast.Lambda) else []
        return [*owner, *body, *node.args]
    if isinstance(node, ast.Subscript):
        return [node.value, *getattr(node.value, "elts", [])]
    if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.UnaryOp):
        return [node.operand.operand, node.operand]
    if isinstance(node, ast.BinOp) and isinstance(node.left, ast.BinOp):  # as in `x + 1 - 1`
        return [node.left, node.right, node.left.left]
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.IfExp | ast.UnaryOp):
        return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return [node.generators[0].iter] if isinstance(node, ast.ListComp) else []


def _is_code(node: object) -> bool:
    is_part = isinstance(node, ast.stmt | ast.expr) and not isinstance(node, ast.Pass)
    return is_part and not is_tick(node)
