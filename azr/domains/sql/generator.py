"""Random tables and queries, for seeds and held-out tasks, and other rows for known tables."""

from collections.abc import Sequence
from random import Random
from typing import Any

from azr.domains.sql.runner import MAX_ROWS, Tables, literal

_TEXTS = {
    "name": ("Ann", "Bob", "Eve", "Joe", "Kim", "Max", "Sam", "Tom"),
    "city": ("Rome", "Paris", "Oslo", "Lima"),
    "color": ("red", "blue", "green", "black"),
    "item": ("pen", "cup", "hat", "book", "lamp"),
    "team": ("east", "west", "north"),
}
_NUMBERS = ("age", "price", "score", "size", "stock", "rank", "cost")
_TABLES = ("users", "orders", "pets", "games", "shops", "staff", "sales")
_MORE_ROWS = 4  # than the proposer's, at most, in a table that probes a query


def draw_task(random: Random) -> tuple[Tables, str]:
    """Draw one small table, and a query on it."""
    table, text = random.choice(_TABLES), random.choice(list(_TEXTS))
    numbers = random.sample(_NUMBERS, random.choice((1, 1, 2)))
    rows = [
        [random.choice(_TEXTS[text]), *(random.randint(1, 9) for _ in numbers)]
        for _ in range(random.randint(3, 4))
    ]
    number, row = random.choice(numbers), random.choice(rows)
    total = random.choice(["COUNT(*)", *(f"{name}({number})" for name in ("SUM", "MIN", "MAX"))])
    comparison = (
        f"{number} {random.choice(('>', '<', '>=', '<=', '=', '!='))} {random.randint(2, 8)}"
    )
    match = f"{text} {random.choice(('=', '!='))} {literal(row[0])}"
    where = random.choice(
        [
            "",
            "",
            comparison,
            comparison,
            match,
            f"{comparison} {random.choice(('AND', 'OR'))} {match}",
        ]
    )
    order = f" ORDER BY {random.choice((number, text))}{random.choice(('', ' DESC'))}"
    columns = random.choice(
        [
            text,
            number,
            f"{text}, {number}",
            f"DISTINCT {text}",
            f"{number} + {random.randint(1, 3)}",
        ]
    )
    selected, ending = random.choice(
        [
            (columns, ""),
            (columns, order),
            (columns, f"{order} LIMIT {random.randint(1, 2)}"),
            (total, ""),
            (f"{text}, {total}", f" GROUP BY {text}"),
        ]
    )
    query = f"SELECT {selected} FROM {table}{' WHERE ' * bool(where)}{where}{ending};"
    return {table: {"columns": [text, *numbers], "rows": rows}}, query


def redrawn(tables: Tables, random: Random) -> Tables:
    """Return tables of the same layout, whose values are like those of the same column."""
    return {
        name: {
            "columns": table["columns"],
            "rows": [
                [_like(column, random) for column in zip(*table["rows"], strict=True)]
                for _ in table["rows"]
            ],
        }
        for name, table in tables.items()
    }


def probing(tables: Tables, constants: Sequence[Any], random: Random) -> Tables:
    """Return redrawn tables of any size, with repeated rows and values near a query's constants."""
    probes: Tables = {}
    for name, table in tables.items():
        columns = list(zip(*table["rows"], strict=True))
        size = len(table["rows"]) + random.choice((0, random.randint(-2, _MORE_ROWS)))
        rows: list[list[Any]] = []
        for _ in range(max(1, min(size, MAX_ROWS))):
            is_repeat = rows and random.random() < 0.15
            rows.append(
                random.choice(rows) if is_repeat else [_near(c, constants, random) for c in columns]
            )
        probes[name] = {"columns": table["columns"], "rows": rows}
    return probes


def _near(column: tuple[Any, ...], constants: Sequence[Any], random: Random) -> Any:
    value = _like(column, random)
    if value is None or random.random() < 0.6:
        return value
    alike = [each for each in constants if isinstance(each, str) == isinstance(value, str)]
    if not alike and len(set(column)) > 1:
        return value
    chosen = random.choice(alike or [value])
    if isinstance(value, str):  # it may be a pattern for LIKE. A letter more makes another text
        text = chosen.replace("%", "")
        return random.choice((text, text, text, f"{text}s", f"A{text}", text[:-1] or text))
    step = 0.5 if float in (type(value), type(chosen)) else 1
    return round(chosen + step * random.choice((-1, 0, 0, 1)), 9)


def _like(column: tuple[Any, ...], random: Random) -> Any:
    # Half stay as they are, so that joins and tests for equality still find something.
    if random.random() < 0.5 or not all(type(value) is int for value in column):
        return random.choice(column)
    return random.randint(min(column) - (min(column) > 0), max(column) + 1)
