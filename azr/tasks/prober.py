"""Calls a program on many inputs, and finds which of its arguments and its code matter.

This file runs inside the sandbox, beside the model's program. The trainer only reads its text.
It prints a line of JSON after each stage, so a stage that never ends loses nothing before it.
Work is counted in ticks and not in seconds, so the result does not depend on the machine.
"""

import ast
import hashlib
import io
import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

UNKNOWN = "?"  # the outcome of a call that ran too long, or gave no plain data

_TICK, _MARK = "_azr_tick", "_azr_mark"
_LEAST_TICKS, _TOTAL_TICKS = 2_000, 400_000  # for a call, and for each stage
_MAX_EDITS, _MAX_PASSES, _MAX_PARTS = 400, 3, 5_000
_LITERAL_NAMES = {"inf": math.inf, "nan": math.nan, "math": math}


class _OutOfTicks(BaseException):
    """Raised when a call has used up its work, or its value is too large or not plain data."""


class Runner:
    """Calls a program within a budget of ticks. Each call gets a fresh copy of its globals."""

    def __init__(self) -> None:
        self.call_ticks = self.stage_ticks = self._left = _TOTAL_TICKS
        self._branches: set[int] = set()  # that the last call took
        self._text = ""  # of its value

    def outcome(self, code: Any, arguments: str) -> str:
        """Return `=` and a digest of the value, `!` and the exception's name, or `UNKNOWN`."""
        self._left = allowed = min(self.call_ticks, self.stage_ticks)
        self._branches, self._text = set(), ""
        names = {"__name__": "program", "__builtins__": __builtins__}
        names |= {_TICK: self._tick, _MARK: self._mark}
        try:
            exec(code, names)
            value = eval(_call(arguments), _LITERAL_NAMES | names)
            self._text = _canonical(value, [_MAX_PARTS])
            return "=" + hashlib.blake2b(self._text.encode(), digest_size=6).hexdigest()
        except (_OutOfTicks, MemoryError, SystemExit):
            return UNKNOWN
        except Exception as error:
            return f"!{type(error).__name__}"
        finally:
            self.stage_ticks -= allowed - max(0, self._left)

    def details(self, arguments: str) -> tuple[str, int, bool]:
        """Describe the last call: its branches, its value's length, and if that was an argument."""
        values: list[str] = []
        with suppress(Exception, _OutOfTicks):
            names = _LITERAL_NAMES | {"f": lambda *args, **kwargs: [*args, *kwargs.values()]}
            values = [_canonical(value, [_MAX_PARTS]) for value in eval(_call(arguments), names)]
        return str(sorted(self._branches)), len(self._text), self._text in values

    def _mark(self, branch: int) -> bool:
        self._branches.add(branch)
        return True

    def _tick(self) -> bool:
        self._left -= 1
        if self._left < 0:
            raise _OutOfTicks
        return True


def main() -> None:
    job, report = json.load(sys.stdin), sys.stdout
    sys.stdout = sys.stderr = _Discard()
    tree, runner = _with_ticks(ast.parse(job["program"])), Runner()
    code = _compiled(_with_marks(_with_ticks(ast.parse(job["program"]))))
    known = {job["input"]: runner.outcome(code, job["input"])}
    details = {job["input"]: runner.details(job["input"])}
    runner.call_ticks = max(_LEAST_TICKS, 3 * (_TOTAL_TICKS - runner.stage_ticks))

    def outcome(arguments: str) -> str:
        if arguments not in known:
            known[arguments] = runner.outcome(code, arguments)
        return known[arguments]

    def finish_stage(**result: Any) -> None:
        print(json.dumps(result), file=report, flush=True)
        runner.stage_ticks = _TOTAL_TICKS

    for given in job["others"]:
        if given not in known:
            known[given], details[given] = runner.outcome(code, given), runner.details(given)
    inputs = [job["input"], *job["others"]]
    finish_stage(outcomes=[known[given] for given in inputs], details=[details[g] for g in inputs])
    if (arguments := job.get("arguments")) is None:
        return
    live = [place for place in job["order"] if _matters(place, arguments, outcome)]
    finish_stage(live=live)
    shared = [_probe(arguments, live, number) for number in range(job["probes"])]
    finish_stage(shared=[result if result[0] == "=" else "!" for result in map(outcome, shared)])
    evidence = dict.fromkeys([job["input"], *shared, *job["others"]])
    _reduce(tree, {given: known[given] for given in evidence if known[given] != UNKNOWN}, runner)
    finish_stage(core=ast.unparse(_WithoutTicks().visit(tree)))


def _probe(arguments: list[dict[str, Any]], places: list[int], number: int) -> str:
    """Return the task's input, with shared values at these places."""
    values = [argument["value"] for argument in arguments]
    for rank, place in enumerate(places):
        probes = arguments[place]["probes"]
        values[place] = probes[(number * (4 * rank + 1) + 3 * rank) % len(probes)]
    return _joined(arguments, values)


def _joined(arguments: list[dict[str, Any]], values: list[str]) -> str:
    return ", ".join(a["keyword"] + value for a, value in zip(arguments, values, strict=True))


def _matters(place: int, arguments: list[dict[str, Any]], outcome: Any) -> bool:
    """Whether changing this argument alone ever changes the outcome."""
    for base in (None, 0, 1, 2):
        values = [a["value"] if base is None else a["probes"][base] for a in arguments]
        first = outcome(_joined(arguments, values))
        for probe in arguments[place]["probes"][: None if base is None else 6]:
            if outcome(_joined(arguments, [*values[:place], probe, *values[place + 1 :]])) != first:
                return True
    return False


def _reduce(tree: ast.AST, evidence: dict[str, str], runner: Runner) -> None:
    """Take out each part of the program without which all outcomes stay the same."""

    def is_unchanged() -> bool:
        try:
            code = _compiled(tree)
        except (SyntaxError, ValueError, TypeError):
            return False
        # An idle part may change which exception a bad input raises, but not that it does.
        own, *others = evidence
        return runner.outcome(code, own) == evidence[own] and all(
            _alike(runner.outcome(code, given), evidence[given]) for given in others
        )

    edits = 0
    for _ in range(_MAX_PASSES if evidence else 0):
        has_shrunk = False
        for parent in reversed(list(ast.walk(tree))):
            for field, smaller in _smaller_versions(parent):
                if (edits := edits + 1) > _MAX_EDITS:
                    return
                before = getattr(parent, field)
                setattr(parent, field, smaller)
                if is_unchanged():
                    has_shrunk = True
                    break
                setattr(parent, field, before)
        if not has_shrunk:
            return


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
    return is_part and not _is_tick(node)


def _with_ticks(tree: ast.Module) -> ast.Module:
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.For | ast.While | ast.FunctionDef):
            node.body.insert(0, ast.Expr(ast.Call(ast.Name(_TICK, ast.Load()), [], [])))
        elif isinstance(node, ast.comprehension):
            node.ifs.insert(0, ast.Call(ast.Name(_TICK, ast.Load()), [], []))
    return ast.fix_missing_locations(tree)


def _with_marks(tree: ast.Module) -> ast.Module:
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


def _is_tick(node: Any) -> bool:
    call = node.value if isinstance(node, ast.Expr) else node
    return isinstance(call, ast.Call) and getattr(call.func, "id", None) == _TICK


class _WithoutTicks(ast.NodeTransformer):
    """Removes the calls that `_with_ticks` added."""

    def visit(self, node: ast.AST) -> Any:
        if _is_tick(node):
            return ast.Pass() if isinstance(node, ast.stmt) else None
        return self.generic_visit(node)


def _compiled(tree: Any) -> Any:
    return compile(tree, "<program>", "exec", dont_inherit=True)


@cache
def _call(arguments: str) -> Any:
    return compile(f"f({arguments}\n)", "<input>", "eval")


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


class _Discard(io.TextIOBase):
    """A stream that drops what the program prints."""

    def write(self, text: str) -> int:
        return len(text)


if __name__ == "__main__":
    with suppress(RecursionError):
        main()
