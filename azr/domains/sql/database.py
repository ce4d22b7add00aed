"""Asking SQLite in the sandbox, and writing and reading what it says."""

import ast
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from azr import RejectedError
from azr.domains.sql import runner
from azr.domains.sql.rewrites import with_ties_broken
from azr.domains.sql.runner import Tables
from azr.domains.sql.text import RESERVED, is_ordered
from azr_sandbox import Limits, SandboxError, Script, Verdict, Verifier, parse_expression

Rows = list[tuple[Any, ...]]

_RUNNER = Path(runner.__file__).read_text(encoding="utf-8")
_LIMITS = Limits(cpu_seconds=2, memory_mb=256)
_MAX_CHARACTERS = 4000


class Example(NamedTuple):
    """A database on which a query has one right result."""

    tables: Tables
    rows: Rows
    killed: frozenset[int]  # the numbers of the mutants that give other rows here


def load(scripts: Sequence[str], verifier: Verifier) -> list[Tables]:
    """Run each script's CREATE and INSERT statements, and return its tables.

    Raises RejectedError if the first is at fault. Any other that is at fault is left out.
    """
    _check_length(scripts[:1])
    fitting = [script for script in scripts if len(script) <= _MAX_CHARACTERS]
    first, *others = _run({"scripts": fitting, "queries": []}, verifier)
    return [_checked(first)["tables"], *(each["tables"] for each in others if "tables" in each)]


def ask(queries: Sequence[str], scripts: Sequence[str], verifier: Verifier) -> list[list[Rows]]:
    """Return each query's rows, for each script's tables. Raises RejectedError."""
    _check_length([*scripts, *queries])
    reports = _run({"scripts": scripts, "queries": queries}, verifier)
    return [list(map(_rows, _checked(report)["results"])) for report in reports]


def settled_rows(query: str, tables: Tables, verifier: Verifier) -> tuple[Rows, bool]:
    """Return the query's rows, and whether they would differ if every value were NULL.

    Raises RejectedError if there are none, or if SQL would allow others too.
    """
    blank = {
        name: table | {"rows": [[None] * len(row) for row in table["rows"]]}
        for name, table in tables.items()
    }
    report, on_blank = _examine(query, [tables, blank], [], 2, verifier)
    rows = _rows(_checked(report)["rows"])
    if not rows:
        raise RejectedError.invalid("no_rows", "the query returns no row")
    if len(written(rows)) > _MAX_CHARACTERS:
        raise RejectedError.invalid("sql", f"the rows are longer than {_MAX_CHARACTERS} characters")
    if not report["is_settled"]:
        raise RejectedError.invalid("ambiguous", "the rows depend on an order that SQL leaves open")
    return rows, on_blank.get("rows") != report["rows"]


def survey(
    query: str, databases: Sequence[Tables], mutants: list[str], enough: int, verifier: Verifier
) -> list[Example]:
    """Return `enough` databases that settle the query, and each later one that kills a new mutant.

    They must all have the same tables and columns.
    """
    fitting = [tables for tables in databases if len(script_of(tables)) <= _MAX_CHARACTERS]
    reports = _examine(query, fitting, mutants, enough, verifier) if fitting else []
    examples = [
        Example(tables, _rows(report["rows"]), frozenset(report["killed"]))
        for tables, report in zip(fitting, reports, strict=False)
        if report.get("is_settled")
    ]
    return [each for each in examples if len(written(each.rows)) <= _MAX_CHARACTERS]


def same_rows(query: str, right: Rows, given: Rows) -> bool:
    """Compare rows. Their order counts only if the query as a whole has an ORDER BY."""
    return runner.same_rows(right, given, is_ordered(query))


def written(rows: Rows) -> str:
    """Write rows as a task stores and shows them, with two decimals at most."""
    return repr([tuple(round(v, 2) if isinstance(v, float) else v for v in row) for row in rows])


def read_rows(text: str) -> Rows | None:
    """Read a list of tuples, or return None. A row of one column may be its bare value."""
    if len(text) > _MAX_CHARACTERS:
        return None
    try:
        rows = ast.literal_eval(_NullAsNone().visit(parse_expression(text)))
    except (ValueError, TypeError, MemoryError, RecursionError, OverflowError):
        return None
    if not isinstance(rows, list):
        return None
    rows = _rows([row if isinstance(row, list | tuple) else [row] for row in rows])
    is_plain = all(type(value) in (int, float, str, type(None)) for row in rows for value in row)
    return rows if is_plain else None


class _NullAsNone(ast.NodeTransformer):
    """Lets an answer write a missing value as SQL and JSON do."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(None) if node.id.lower() == "null" else node


def script_of(tables: Tables) -> str:
    """Write the statements that make these tables."""
    return "\n".join(
        f"CREATE TABLE {_name(name)} ({', '.join(map(_name, table['columns']))});\n"
        f"INSERT INTO {_name(name)} VALUES {runner.values(table['rows'])};"
        for name, table in tables.items()
    )


def _name(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in RESERVED
    return name if is_plain else runner.quoted(name)


def _rows(rows: Sequence[Sequence[Any]]) -> Rows:
    return list(map(tuple, rows))


def _examine(
    query: str, databases: Sequence[Tables], mutants: list[str], enough: int, verifier: Verifier
) -> list[Any]:
    script = script_of(databases[0])
    _check_length([script, query])
    job = {"script": script, "databases": databases, "mutants": mutants, "enough": enough}
    job |= {"query": query, "is_ordered": is_ordered(query), "rivals": with_ties_broken(query)}
    return _run(job, verifier)


def _check_length(texts: Sequence[str]) -> None:
    if any(len(text) > _MAX_CHARACTERS for text in texts):
        raise RejectedError.invalid("sql", f"the SQL is longer than {_MAX_CHARACTERS} characters")


def _run(job: dict[str, Any], verifier: Verifier) -> list[Any]:
    script = Script(_RUNNER, json.dumps(job), modules=["sqlite3"], read_only=True)
    try:
        result = verifier.run_script(script, _LIMITS)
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
