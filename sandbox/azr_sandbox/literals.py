"""Reading answers as data. Nothing here evaluates anything, so it is safe in the trainer."""

import ast
import builtins
import cmath
import re
import struct
from functools import lru_cache
from typing import Any

from azr_sandbox.syntax import ParseError, parse_argument_list, parse_expression
from azr_sandbox.values import MAX_DEPTH

Arguments = tuple[tuple[object, ...], dict[str, object]]

_CONTAINERS = {"set": set, "frozenset": frozenset}
_FACTORY = re.compile(r"(?<=defaultdict\()<(?:class '[\w.]+'|function [\w.<>]+ at \w+)>")
_NUMPY_SCALAR = re.compile(r"u?int\d+|float\d+|complex\d+|str_|bytes_|bool_?")
_NARROW_FLOATS = {"float32": "f", "float16": "e"}


def read_value(text: str) -> object:
    """Read a literal, or one of the few spellings of a value that has none, such as `set()`."""
    return _read_safely(parse_expression(text))


def read_result(text: str) -> object:
    """Read a value as `read_value` does, or from the `repr` of a type that counts as plain data.

    Those are `Counter({...})` and the other dicts, named tuples, and numpy's scalars.
    """
    try:
        tree = parse_expression(text)
    except ParseError:
        tree = parse_expression(_FACTORY.sub("None", text))
    try:
        return _read_safely(_PlainSpelling().visit(tree))
    except (RecursionError, OverflowError, struct.error):
        raise ParseError("not a literal") from None


def read_arguments(text: str) -> Arguments:
    """Read one argument list of such literals, keywords included."""
    call = parse_argument_list(text)
    kwargs = {keyword.arg: _read_safely(keyword.value) for keyword in call.keywords if keyword.arg}
    if len(kwargs) < len(call.keywords):
        raise ParseError("a keyword is repeated or unpacked")
    return tuple(map(_read_safely, call.args)), kwargs


@lru_cache(256)  # an input is asked about at each of its runs
def are_literal_arguments(text: str) -> bool:
    try:
        read_arguments(text)
    except ParseError:
        return False
    return True


class _PlainSpelling(ast.NodeTransformer):
    """Rewrites such a `repr` as the literal of its content. `Counter('aab')` is not a `repr`."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_flag = node.attr in ("True_", "False_")
        return ast.Constant(node.attr == "True_") if is_flag else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        match name, node.args, node.keywords:
            case ("Counter" | "OrderedDict", [], []):
                return ast.Dict([], [])
            case ("Counter" | "OrderedDict", [ast.Dict() as content], []):
                return content
            case ("defaultdict", [ast.Name() | ast.Constant(None), ast.Dict() as content], []):
                return content
            case ("OrderedDict", [ast.List(pairs)], []):  # before Python 3.12
                items = [p.elts for p in pairs if isinstance(p, ast.Tuple) and len(p.elts) == 2]
                if len(items) == len(pairs):
                    return ast.Dict([key for key, _ in items], [value for _, value in items])
            case (_, [content], []) if name in _NARROW_FLOATS:
                code = _NARROW_FLOATS[name]
                return ast.Constant(*struct.unpack(code, struct.pack(code, _read_number(content))))
            case (_, [content], []) if _NUMPY_SCALAR.fullmatch(name):
                if isinstance(node.func, ast.Attribute):
                    return content
            case (_, [], [_, *_] as fields) if name not in ("f", "Counter", *vars(builtins)):
                return ast.Tuple([field.value for field in fields], ast.Load())
        return node


def _read_safely(node: ast.expr) -> object:
    try:
        return _read(node, MAX_DEPTH)
    except ParseError:
        raise
    except (TypeError, ValueError, OverflowError) as error:  # such as a list inside a set
        raise ParseError(str(error)[:100]) from None


def _read(node: ast.expr | None, depth: int) -> Any:
    if depth < 0:
        raise ParseError(f"nested more than {MAX_DEPTH} deep")

    def read_members(members: list[Any]) -> list[Any]:
        return [_read(member, depth - 1) for member in members]

    match node:
        case ast.Constant(value) if value is not ...:
            return value
        case ast.List(members):
            return read_members(members)
        case ast.Tuple(members):
            return tuple(read_members(members))
        case ast.Set(members):
            return set(read_members(members))
        case ast.Dict(keys, values):
            return dict(zip(read_members(keys), read_members(values), strict=True))
        case ast.Call(ast.Name(name), [], []) if name in _CONTAINERS:
            return _CONTAINERS[name]()
        case ast.Call(
            ast.Name(name), [ast.List(members) | ast.Tuple(members) | ast.Set(members)], []
        ) if name in _CONTAINERS:
            return _CONTAINERS[name](read_members(members))
        case ast.Call(ast.Name("bytearray"), [ast.Constant(bytes(content))], []):
            return bytearray(content)
        case ast.Call(ast.Name("complex"), [real, imaginary], []):
            return complex(_read_number(real), _read_number(imaginary))
        case ast.BinOp(real, ast.Add() | ast.Sub() as sign, ast.Constant(complex() as imaginary)):
            first = _read_number(real)
            if not isinstance(first, complex):
                return first + imaginary if isinstance(sign, ast.Add) else first - imaginary
    return _read_number(node)


def _read_number(node: ast.expr | None) -> Any:
    match node:
        case ast.UnaryOp(ast.USub(), unsigned):
            return -_read_unsigned(unsigned)
        case ast.UnaryOp(ast.UAdd(), unsigned):
            return _read_unsigned(unsigned)
    return _read_unsigned(node)


def _read_unsigned(node: ast.expr | None) -> complex:
    match node:
        case ast.Constant(int() | float() | complex() as number) if not isinstance(number, bool):
            return number
        case ast.Name("inf" | "nan" as name) | ast.Attribute(
            ast.Name("math"), "inf" | "nan" as name
        ):
            return float(name)
        case ast.Call(ast.Name("float"), [ast.Constant(str(name))], []) if not cmath.isfinite(
            float(name)
        ):
            return float(name)
    raise ParseError("not a literal")
