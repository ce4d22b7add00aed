"""Finding the answer in a response of any style: framed, fenced, in prose, or bare."""

import ast
import re
import textwrap
from collections.abc import Iterator

from azr_sandbox.syntax import ParseError, parse_program

_ANSWER_TAGS = re.compile(r"(?:<answer>|\[ANSWER\])(.*?)(?:</answer>|\[/ANSWER\]|\Z)", re.DOTALL)
_CODE_BLOCK = re.compile(r"```(?:[\w+-]*[ \t]*\r?\n)?(.*?)(?:```|\Z)", re.DOTALL)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAX_CUTS = 200


def conclusion(response: str) -> str:
    """The last answer block, else what follows the reasoning."""
    rest = response.rpartition("</think>")[2]
    return (_ANSWER_TAGS.findall(rest) or [rest])[-1]


def code_blocks(text: str) -> list[str]:
    """The contents of all fences, whatever their label. The last may be left open."""
    return [block for block in _CODE_BLOCK.findall(text) if block.strip()]


def read_function(response: str, name: str, stub: str = "") -> str | None:
    """A program that defines `name`, without the trial calls that follow it.

    The response holds the whole function or, given the `stub` that it continues, the body.
    """
    text = conclusion(response)
    blocks = code_blocks(text)
    for block in (*reversed(blocks), text):
        if defines := re.search(rf"^[ \t]*(def|class) {re.escape(name)}\b", block, re.MULTILINE):
            for code in (textwrap.dedent(block), block[defines.start() :]):
                program = _definitions(code)
                if program and re.search(rf"^(def|class) {re.escape(name)}\b", program, re.M):
                    return f"{stub}\n{program}" if _parses(stub) else program
    body = blocks[-1] if blocks and not text[:1].isspace() else text.partition("```")[0]
    if stub and body.strip():
        indented = body if body.lstrip("\r\n")[:1].isspace() else textwrap.indent(body, "    ")
        program = _definitions(f"{stub.rstrip()}\n{indented}")
        return program if program != _definitions(stub) else None
    return None


def _definitions(code: str) -> str | None:
    for tree in _parsable_starts(code):
        places = [n for n, node in enumerate(tree.body) if isinstance(node, _DEFINITIONS)]
        if not places:
            return None
        defined = {node.name for node in tree.body if isinstance(node, _DEFINITIONS)}
        kept = tree.body[: places[-1] + 1]
        for node in tree.body[places[-1] + 1 :]:  # constants may follow the function
            uses = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
            is_setup = isinstance(node, ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom)
            if not is_setup or uses & (defined | {"input"}):
                break
            kept.append(node)
        return "\n".join(re.split(r"\r\n?|\n", code)[: kept[-1].end_lineno]) + "\n"
    return None


def _parsable_starts(code: str) -> Iterator[ast.Module]:
    """The code, and then ever shorter starts of it that end where a top-level line begins."""
    cuts = [line.start() for line in re.finditer(r"^\S", code, re.MULTILINE)][:_MAX_CUTS]
    for end in (len(code), *reversed(cuts)):
        try:
            yield parse_program(code[:end])
        except ParseError:
            continue


def _parses(code: str) -> bool:
    try:
        parse_program(code)
    except ParseError:
        return False
    return True
