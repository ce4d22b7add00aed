"""Reading a predicted input or output from a response, such as `assert f(7) == 49`."""

import ast
import re
from collections.abc import Iterator

from azr.problems.responses import code_blocks, conclusion
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_expression, parse_program

_IN_PROSE = re.compile(r"(?:\b(?:is|be|returns?|are)\b:?|:)\s*`?([^`]+?)`?\.?$")
_MAX_LINES = 200


def read_output(response: str) -> str | None:
    """The text that goes after `==`."""
    for text in _candidates(response):
        match _statement(text):
            case ast.Assert(ast.Compare(ast.Call(), [ast.Eq()], [value])):
                return ast.get_source_segment(text, value)
            case ast.Expr(ast.Compare(ast.Call(ast.Name("f")), [ast.Eq()], [value])):
                return ast.get_source_segment(text, value)
            case ast.Expr(ast.Call(ast.Name("print"))):
                continue
            case ast.Expr():
                return text
    return None


def read_call(response: str) -> str | None:
    """An expression that calls `f`. Bare arguments get the call around them."""
    for text in _candidates(response):
        match _statement(text):
            case ast.Assert(ast.Compare(left, [ast.Eq()], [right])) | ast.Expr(
                ast.Compare(left, [ast.Eq()], [right])
            ):
                if call := next(filter(_calls_f, (right, left)), None):
                    return ast.get_source_segment(text, call)
            case ast.Expr(ast.Call(ast.Name("print"), [call])) if _calls_f(call):
                return ast.get_source_segment(text, call)
            case ast.Expr(value) if _calls_f(value):
                return text
            case _:
                try:
                    parse_argument_list(text)
                except ParseError:
                    continue
                return f"f({text}\n)"
    return None


def arguments_of(call: str) -> str | None:
    """What stands between the parentheses, if the expression is one call of `f`."""
    match tree := parse_expression(call):
        case ast.Call(ast.Name("f")):
            return (ast.get_source_segment(call.strip(), tree) or "").partition("(")[2][:-1]
    return None


def _candidates(response: str) -> Iterator[str]:
    """The likeliest first: all of it, a labelled fence, any fence, an assertion, the last words."""
    yield response.strip()
    text = conclusion(response).strip()
    yield text
    yield from map(str.strip, reversed(re.findall(r"```(?:in|out)put\s(.*?)```", text, re.DOTALL)))
    yield from map(str.strip, reversed(code_blocks(text)))
    lines = [line.strip() for line in text.splitlines()[-_MAX_LINES:] if line.strip()]
    yield from (line for line in reversed(lines) if line.startswith(("assert ", "print(f(")))
    if lines and "```" not in lines[-1] and (said := _IN_PROSE.search(lines[-1][-500:])):
        yield said[1].strip("* ")


def _statement(text: str) -> ast.stmt | None:
    try:
        statements = parse_program(text).body
    except ParseError:
        return None
    return statements[0] if len(statements) == 1 else None


def _calls_f(tree: ast.AST) -> bool:
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(isinstance(function, ast.Name) and function.id == "f" for function in calls)
