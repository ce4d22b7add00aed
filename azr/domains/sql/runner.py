"""Runs inside the sandbox: builds databases in memory, and asks them queries.

It reads a job from stdin, as JSON, and prints a report for each database. A job with `scripts` is
for `answer`, and any other for `examine`. The trainer imports from here how rows are written
and compared.
"""

import json
import math
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random
from typing import Any

Tables = dict[str, dict[str, list[Any]]]  # by name: the `columns` and the `rows`
Rows = Sequence[Sequence[Any]]

ALL_COLUMNS = "\0"  # in a rival's ORDER BY, before a direction. No valid query has this character
TOLERANCE = 0.005 + 1e-9  # what rounding to two decimals can change
SHUFFLES = 4
MAX_TABLES, MAX_COLUMNS, MAX_ROWS, MAX_TEXT = 4, 8, 40, 200
MAX_SURVEY_STEPS = 10_000_000  # after which `examine` takes up no further database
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
    sqlite3.SQLITE_DELETE,
    sqlite3.SQLITE_REINDEX,
    sqlite3.SQLITE_DROP_TABLE,
    sqlite3.SQLITE_DROP_INDEX,
    sqlite3.SQLITE_TRANSACTION,
}
REFUSALS = (ValueError, OverflowError, sqlite3.Warning)


class Database:
    """One database in memory, which can reach nothing outside itself."""

    def __init__(self, script: str) -> None:
        connection = self._connection = sqlite3.connect(":memory:", isolation_level=None)
        # An automatic index would sort the rows, and hide that a query depends on their order.
        for setting in ("temp_store = MEMORY", "max_page_count = 256", "automatic_index = OFF"):
            connection.execute(f"PRAGMA {setting}")
        listed = {name for name, *_ in connection.execute("PRAGMA function_list")}
        # They are replaced, since a column's default would get past the authorizer.
        self._refused: list[str] = []
        for name in listed - set(FUNCTIONS.split()):
            connection.create_function(name, -1, self._refusal(name))
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
        connection.set_progress_handler(self._has_run_too_long, 1000)
        self._steps = self.all_steps = 0
        self._allow(BUILDING, may_read_schema=True)
        self._run(script, is_script=True)

    def tables(self) -> Tables:
        self._allow(READING, may_read_schema=True)
        listed = self._run("SELECT name FROM sqlite_master WHERE type = 'table'")
        names = [name for (name,) in listed if not name.startswith("sqlite_")]  # AUTOINCREMENT's
        if not 0 < len(names) <= MAX_TABLES:
            raise ValueError(f"there must be 1 to {MAX_TABLES} tables")
        tables: Tables = {}
        for name in names:
            if not (rows := self._run(f"SELECT * FROM {quoted(name)}")):
                raise ValueError(f"the table {name} is empty")
            if not all(word.isprintable() and "`" not in word for word in (name, *self._columns)):
                raise ValueError("a name must fit on a line, and have no backtick")
            tables[name] = {"columns": self._columns, "rows": rows}
        return tables

    def fill(self, tables: dict[str, Rows]) -> None:
        """Replace the rows of each table."""
        self._allow(BUILDING)
        for name, rows in tables.items():
            table = quoted(name)
            self._run(f"DELETE FROM {table}; INSERT INTO {table} VALUES {values(rows)}", True)

    def ask(self, query: str) -> list[list[Any]]:
        self._allow(READING)
        return self._run(query)

    def ask_rival(self, rival: str) -> list[list[Any]] | None:
        """Run a query whose ties are broken, or return None if SQLite does not take it so."""
        before, by_columns, after = rival.partition(ALL_COLUMNS)
        if not by_columns:
            self._connection.create_function("place", 0, count().__next__)
            return self.try_to_ask(rival)
        # Only SQLite knows how many columns a subquery has, so the most are tried first.
        for width in range(MAX_COLUMNS, 0, -1):
            columns = f" {after.split()[0]}, ".join(map(str, range(1, width + 1)))
            if (rows := self.try_to_ask(before + columns + after)) is not None:
                return rows
        return None

    def try_to_ask(self, query: str) -> list[list[Any]] | None:
        try:
            return self.ask(query)
        except REFUSALS:
            return None

    def _run(self, sql: str, is_script: bool = False) -> list[list[Any]]:
        self._steps = 0
        self._refused.clear()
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
        self.all_steps += 1000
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
    return value


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def values(rows: Rows) -> str:
    return ", ".join(f"({', '.join(map(literal, row))})" for row in rows)


def same_rows(right: Rows, given: Rows | None, is_ordered: bool) -> bool:
    if given is None or len(right) != len(given):
        return False
    if all(map(same_row, right, given)):
        return True
    # A number can be close to two others that are not close, so a row may have to give way.
    partners: dict[int, Sequence[Any]] = {}

    def find_partner(row: Sequence[Any], tried: set[int]) -> bool:
        for place, other in enumerate(given):
            if place not in tried and same_row(row, other):
                tried.add(place)
                if place not in partners or find_partner(partners[place], tried):
                    partners[place] = row
                    return True
        return False

    return not is_ordered and all(find_partner(row, set()) for row in right)


def same_row(right: Sequence[Any], given: Sequence[Any]) -> bool:
    return right == given or (len(right) == len(given) and all(map(same_value, right, given)))


def same_value(right: Any, given: Any) -> bool:
    if {type(right), type(given)} in ({float}, {float, int}):
        return bool(right == given or right - TOLERANCE <= given <= right + TOLERANCE)
    return bool(right == given)


def permutations(tables: dict[str, Rows]) -> Iterator[dict[str, Rows]]:
    """Yield the same rows in other orders. Each row comes first once, and so wins every tie."""
    yield {name: rows[::-1] for name, rows in tables.items()}
    for turn in range(1, max(map(len, tables.values()))):
        yield {name: [*rows[turn:], *rows[:turn]] for name, rows in tables.items()}
    random = Random(0)
    for _ in range(SHUFFLES):
        yield {name: random.sample(rows, len(rows)) for name, rows in tables.items()}


def is_settled(database: Database, tables: dict[str, Rows], rows: Rows, job: Any) -> bool:
    """Whether the query gives these rows however ties are broken and the tables are ordered."""
    for rival in job["rivals"]:
        other = database.ask_rival(rival)
        if other is not None and not same_rows(rows, other, job["is_ordered"]):
            return False
    for permuted in permutations(tables):
        database.fill(permuted)
        if not same_rows(rows, database.try_to_ask(job["query"]), job["is_ordered"]):
            return False
    return True


def examine(job: Any) -> Iterator[dict[str, Any]]:
    """Report a query's rows on each database, whether they are settled, and the mutants killed.

    Once `enough` databases are settled, only those that kill a further mutant are looked into.
    """
    mutants = job["mutants"]
    try:
        database = Database(job["script"])
    except REFUSALS as error:  # such as a text with a NUL, which cannot be written back
        yield from ({"error": str(error)} for _ in job["databases"])
        return
    alive, wanted = set(range(len(mutants))), job["enough"]

    def kills(number: int, rows: Rows) -> bool:
        return not same_rows(rows, database.try_to_ask(mutants[number]), job["is_ordered"])

    for place, described in enumerate(job["databases"]):
        tables = {name: table["rows"] for name, table in described.items()}
        try:
            database.fill(tables)
            rows = database.ask(job["query"])
            report = {"rows": rows, "is_settled": False}
            if rows and (wanted > 0 or any(kills(number, rows) for number in alive)):
                report["is_settled"] = is_settled(database, tables, rows, job)
        except REFUSALS as error:
            report = {"error": str(error)}
        if report.get("is_settled"):
            database.fill(tables)
            report["killed"] = killed = [n for n in range(len(mutants)) if kills(n, rows)]
            alive, wanted = alive - set(killed), wanted - 1
        yield report
        if (wanted <= 0 and not alive) or (place and database.all_steps > MAX_SURVEY_STEPS):
            return


def answer(script: str, queries: list[str]) -> dict[str, Any]:
    """Report each query's rows, or if there is no query, the tables that the script makes."""
    try:
        database = Database(script)
        if not queries:
            return {"tables": database.tables()}
        return {"results": list(map(database.ask, queries))}
    except REFUSALS as error:
        return {"error": str(error)}


def main() -> None:
    job = json.load(sys.stdin)
    if "scripts" in job:
        print(json.dumps([answer(script, job["queries"]) for script in job["scripts"]]))
    else:
        print(json.dumps(list(examine(job))))


if __name__ == "__main__":
    main()
