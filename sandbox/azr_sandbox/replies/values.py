"""Reading a predicted output, input or exception from a reply."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

from azr_sandbox.literals import read_arguments, read_result
from azr_sandbox.replies.layout import blocks_of, conclusion
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_expression, parse_program

_MAX_LINES, _MAX_LINE_CHARACTERS = 200, 2000  # of the prose at a reply's end
_CLOSING_LINES = 3
_ANNOUNCEMENT = re.compile(
    r"\b(?:answer|output|result|value|input|arguments?)\b[^:`]{0,40}?(?:\b(?:is|are|be)\b|:)[:*]*"
    r"|\breturns?\b:?",
    re.IGNORECASE,
)
_ANY_LEAD = re.compile(r"\b(?:is|are|be)\b:?|:")
_ASSIGNED_CALL = re.compile(r"\w+ *= *f\(")
_ERROR_NAME = re.compile(r"\b(?:\w*(?:Error|Exception)|StopIteration)\b")

Reader = Callable[[str], str | None]


def read_output(reply: str) -> str | None:
    """The source of the value that the reply predicts. It may be any expression."""
    return _read(reply, "output", _output_in, read_result)


def read_call(reply: str) -> str | None:
    """Return the reply's call of `f`. Bare arguments are wrapped in a call."""
    return _read(reply, "input", _call_in, lambda call: read_arguments(_arguments_of(call) or "?"))


def read_arguments_text(reply: str) -> str | None:
    """What stands between the parentheses, if the reply's answer is one call of `f`."""
    call = read_call(reply)
    return None if call is None else _arguments_of(call)


def arguments_in(block: str) -> str:
    """Return the arguments in a block, which holds either one call of `f` or only its arguments."""
    call = _call_in(block.strip())
    arguments = call and _arguments_of(call)
    return block if arguments is None else arguments


def read_error_name(reply: str) -> str | None:
    def error_in(text: str) -> str | None:
        last_line = text.strip().rpartition("\n")[2]  # a traceback ends with its exception
        return last_line if re.match(r"""(<class )?['"]?[\w.]++(\W*$|[:(])""", last_line) else None

    def check_name(text: str) -> None:
        if not _ERROR_NAME.search(text):
            raise ParseError("not an exception's name")

    return _read(reply, "output", error_in, check_name)


def _read(reply: str, label: str, read: Reader, check: Callable[[str], object]) -> str | None:
    """Find the answer in a reply.

    `read` gives the answer in a piece of text, and `check` raises unless that is plain data.
    """
    text = conclusion(reply).strip()
    for whole in (reply.strip(), text):  # a bare value may itself hold tags or fences
        if _statement(whole) and (answer := read(whole)) is not None:
            return answer
    blocks = blocks_of(text)
    if labelled := [block for block in blocks if block.label == label]:
        content = labelled[-1].content.strip()
        calls = [line for line in _lines(content) if _ASSIGNED_CALL.match(line)]
        return read(calls[0] if len(calls) == 1 and not _statement(content) else content)

    # The last answer that is stated as one, or is plain data, beats the steps of the working.
    fallback = None
    for piece, is_stated in reversed(list(_pieces(text))):
        if (answer := read(piece)) is None:
            continue
        with suppress(ParseError):
            check(answer)
            return answer
        if is_stated:
            return answer
        fallback = fallback or answer
    return fallback or (None if blocks else read(text))


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """In order, each piece that could be the answer, and whether it is an assertion."""
    end = 0
    for block in blocks_of(text):
        yield from _pieces_of_prose(text[end : block.start], is_last=False)
        content, end = block.content.strip(), block.end
        if _statement(content) or "\n" not in content:
            yield content, _is_assertion(content)
        else:
            yield from ((line, _is_assertion(line)) for line in _lines(content) if _uses_f(line))
            yield content, False
    yield from _pieces_of_prose(text[end:], is_last=True)


def _pieces_of_prose(prose: str, is_last: bool) -> Iterator[tuple[str, bool]]:
    lines = _lines(prose)
    for number, line in enumerate(lines, 1):
        if _uses_f(line):
            yield line, _is_assertion(line)
        if len(line) > _MAX_LINE_CHARACTERS or _uses_f(line):
            continue
        is_end = is_last and number == len(lines)
        # Further up, "it returns 3" is a step of the working.
        leads = list(_ANNOUNCEMENT.finditer(line)) if len(lines) - number < _CLOSING_LINES else []
        if is_end:
            leads = sorted([*leads, *_ANY_LEAD.finditer(line)], key=re.Match.end)
        # The first lead comes last and so wins, since a later one may stand inside its value.
        said = (_without_markup(line[lead.end() :]) for lead in reversed(leads[:20]))
        yield from ((value, False) for value in said if _statement(value))
        for code in re.findall(r"`([^`]+)`", line):
            if _is_assertion(code):
                yield code, True
        if box := re.search(r"\\boxed\{(?:\\text(?:tt)?\{(.*)\}|(.*))\}", line):
            yield re.sub(r"\\([{}])", r"\1", box[1] or box[2] or "").strip(), False


def _lines(text: str) -> list[str]:
    """Return the last non-empty lines.

    Of several assertions in a row only the first is kept, as in CRUXEval's own runner.
    """
    lines = [line.strip() for line in text.splitlines()[-_MAX_LINES:] if line.strip()]
    return [
        line
        for before, line in pairwise(["", *lines])
        if not (_is_assertion(before) and _is_assertion(line))
    ]


def _without_markup(said: str) -> str:
    said = said.strip().removesuffix(".").strip("* ")
    return code[1] if (code := re.fullmatch(r"`([^`]+)`", said)) else said.removesuffix(".")


def _uses_f(line: str) -> bool:
    is_call = line.startswith(("assert ", "print(f(")) or bool(_ASSIGNED_CALL.match(line))
    return is_call or _is_assertion(line)


def _is_assertion(text: str) -> bool:
    return "==" in text and any(map(_calls_f, _sides(text)))


def _sides(text: str) -> list[ast.expr]:
    """Return the two sides of `a == b` or `assert a == b`, or nothing for any other text."""
    match _statement(text):
        case ast.Assert(ast.Compare(left, [ast.Eq()], [right])) | ast.Expr(
            ast.Compare(left, [ast.Eq()], [right])
        ):
            return [left, right]
    return []


def _output_in(text: str) -> str | None:
    match _statement(text), _sides(text):
        case (ast.Assert(), [ast.Call(), value]) | (_, [ast.Call(ast.Name("f")), value]):
            return ast.get_source_segment(text, value)
        case ast.Assert(), [value, ast.Call(ast.Name("f"))]:
            return ast.get_source_segment(text, value)
        case ast.Expr(ast.Call(ast.Name("print"))), _:
            return None
        case ast.Expr(), _:
            return text
    with suppress(ParseError):
        read_result(text)  # a `repr` need not be Python
        return text
    return None


def _call_in(text: str) -> str | None:
    if call := next(filter(_calls_f, reversed(_sides(text))), None):
        return ast.get_source_segment(text, call)
    match _statement(text):
        case ast.Expr(ast.Call(ast.Name("print"), [call])) if _calls_f(call):
            return ast.get_source_segment(text, call)
        case ast.Assign([ast.Name()], ast.Call(ast.Name("f")) as call):
            return ast.get_source_segment(text, call)
        case ast.Expr(value) if _calls_f(value):
            return text
    with suppress(ParseError):
        parse_argument_list(text)
        return f"f({text}\n)" if text else None
    return None


def _arguments_of(call: str) -> str | None:
    match tree := parse_expression(f"({call}\n)"):
        case ast.Call(ast.Name("f")):
            source = ast.get_source_segment(f"({call}\n)", tree) or ""
            return source.partition("(")[2][:-1].strip()
    return None


def _statement(text: str) -> ast.stmt | None:
    try:
        statements = parse_program(text).body
    except ParseError:
        return None
    return statements[0] if len(statements) == 1 else None


def _calls_f(tree: ast.AST) -> bool:
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(isinstance(function, ast.Name) and function.id == "f" for function in calls)
