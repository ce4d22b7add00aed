"""Generated word problems, so that the presets for data sets need no download."""

from functools import cache
from itertools import product
from random import Random

from azr.problems.records import Record

NAME = "arithmetic"

_TEST_ROWS = 200
_STORIES = {
    "+": "A shelf holds {0} books, and {1} more are put on it. How many books does it hold now?",
    "-": "A jar holds {0} coins, and {1} are taken out. How many coins are left?",
    "*": "There are {0} boxes with {1} pens in each. How many pens are there?",
}


@cache
def records(split: str) -> list[Record]:
    """`train` and `test` share no sum, not even with its numbers swapped."""
    sums = [
        (a, sign, b, {"+": a + b, "-": a - b, "*": a * b}[sign])
        for sign, a, b in product(_STORIES, range(2, 50), range(2, 20))
        if a >= b and (sign != "*" or a <= 12)
    ]
    Random(0).shuffle(sums)
    rows = [
        {
            # As a message, it gets no request to reason, which makes a small model ramble.
            "prompt": [{"role": "user", "content": _STORIES[sign].format(a, b)}],
            "answer": result,
            "solution": f"{a} {sign} {b} = {result}, so the answer is \\boxed{{{result}}}.",
        }
        for a, sign, b, result in (sums[:_TEST_ROWS] if split == "test" else sums[_TEST_ROWS:])
    ]
    return [Record(row, number, f"{NAME}, row {number}") for number, row in enumerate(rows)]
