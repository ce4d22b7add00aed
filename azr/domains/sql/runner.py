"""Runs inside the sandbox: builds databases in memory, and asks each a query.

It reads `{"scripts": [...], "queries": [...]}` from stdin. It prints the tables of each script with
the rows of each query, or else `{"error": ...}`.
"""

import json
import math
import sqlite3
import sys
from typing import Any

MAX_TABLES, MAX_COLUMNS, MAX_ROWS, MAX_TEXT = 4, 8, 40, 200
MAX_STEPS = 200_000  # of SQLite's machine. Unlike a time, that is the same on every computer
# No clock, no randomness, and nothing about the connection or the library.
FUNCTIONS = """
    abs avg char coalesce concat count dense_rank first_value format glob group_concat hex ifnull
    iif instr lag last_value lead length like lower ltrim max min ntile nullif printf rank replace
    round row_number rtrim sign substr substring sum total trim typeof unicode upper
"""
READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
BUILDING = READING | {
    sqlite3.SQLITE_CREATE_TABLE,
    sqlite3.SQLITE_CREATE_INDEX,
    sqlite3.SQLITE_INSERT,
    sqlite3.SQLITE_UPDATE,
    sqlite3.SQLITE_TRANSACTION,
}


class Database:
    """One database in memory, which can reach nothing outside itself."""

    def __init__(self, script: str) -> None:
        connection = self._connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.executescript("PRAGMA temp_store = MEMORY; PRAGMA max_page_count = 256")
        listed = {name for name, *_ in connection.execute("PRAGMA function_list")}
        # They are replaced, since a column's default would get past the authorizer.
        self._refused: list[str] = []
        for name in listed - set(FUNCTIONS.split()):
            connection.create_function(name, -1, self._refusal(name))
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
        connection.set_progress_handler(self._has_run_too_long, 1000)
        self._steps = 0
        self._allow(BUILDING, may_read_schema=True)
        self._run(script, is_script=True)

    def tables(self) -> dict[str, dict[str, list[Any]]]:
        self._allow(READING, may_read_schema=True)
        names = self._run("SELECT name FROM sqlite_master WHERE type = 'table'")
        if not 0 < len(names) <= MAX_TABLES:
            raise ValueError(f"there must be 1 to {MAX_TABLES} tables")
        tables: dict[str, dict[str, list[Any]]] = {}
        for (name,) in names:
            rows = self._run('SELECT * FROM "{}"'.format(name.replace('"', '""')))
            tables[name] = {"columns": self._columns, "rows": rows}
        return tables

    def ask(self, query: str, backwards: bool) -> list[list[Any]]:
        """Run a query. `backwards` reads the tables from their ends, wherever SQL allows that."""
        self._connection.set_authorizer(None)
        self._connection.execute(f"PRAGMA reverse_unordered_selects = {int(backwards)}")
        self._allow(READING)
        return self._run(query)

    def _run(self, sql: str, is_script: bool = False) -> list[list[Any]]:
        self._steps = 0
        try:
            cursor = (self._connection.executescript if is_script else self._connection.execute)(
                sql
            )
            rows = cursor.fetchmany(MAX_ROWS + 1)
        except sqlite3.Error as error:
            if self._refused:
                raise ValueError(f"the function {self._refused[0]} is not allowed") from None
            raise ValueError("it runs too long" if self._steps > MAX_STEPS else error) from None
        self._columns = [name for name, *_ in cursor.description or ()]
        if len(rows) > MAX_ROWS or len(self._columns) > MAX_COLUMNS:
            raise ValueError(f"there may be only {MAX_ROWS} rows of {MAX_COLUMNS} columns")
        return [list(map(plain, row)) for row in rows]

    def _allow(self, actions: set[int], may_read_schema: bool = False) -> None:
        def decide(action: int, table: str | None, *_: object) -> int:
            is_hidden = not may_read_schema and str(table).startswith(("sqlite_", "dbstat"))
            return sqlite3.SQLITE_OK if action in actions and not is_hidden else sqlite3.SQLITE_DENY

        self._connection.set_authorizer(decide)

    def _has_run_too_long(self) -> bool:
        self._steps += 1000
        return self._steps > MAX_STEPS

    def _refusal(self, name: str) -> Any:
        def refuse(*_: object) -> None:
            self._refused.append(name)
            raise ValueError(name)

        return refuse


def plain(value: object) -> object:
    if isinstance(value, bytes) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("a value must be a finite number, a text or NULL")
    if isinstance(value, str) and len(value) > MAX_TEXT:
        raise ValueError(f"a text may have {MAX_TEXT} characters")
    return round(value, 2) if isinstance(value, float) else value


def answer(script: str, queries: list[tuple[str, bool]]) -> dict[str, Any]:
    try:
        database = Database(script)
        return {"tables": database.tables(), "results": [database.ask(*each) for each in queries]}
    except (ValueError, OverflowError, sqlite3.Warning) as error:
        return {"error": str(error)}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    print(json.dumps([answer(script, job["queries"]) for script in job["scripts"]]))
