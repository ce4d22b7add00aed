"""Random tables and queries, for seeds and held-out tasks, and other rows for known tables."""

from random import Random
from typing import Any

from azr.domains.sql.database import Tables, literal

_TEXTS = {
    "name": ("Ann", "Bob", "Eve", "Joe", "Kim", "Max", "Sam", "Tom"),
    "city": ("Rome", "Paris", "Oslo", "Lima"),
    "color": ("red", "blue", "green", "black"),
    "item": ("pen", "cup", "hat", "book", "lamp"),
    "team": ("east", "west", "north"),
}
_NUMBERS = ("age", "price", "score", "size", "stock", "rank", "cost")
_TABLES = ("users", "orders", "pets", "games", "shops", "staff", "sales")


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


def _like(column: tuple[Any, ...], random: Random) -> Any:
    # Half stay as they are, so that joins and tests for equality still find something.
    if random.random() < 0.5 or not all(type(value) is int for value in column):
        return random.choice(column)
    return random.randint(min(column) - (min(column) > 0), max(column) + 1)
