"""Reading and editing a program's source. What an edit does not remove stays as it was written."""

import ast
import io
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator

from azr_sandbox.syntax import parse_program

_KEPT_AT_TOP = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def count_functions(program: str) -> int:
    nodes = ast.walk(parse_program(program))
    return sum(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) for node in nodes)


def top_level_names(program: str) -> set[str]:
    """Return the names that a program defines at its top level, imports aside."""
    names = set()
    for statement in parse_program(program).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        else:
            stores = (n for n in ast.walk(statement) if isinstance(n, ast.Name))
            names.update(n.id for n in stores if isinstance(n.ctx, ast.Store))
    return names


def with_entry_named_f(program: str, entry: str = "f_or_first") -> str:
    """Rename the first or the last function to `f`. With `f_or_...`, an existing `f` is kept."""
    functions = [n.name for n in parse_program(program).body if isinstance(n, ast.FunctionDef)]
    has_f = "f" in top_level_names(program)
    if not functions or (has_f and entry.startswith("f_or_")):
        return program
    name = functions[-1 if entry.endswith("last") else 0]
    if name == "f":
        return program
    return renamed(renamed(program, "f", "f_") if has_f else program, name, "f")


def renamed(program: str, old: str, new: str) -> str:
    """Rename a function and its uses, and leave all other text alone."""
    tree = parse_program(program)
    lines = program.encode().splitlines(keepends=True)  # the parser counts columns in bytes
    uses = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == old)
    for line, column in sorted(((use.lineno - 1, use.col_offset) for use in uses), reverse=True):
        head, tail = lines[line][:column], lines[line][column:]
        if tail.startswith(old.encode()):
            lines[line] = head + new.encode() + tail.removeprefix(old.encode())
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == old:
            header = rb"def\s+" + re.escape(old.encode())
            lines[node.lineno - 1] = re.sub(
                header, f"def {new}".encode(), lines[node.lineno - 1], count=1
            )
    return b"".join(lines).decode()


def without_comments(program: str) -> str:
    """Remove comments, docstrings, and blank lines outside strings."""
    program = _without(
        program,
        lambda node: (
            isinstance(getattr(node, "value", None), ast.Constant) and isinstance(node, ast.Expr)
        ),
    )
    lines = io.StringIO(program).readlines()
    in_strings: set[int] = set()
    for token in tokenize.generate_tokens(io.StringIO(program).readline):
        row, column = token.start
        if token.type == tokenize.COMMENT:
            lines[row - 1] = lines[row - 1][:column].rstrip() + "\n"
        in_strings.update(range(row, token.end[0]))
    return "".join(x for n, x in enumerate(lines) if x.strip() or n in in_strings).rstrip()


def without_top_level_statements(program: str) -> str:
    """Remove every top-level statement except imports, functions and classes."""
    others = [node for node in parse_program(program).body if not isinstance(node, _KEPT_AT_TOP)]
    return _replaced(program, ((node, "") for node in others))


def without_prints(program: str) -> str:
    def prints(node: ast.stmt) -> bool:
        match node:
            case ast.Expr(ast.Call(ast.Name("print"))):
                return True
        return False

    return _without(program, prints)


def without_extra_results(program: str) -> str:
    """Return only the first of several values, so that `return x, 0` is not new beside `return x`.

    A program with helper functions is left as it is, since their callers may need every value.
    """

    def edits() -> Iterator[tuple[ast.stmt, str]]:
        for node in ast.walk(parse_program(program)):
            if isinstance(node, ast.Return) and (first := _first_value(node.value)) != node.value:
                yield node, ast.unparse(ast.Return(first))

    return _replaced(program, edits()) if count_functions(program) == 1 else program


def _first_value(value: ast.expr | None) -> ast.expr | None:
    match value:
        case ast.Tuple([first, *_]) if not isinstance(first, ast.Starred):
            return _first_value(first)
    return value


def holds_its_own_test(program: str) -> bool:
    """Whether the program tests itself, or names a test's values, outside its functions."""
    if re.search(r"^#.*\b(test|example)", program, re.IGNORECASE | re.MULTILINE):
        return True
    for statement in parse_program(program).body:
        if isinstance(statement, _KEPT_AT_TOP):
            continue
        for node in ast.walk(statement):
            named = isinstance(node, ast.Name) and re.search(
                "^f$|input|expected|output|result", node.id
            )
            if named or isinstance(node, ast.Assert):
                return True
    return False


def _without(program: str, unwanted: Callable[[ast.stmt], bool]) -> str:
    """Remove the unwanted statements. A block that this would empty gets `pass`."""

    def edits() -> Iterator[tuple[ast.stmt, str]]:
        for parent in ast.walk(parse_program(program)):
            for field in ("body", "orelse", "finalbody"):
                block = getattr(parent, field, None)
                gone = list(filter(unwanted, block)) if isinstance(block, list) else []
                for node in gone:
                    yield node, "pass" if node is gone[0] and gone == block else ""

    return _replaced(program, edits())


def _replaced(program: str, edits: Iterable[tuple[ast.stmt, str]]) -> str:
    lines = program.encode().splitlines(keepends=True)  # the parser counts columns in bytes
    for node, text in sorted(edits, key=lambda e: (e[0].lineno, e[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        if not text:
            after = re.sub(rb"^[ \t]*;[ \t]*", b"", after)
        line = before + text.encode() + after
        lines[first : last + 1] = [line] if line.strip() else []
    return b"".join(lines).decode().strip()
