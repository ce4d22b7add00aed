"""Guesses at a function's arguments, from its parameters' names and annotations."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

# Each family of values, the words that suggest it, and a value of it. The first ones are literals.
_LITERALS = {
    "[3, 1, 2]": "list iterable sequence seq it nums numbers items lst arr array data values xs",
    "'some text'": "str string text word s sentence name line content txt phrase title path",
    "'two_words'": "str string word name",
    "'CamelCase'": "str string word name",
    "3": "int n k m i r x y a b num number count size index length width start stop step value",
    "['ab', 'cd']": "words strings names lines strs tokens keys iterable",
    "'a'": "char ch c sep separator delimiter letter prefix suffix sub old new",
    "2.5": "float ratio radius rate price value x",
    "{'a': 1, 'b': 2}": "dict d mapping map dictionary dic table",
    "[[3, 1], [2, 5]]": "matrix rows lists grid pairs nested",
    "(3, 1, 2)": "tuple tup t point",
    "True": "bool flag reverse strict",
    "123456": "number value",
    "b'abc'": "bytes",
}
FUNCTIONS = {
    "lambda x: x > 2": ("lambda x: x % 2 == 0", "lambda x: x > 4", "lambda x: x < 3"),
    "lambda x: x % 3": ("lambda x: x * 2", "lambda x: x + 1", "lambda x: -x"),
    "lambda x, y: x + y": ("lambda x, y: x * y", "lambda x, y: x - y", "max"),
}
_OTHERS = {
    "lambda x: x > 2": "pred predicate validator condition callable",
    "lambda x: x % 3": "func function fn f key keyfunc callable",
    "lambda x, y: x + y": "op binop operator func function callable",
    "date(2020, 5, 17)": "date day",
    "datetime(2020, 5, 17, 9, 30)": "datetime dt when timestamp",
    "timedelta(seconds=4000)": "timedelta delta duration",
    "Decimal('2.50')": "decimal amount",
    "'1.2.3'": "version ver",
}
_MOST_COMBINATIONS = 4000


class Parameter(NamedTuple):
    """A parameter that needs an argument."""

    name: str
    annotation: str = ""


class Guess(NamedTuple):
    """The source of an argument for each parameter."""

    arguments: tuple[str, ...]
    is_suggested: bool  # whether each parameter suggests its argument, or suggests nothing


def guesses(parameters: Sequence[Parameter], literal: bool = False) -> list[Guess]:
    """Return argument lists to be tried, the likeliest first."""
    values = _LITERALS if literal else _LITERALS | _OTHERS
    room = max(1, int(_MOST_COMBINATIONS ** (1 / max(1, len(parameters)))))
    ranked = [_ranked(parameter, values)[:room] for parameter in parameters]
    combinations = sorted(product(*ranked), key=lambda each: sum(cost for cost, _ in each))
    return [
        Guess(tuple(value for _, value in each), all(cost < len(values) for cost, _ in each))
        for each in combinations
    ]


def suggested(parameter: Parameter) -> list[str]:
    """Return the values that a parameter's annotation suggests, and then those of its name."""
    found = []
    for text in (parameter.annotation.partition("[")[0], parameter.name):
        words = set(re.findall("[a-z]+", text.lower().replace("iterables", "iterable")))
        found += [v for v, signs in (_LITERALS | _OTHERS).items() if words & {*signs.split()}]
    if re.search(r"\[str\]", parameter.annotation):
        found.insert(0, "['ab', 'cd']")
    return list(dict.fromkeys(found))


def _ranked(parameter: Parameter, values: dict[str, str]) -> list[tuple[int, str]]:
    """Give each value a cost. Where some are suggested, the others cost more than all of those."""
    first = [value for value in suggested(parameter) if value in values]
    rest = [value for value in values if value not in first]
    return [*enumerate(first), *enumerate(rest, len(values) if first else 0)]
