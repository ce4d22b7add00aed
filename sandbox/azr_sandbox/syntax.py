"""Parsing untrusted Python: bounded, silent, and safe to call from any thread."""

import ast
import threading
import warnings

from azr_sandbox.values import MAX_CHARACTERS

# Neither the warning filters nor, before Python 3.11.8, `ast.parse` itself are thread-safe.
_parser_lock = threading.Lock()


class ParseError(ValueError):
    """The text is not the kind of Python that was asked for."""


def parse_program(text: str) -> ast.Module:
    tree = _parse(text, "exec")
    assert isinstance(tree, ast.Module)
    return tree


def parse_expression(text: str) -> ast.expr:
    tree = _parse(text.strip(), "eval")
    assert isinstance(tree, ast.Expression)
    return tree.body


def parse_argument_list(text: str) -> ast.Call:
    """Parse what stands between the parentheses of one call, and nothing that escapes them."""
    call = parse_expression(f"f({text}\n)")
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ParseError("not one argument list")
    return call


def _parse(text: str, mode: str) -> ast.AST:
    if len(text) > MAX_CHARACTERS:
        raise ParseError(f"longer than {MAX_CHARACTERS:,} characters")
    try:
        with _parser_lock, warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode=mode)
    except SyntaxError as error:
        raise ParseError(error.msg) from None
    except ValueError as error:  # a null byte or a lone surrogate
        raise ParseError(ascii(error)[:100]) from None
    except (RecursionError, MemoryError):
        raise ParseError("nested too deeply") from None
