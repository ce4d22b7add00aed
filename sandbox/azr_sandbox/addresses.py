"""Catching a program that turns an object's address into text, as in `str(object())[-3]`.

Comparing runs does not find these, because some digits of an address are the same in all of them.
"""

import ast
import re

from azr_sandbox.syntax import parse_program

EXCEPTION = "_AddressShown"

SIGN = " at 0x"
_MAKES_TEXT = re.compile(r"""\bstr\b|repr|ascii|format|print|%[-\d.]*[sra]|\b(?i:r?fr?)['"]""")
_WATCH = f"""\
class {EXCEPTION}(BaseException):
    pass

def _watch(value, text=str, type=type):
    if type(value) is text and {SIGN!r} in value:
        raise {EXCEPTION}
    return value
"""


def watched(program: str) -> tuple[str, str] | None:
    """Return sources that raise `EXCEPTION` where the program sees an address, if it could."""
    if not _MAKES_TEXT.search(program) or SIGN in program:
        return None
    try:
        return _WATCH, ast.unparse(_Watcher().visit(parse_program(program)))
    except (RecursionError, ValueError):
        return None


class _Watcher(ast.NodeTransformer):
    """Passes each value that could be a new text through `_watch`."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FormattedValue):  # its format must stay a string
            node.value = self.visit(node.value)  # type: ignore[assignment]
            return node
        match node := self.generic_visit(node):
            case (
                ast.Call()
                | ast.JoinedStr()
                | ast.BinOp(op=ast.Mod())
                | ast.Subscript(ctx=ast.Load())
            ):
                return ast.Call(ast.Name("_watch", ast.Load()), [node], [])
        return node
