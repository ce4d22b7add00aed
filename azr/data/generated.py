"""Generated data sets, so that the presets need no download. `train` and `test` never overlap."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from random import Random
from typing import Any

from azr.data.records import Record

_Rows = list[dict[str, Any]]

_TEST_ROWS = 200
_STORIES = {
    "+": "A shelf holds {0} books, and {1} more are put on it. How many books does it hold now?",
    "-": "A jar holds {0} coins, and {1} are taken out. How many coins are left?",
    "*": "There are {0} boxes with {1} pens in each. How many pens are there?",
}
_SYLLABLES = ("bar", "del", "fen", "gor", "hal", "kim", "lor", "mar", "nor", "pel", "ros", "tam")
_PLACES = ("Paris", "Rome", "Cairo", "Lima", "Oslo", "Tokyo", "Delhi", "Berlin", "Madrid", "Dublin")
_TRADES = ("baker", "pilot", "nurse", "farmer", "judge", "painter", "sailor", "tailor", "teacher")


def _arithmetic() -> _Rows:
    """Make small word problems. No sum comes twice, not even with its numbers swapped."""
    sums = [
        (a, sign, b, _result(a, sign, b))
        for sign, a, b in product(_STORIES, range(2, 50), range(2, 20))
        if a >= b and (sign != "*" or a <= 12)
    ]
    return [
        _row(
            _STORIES[sign].format(a, b),
            result,
            f"{a} {sign} {b} = {result}, so the answer is \\boxed{{{result}}}.",
        )
        for a, sign, b, result in sums
    ]


def _large_arithmetic() -> _Rows:
    """Make sums too hard for a small model alone. The solutions call the interpreter."""
    random = Random(0)
    sums = [
        (a, random.choice("+-**"), random.randrange(100, 1000))
        for a in random.sample(range(1000, 10_000), 2000)
    ]
    return [
        _row(
            _STORIES[sign].format(a, b),
            _result(a, sign, b),
            f"<python>{a} {sign} {b}</python><answer>{_result(a, sign, b)}</answer>",
        )
        for a, sign, b in sums
    ]


def _facts() -> _Rows:
    """Make one question about each invented person. The solutions call the search tool."""
    rows = []
    for number, (name, place, trade) in enumerate(_people()):
        if number % 2 == 0:
            question, answer = f"Where does {name} live?", place
        else:
            question, answer = f"What is the job of {name}?", trade
        solution = f"<search>{name}</search><answer>{answer}</answer>"
        rows.append(_row(question, answer, solution) | {"grader": "exact"})
    return rows


def _facts_corpus() -> list[Record]:
    rows = [
        {"id": number, "title": name, "text": f"{name} is a {trade} who lives in {place}."}
        for number, (name, place, trade) in enumerate(_people())
    ]
    return _records(rows, "facts")


def _people() -> list[tuple[str, str, str]]:
    random = Random(0)
    names = ("".join(parts).title() for parts in product(_SYLLABLES, repeat=3))
    return [(name, random.choice(_PLACES), random.choice(_TRADES)) for name in names]


def _result(a: int, sign: str, b: int) -> int:
    return {"+": a + b, "-": a - b, "*": a * b}[sign]


def _row(question: str, answer: object, solution: str) -> dict[str, Any]:
    # As a message, it gets no request to reason, which makes a small model ramble.
    prompt = [{"role": "user", "content": question}]
    return {"prompt": prompt, "answer": answer, "solution": solution}


def _records(rows: Sequence[dict[str, Any]], name: str) -> list[Record]:
    return [Record(row, number, f"{name}, row {number}") for number, row in enumerate(rows)]


SETS: dict[str, Callable[[], _Rows]] = {
    "arithmetic": _arithmetic,
    "large_arithmetic": _large_arithmetic,
    "facts": _facts,
}
CORPORA = {"facts": _facts_corpus}


@cache
def records(name: str, split: str) -> list[Record]:
    rows = SETS[name]()
    Random(0).shuffle(rows)
    return _records(rows[:_TEST_ROWS] if split == "test" else rows[_TEST_ROWS:], name)
