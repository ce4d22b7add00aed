"""Asking SQLite in the sandbox, and writing and comparing what it says."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from azr import RejectedError
from azr_sandbox import Limits, SandboxError, Script, Verdict, Verifier

Tables = dict[str, dict[str, list[Any]]]  # by name: the `columns` and the `rows`
Rows = list[tuple[Any, ...]]

_RUNNER = Path(__file__).with_name("runner.py").read_text(encoding="utf-8")
_LIMITS = Limits(cpu_seconds=2, memory_mb=256)
_MAX_CHARACTERS = 4000
# A text, a quoted name or a comment, in which SQL's own words mean nothing.
QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|$)""", re.DOTALL)


def load(script: str, verifier: Verifier) -> Tables:
    """Run CREATE and INSERT statements, and return the tables. Raises RejectedError."""
    (report,) = _run([script], [], verifier)
    tables: Tables = _checked(report)["tables"]
    for name, table in tables.items():
        if not all(re.fullmatch(r"[A-Za-z_]\w*", word) for word in (name, *table["columns"])):
            raise RejectedError.invalid("sql", "a table or a column needs a name of one word")
        if not table["rows"]:
            raise RejectedError.invalid("sql", f"the table {name} is empty")
    return tables


def ask(query: str, scripts: Sequence[str], verifier: Verifier) -> list[Rows]:
    """Return the query's rows on each script's tables. Raises RejectedError."""
    return [
        _rows(_checked(report)["results"][0])
        for report in _run(scripts, [(query, False)], verifier)
    ]


def settled_rows(query: str, script: str, verifier: Verifier) -> Rows:
    """Return the query's rows. Raise RejectedError if SQL would allow others too.

    That happens with ties under ORDER BY, with LIMIT and no order, and with ungrouped columns.
    """
    (rows,) = ask(query, [script], verifier)
    if not rows:
        raise RejectedError.invalid("no_rows", "the query returns no row")
    if len(repr(rows)) > _MAX_CHARACTERS:
        raise RejectedError.invalid("sql", f"the rows are longer than {_MAX_CHARACTERS} characters")
    rivals = [
        (_with_ties_broken(query, len(rows[0]), way), way == "DESC") for way in ("ASC", "DESC")
    ]
    (report,) = _run([script], rivals, verifier)
    if not all(same_rows(query, rows, _rows(other)) for other in _checked(report)["results"]):
        raise RejectedError.invalid("ambiguous", "the rows depend on an order that SQL leaves open")
    return rows


def uses_values(query: str, tables: Tables, rows: Rows, verifier: Verifier) -> bool:
    """Whether the query would give other rows than these if every value were NULL."""
    blank = {
        name: table | {"rows": [[None] * len(row) for row in table["rows"]]}
        for name, table in tables.items()
    }
    (report,) = _run([script_of(blank)], [(query, False)], verifier)
    return "error" in report or _rows(report["results"][0]) != rows


def same_rows(query: str, right: Rows, given: Rows) -> bool:
    """Compare rows. Their order counts only if the query as a whole has an ORDER BY."""
    return right == given if is_ordered(query) else Counter(right) == Counter(given)


def is_ordered(query: str) -> bool:
    return bool(re.search(r"\bORDER\s+BY\b", outline(query), re.IGNORECASE))


def outline(sql: str) -> str:
    """Blank out texts, comments and whatever is in parentheses. Every character keeps its place."""
    depth, characters = 0, []
    for character in QUOTED.sub(lambda match: " " * len(match[0]), sql):
        depth += character == "("
        characters.append(" " if depth else character)
        depth -= character == ")" and depth > 0
    return "".join(characters)


def read_rows(text: str) -> Rows | None:
    """Read a list of tuples, or return None. A row of one column may be its bare value."""
    try:
        rows = ast.literal_eval(text.strip()) if len(text) <= _MAX_CHARACTERS else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return None
    if not isinstance(rows, list):
        return None
    rows = _rows([row if isinstance(row, list | tuple) else [row] for row in rows])
    is_plain = all(type(value) in (int, float, str, type(None)) for row in rows for value in row)
    return rows if is_plain else None


def script_of(tables: Tables) -> str:
    """Write the statements that make these tables."""
    return "\n".join(
        f"CREATE TABLE {name} ({', '.join(table['columns'])});\nINSERT INTO {name} VALUES "
        + ", ".join(f"({', '.join(map(literal, row))})" for row in table["rows"])
        + ";"
        for name, table in tables.items()
    )


def literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def _rows(rows: Sequence[Sequence[Any]]) -> Rows:
    return [tuple(round(v, 2) if isinstance(v, float) else v for v in row) for row in rows]


def _with_ties_broken(query: str, columns: int, way: str) -> str:
    if not is_ordered(query):
        return query
    limit = re.search(r"\bLIMIT\b|;|\Z", outline(query), re.IGNORECASE)
    assert limit
    more = "".join(f", {number} {way}" for number in range(1, columns + 1))
    return f"{query[: limit.start()]}\n{more} {query[limit.start() :]}"


def _run(scripts: Sequence[str], queries: list[tuple[str, bool]], verifier: Verifier) -> list[Any]:
    if any(len(text) > _MAX_CHARACTERS for text in (*scripts, *dict(queries))):
        raise RejectedError.invalid("sql", f"the SQL is longer than {_MAX_CHARACTERS} characters")
    job = json.dumps({"scripts": scripts, "queries": queries})
    try:
        result = verifier.run_script(Script(_RUNNER, job, modules=["sqlite3"]), _LIMITS)
    except SandboxError as fault:
        raise RejectedError(Verdict("error", str(fault), "sandbox")) from None
    if result.breach or "MemoryError" in result.stderr:
        raise RejectedError.invalid("sql", "the SQL needs too much time or memory")
    if result.code:  # the runner reports whatever the SQL does wrong, so this fault is ours
        raise RejectedError(Verdict("error", result.stderr.strip()[-200:], "sandbox"))
    return json.loads(result.stdout)


def _checked(report: dict[str, Any]) -> dict[str, Any]:
    if "error" in report:
        raise RejectedError.invalid("sql", f"SQLite refuses it: {report['error']}")
    return report
