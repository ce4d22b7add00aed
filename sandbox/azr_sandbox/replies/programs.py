"""Reading a program from a reply, with its helpers and without its trial calls."""

import ast
import builtins
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from azr_sandbox.replies.layout import PYTHON_LABELS, blocks_of, conclusion
from azr_sandbox.syntax import ParseError, parse_program

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_CODE_LINE = re.compile(r"^(?:import |from \S+ import |def |class |@\w|\w+ = )", re.MULTILINE)
_MAX_STARTS, _MAX_CUTS, _MAX_BLOCKS = 8, 200, 50


def read_function(reply: str, name: str, stub: str = "") -> str | None:
    """Return the reply's program that defines `name`. The last block that does so counts.

    The reply holds the whole function or, given the `stub` that it continues, the body.
    """
    text = conclusion(reply)
    blocks = _code_blocks(text)
    for source in (*reversed(blocks), text):
        if statements := _statements_defining(name, source):
            return _assembled(statements, name, stub, blocks)
    body = blocks[-1] if blocks and not text[:1].isspace() else text.partition("```")[0]
    if not (stub and body.strip()):
        return None
    indented = body if body.lstrip("\r\n")[:1].isspace() else textwrap.indent(body, "    ")
    statements = _statements_defining(name, f"{stub.rstrip()}\n{indented}")
    if not statements or _source(statements) == _source(_statements(stub)):
        return None
    return _assembled(statements, name, "", [])


def read_script(reply: str, prelude: str) -> str | None:
    """Return `prelude` and the reply's program that reads standard input, not a sample output."""
    text = conclusion(reply)
    scripts = [block for block in _code_blocks(text) or [text] if _statements(block)]
    reading = [script for script in scripts if re.search(r"\binput\b|stdin|open\(0", script)]
    if not scripts:
        return None
    statements = _statements((reading or scripts)[-1])
    return _joined(_statements(prelude), _helpers(statements, scripts), statements)


def _code_blocks(text: str) -> list[str]:
    """Return the blocks' contents. Those labelled as Python come last, and so are tried first."""
    blocks = [block for block in blocks_of(text) if block.content.strip()][-_MAX_BLOCKS:]
    return [block.content for block in sorted(blocks, key=lambda b: b.label in PYTHON_LABELS)]


def _statements_defining(name: str, source: str) -> list[ast.stmt]:
    """The code around the definition, without any prose before or after it."""
    pattern = rf"^([ \t]*)(?:(?:def|class) {re.escape(name)}\b|{re.escape(name)} *=[^=])"
    if not (definition := re.search(pattern, source, re.MULTILINE)):
        return []
    earlier = [line.start() for line in _CODE_LINE.finditer(source, 0, definition.start())]
    candidates = [textwrap.dedent(source), *(source[at:] for at in earlier[:_MAX_STARTS])]
    candidates.append(source[definition.end(1) :])
    for code in dict.fromkeys(candidates):
        statements = _longest_parsable_start(code)
        if name in _bound(statements):
            return statements
    return []


def _longest_parsable_start(code: str) -> list[ast.stmt]:
    cuts = [line.start() for line in re.finditer(r"^\S", code, re.MULTILINE)][:_MAX_CUTS]
    starts = (code[:end] for end in (len(code), *reversed(cuts)))
    return next(filter(None, map(_statements, starts)), [])


def _assembled(
    statements: list[ast.stmt], name: str, stub: str, blocks: Sequence[str]
) -> str | None:
    own, start = _without_trials(statements, name), _statements(stub)
    return _joined(start, _helpers([*start, *own], blocks), own)


def _without_trials(statements: Sequence[ast.stmt], name: str) -> list[ast.stmt]:
    """Drop the statements that only try the function out.

    Such a statement calls the function or uses the terminal, and sets up nothing that the function
    needs.
    """
    needed = {name} | _read([s for s in statements if isinstance(s, _DEFINITIONS)])
    kept, signs = [], {name, "print", "input", "__name__"}
    for statement in statements:
        match statement:
            case ast.Assert() | ast.Expr(ast.Name() | ast.Attribute()) | ast.AnnAssign(value=None):
                is_trial = True  # a word of prose parses as one of the last two
            case ast.Assign() | ast.AnnAssign() if _bound([statement]) & needed:
                is_trial = "input" in _read([statement])
            case ast.Assign([ast.Attribute(ast.Name(owner))]) if owner == name:
                is_trial = False
            case _:
                is_trial = not isinstance(statement, _DEFINITIONS) and bool(
                    _read([statement]) & signs
                )
        if is_trial:
            signs |= _bound([statement])
        else:
            kept.append(statement)
    return kept


def _helpers(statements: Sequence[ast.stmt], blocks: Sequence[str]) -> list[ast.stmt]:
    """Return what the statements need from the reply's other blocks. Nothing else there is run."""
    offered = [
        statement
        for block in blocks
        for statement in _statements(block)
        if isinstance(statement, (*_DEFINITIONS, ast.Assign))
    ]
    taken: set[ast.stmt] = set()
    for _ in range(_MAX_BLOCKS):
        missing = _free([*taken, *statements])
        needed = [s for s in offered if s not in taken and _bound([s]) & missing]
        if not needed:
            break
        taken.update(needed)
    return [statement for statement in offered if statement in taken]


def _joined(*parts: Sequence[ast.stmt]) -> str | None:
    statements = [statement for part in parts for statement in part]
    statements.sort(key=lambda statement: getattr(statement, "module", "") != "__future__")
    return _source(statements)


def _source(statements: Sequence[ast.stmt]) -> str | None:
    with suppress(RecursionError, ValueError):
        return "\n".join(map(ast.unparse, statements))
    return None


def _statements(code: str) -> list[ast.stmt]:
    try:
        return parse_program(code).body
    except ParseError:
        return []


def _nodes(statements: Iterable[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _read(statements: Iterable[ast.stmt]) -> set[str]:
    names = (node for node in _nodes(statements) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _bound(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that these statements give a value at the top level."""
    names: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(statement.name)
        else:
            names |= _bound_anywhere([statement])
    return names


def _bound_anywhere(statements: Iterable[ast.stmt]) -> set[str]:
    names = set()
    for node in _nodes(statements):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.alias(name, other):
                names.add(other or name.partition(".")[0])
    return names


def _free(statements: Sequence[ast.stmt]) -> set[str]:
    """Return the names that are read and never defined. Any of them may come from an `import *`."""
    names = _read(statements) - _bound_anywhere(statements) - vars(builtins).keys()
    return names | {"*"} if names else names
