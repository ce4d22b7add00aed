"""Calling a program within a budget of work, which is counted in ticks.

Ticks are loop turns and calls, not seconds, so a result does not depend on the machine.
"""

from __future__ import annotations

import ast
from _blake2 import blake2b  # `hashlib` would load OpenSSL, and slow every fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

UNKNOWN = "?"  # the outcome of a call that ran too long, or gave no plain data
STAGE_TICKS = 400_000

_TICK, _MARK = "_azr_tick", "_azr_mark"
_MAX_PARTS = 5_000  # of a value


class _OutOfTicks(BaseException):
    """Raised when a call has used up its work, or its value is too large or not plain data."""


class Caller:
    """Calls programs that count their ticks. Each call gets fresh globals, which hold `names`."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.call_ticks = self.stage_ticks = self._left = STAGE_TICKS
        self._names = names | {"__name__": "program", _TICK: self._tick, _MARK: self._mark}
        self._calls: dict[str, Any] = {}
        self._branches: set[int] = set()  # that the last call took
        self._text = ""  # of its value

    def outcome(self, code: Any, arguments: str) -> str:
        """Return `=` and a digest of the value, `!` and the exception's name, or `UNKNOWN`."""
        self._left = allowed = min(self.call_ticks, self.stage_ticks)
        self._branches, self._text = set(), ""
        names = dict(self._names)
        try:
            exec(code, names)
            self._text = _canonical(eval(self._call(arguments), names), [_MAX_PARTS])
            return "=" + blake2b(self._text.encode(), digest_size=6).hexdigest()
        except (_OutOfTicks, MemoryError, SystemExit):
            return UNKNOWN
        except Exception as error:
            return f"!{type(error).__name__}"
        finally:
            self.stage_ticks -= allowed - max(0, self._left)

    def details(self, arguments: str) -> tuple[str, int, bool]:
        """Describe the last call: its branches, its value's length, and if that was an argument."""
        names = self._names | {"f": lambda *args, **kwargs: [*args, *kwargs.values()]}
        try:
            values = [_canonical(v, [_MAX_PARTS]) for v in eval(self._call(arguments), names)]
        except (Exception, _OutOfTicks):
            values = []
        return str(sorted(self._branches)), len(self._text), self._text in values

    def _call(self, arguments: str) -> Any:
        if arguments not in self._calls:
            self._calls[arguments] = compile(f"f({arguments}\n)", "<input>", "eval")
        return self._calls[arguments]

    def _mark(self, branch: int) -> bool:
        self._branches.add(branch)
        return True

    def _tick(self) -> bool:
        self._left -= 1
        if self._left < 0:
            raise _OutOfTicks
        return True


def with_ticks(tree: ast.Module) -> ast.Module:
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.For | ast.While | ast.FunctionDef):
            node.body.insert(0, ast.Expr(ast.Call(ast.Name(_TICK, ast.Load()), [], [])))
        elif isinstance(node, ast.comprehension):
            node.ifs.insert(0, ast.Call(ast.Name(_TICK, ast.Load()), [], []))
    return ast.fix_missing_locations(tree)


def with_marks(tree: ast.Module) -> ast.Module:
    """Make each loop's body and each side of a condition report that it ran."""
    for number, node in enumerate(list(ast.walk(tree))):
        if isinstance(node, ast.If | ast.For | ast.While | ast.ExceptHandler):
            node.body.insert(0, ast.Expr(_mark_call(2 * number)))
        elif isinstance(node, ast.IfExp):
            node.body = ast.BoolOp(ast.And(), [_mark_call(2 * number), node.body])
        if isinstance(node, ast.If):
            node.orelse.insert(0, ast.Expr(_mark_call(2 * number + 1)))
    return ast.fix_missing_locations(tree)


def _mark_call(branch: int) -> ast.Call:
    return ast.Call(ast.Name(_MARK, ast.Load()), [ast.Constant(branch)], [])


def is_tick(node: Any) -> bool:
    call = node.value if isinstance(node, ast.Expr) else node
    return isinstance(call, ast.Call) and getattr(call.func, "id", None) == _TICK


class WithoutTicks(ast.NodeTransformer):
    """Removes the calls that `with_ticks` added."""

    def visit(self, node: ast.AST) -> Any:
        if is_tick(node):
            return ast.Pass() if isinstance(node, ast.stmt) else None
        return self.generic_visit(node)


def compiled(tree: Any) -> Any:
    return compile(tree, "<program>", "exec", dont_inherit=True)


def _canonical(value: Any, room: list[int]) -> str:
    """Write a value as text that is equal for values that the verifier takes as the same."""
    room[0] -= 1
    if room[0] < 0:
        raise _OutOfTicks
    if type(value).__module__ == "numpy" and value.ndim == 0:
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int:
        return hex(value)  # `repr` refuses a long one
    if value is None or isinstance(value, bool | float | complex | str | bytes | bytearray):
        return ascii(value)
    if isinstance(value, list | tuple):
        parts = ",".join(_canonical(part, room) for part in value)
        return f"[{parts}]" if isinstance(value, list) else f"({parts})"
    if isinstance(value, dict | set | frozenset):
        members = value.items() if isinstance(value, dict) else value
        parts = ",".join(sorted(_canonical(member, room) for member in members))
        return f"{{{parts}}}" if isinstance(value, dict) else f"<{parts}>"
    raise _OutOfTicks
