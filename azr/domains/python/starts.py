"""The start of a function on a built-in topic, for a small model to finish.

Such a model mostly ignores a comment that names a topic, and often passes the wrong types. So we
find by trial which parameters suit the built-in, and lead up to its call.
"""

import builtins
import re
from ast import literal_eval
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from random import Random
from typing import NamedTuple

from azr.domains.python.fresh_inputs import FreshInputs
from azr.domains.python.topics import Topic
from azr_sandbox.syntax import parse_expression

# For each type, the parameters that may stand for a value of it, each with a value as its model.
_FIRST_PARAMETERS: dict[type, dict[str, str]] = {
    str: {"text": "'some text'", "s": "'some text'"},
    list: {
        "nums": "[3, 1, 2]",
        "items": "[3, 1, 2]",
        "words": "['ab', 'cd']",
        "rows": "[[3, 1], [2]]",
        "pairs": "[('ab', 1), ('cd', 2)]",
    },
    dict: {"d": "{'a': 1, 'b': 2}", "data": "{1: 2, 3: 4}", "names": "{'ab': 'cd'}"},
    tuple: {"values": "(3, 1, 2)"},
    int: {"n": "6"},
}
_LATER_PARAMETERS = {
    "text": {"char": "'a'", "sub": "'ab'", "n": "2", "old, new": "'a', 'ab'", "i, char": "1, 'a'"},
    "s": {"ch": "'a'", "prefix": "'ab'", "suffix": "'ab'", "i": "2", "t": "'ab'"},
    "nums": {"n": "2", "target": "2", "index, value": "1, 5"},
    "items": {"x": "2", "i": "1", "others": "[4, 5]"},
    "words": {"word": "'ab'", "sep": "','", "n": "2"},
    "rows": {"i": "1"},
    "pairs": {},
    "d": {"key": "'a'", "key, value": "'a', 3", "other": "{'c': 3}"},
    "data": {"k": "1", "keys": "[1, 2]"},
    "names": {"name": "'ab'"},
    "values": {"x": "2", "others": "(4, 5)"},
    "n": {"m": "3", "m, k": "3, 2"},
}
# With few names, a solver learns to guess a value's type from its name, and not to read it.
_OTHER_NAMES = {
    "text": "string sentence line message txt content name",
    "s": "string str1 st a s1 code",
    "nums": "numbers arr lst array list1 a l",
    "items": "lst array xs seq data a elements",
    "words": "strings lst tokens parts lines arr",
    "rows": "matrix lst grid data lists",
    "pairs": "lst records data tuples",
    "d": "dic counts mapping table a",
    "data": "dictionary dct info m1",
    "values": "tup t1 a data",
    "n": "num number count size y",
    "char": "c letter symbol b",
    "sub": "pattern value search chars",
    "others": "b second extra",
}
_RENAMED = 0.5  # the share of parameters that take one of their other names
# The shares of functions whose first line is left to the model, and that start with a loop.
_FREE_STARTS, _LOOP_STARTS = 0.12, 0.25
_LOOSE_FITS = 0.3  # the share whose parameters need not be the built-in's own arguments
_GATHERERS = ("result = []", "result = []", "result = ''", "count = 0", "total = 0", "out = {}")
_LOOPS = ("for {1} in {0}:", "for {1} in {0}:", "for i, {1} in enumerate({0}):")
_MEMBERS = {"text": "c", "s": "c", "words": "w", "rows": "row", "d": "k", "names": "k", "data": "k"}
TRIED_INPUTS = 4


class Signature(NamedTuple):
    """A parameter list, and arguments of the types that it takes."""

    parameters: str
    models: str

    @property
    def values(self) -> tuple[object, ...]:
        return tuple(literal_eval(parse_expression(f"{self.models},")))


class Start(NamedTuple):
    """The beginning of a function, and inputs of the types that it takes."""

    topic: str
    text: str
    inputs: tuple[str, ...]
    tail: str = ""  # if there is one, it follows the one statement that the text has opened

    def program(self, body: str) -> str:
        if not self.tail:
            return f"{self.text}{body}".rstrip()
        statement = re.split(r"\n(?=    (?!elif|else|except|finally)\S)", body, maxsplit=1)[0]
        return f"{self.text}{statement.rstrip()}\n{self.tail}"


def draw_start(topic: Topic, words: Sequence[str], random: Random) -> Start:
    text, models = _draw_text(topic, random)
    for name in re.findall(r"\w+", text.partition("\n")[0])[2:]:
        other = random.choice(_OTHER_NAMES.get(name, name).split())
        if random.random() < _RENAMED and not re.search(rf"\b{other}\b", text):
            text = re.sub(rf"(?<![.\w]){name}\b", other, text)
    return Start(topic.name, text, tuple(FreshInputs(words, (), random).like(models, TRIED_INPUTS)))


def draw_line(topic: Topic, name: str, of_type: type, random: Random) -> str:
    """Return the start of a statement that uses the topic on a variable, and goes on after it."""
    given = _FIRST_PARAMETERS[of_type]
    results = [result for each, result in _results(topic).items() if _first(each) in given]
    leads = _leads(results[0] if results else object, of_type, name)
    lead = random.choice([lead for lead in leads if lead != "return "])
    _, is_method, function = topic.name.rpartition(".")
    return f"{lead}{name}.{function}" if is_method else f"{lead}{function}"


def _draw_text(topic: Topic, random: Random) -> tuple[str, str]:
    """Return the start of a function, and arguments of the types that it takes."""
    results = _results(topic)
    suitable = list(results) or list(_signatures(topic))
    if random.random() < _LOOSE_FITS:
        firsts = {_first(signature) for signature in suitable}
        suitable = [signature for signature in _signatures(topic) if _first(signature) in firsts]
    signature = random.choice(suitable)
    header, first = f"def f({signature.parameters}):", _first(signature)
    if (roll := random.random()) < _FREE_STARTS:
        return header, signature.models
    _, is_method, name = topic.name.rpartition(".")
    result = results.get(signature, next(iter(results.values()), object))
    if roll < _FREE_STARTS + _LOOP_STARTS:
        return f"{header}\n    {_draw_loop(topic, first, result, random)}", signature.models
    lead = random.choice(_leads(result, type(signature.values[0]), first))
    call = f"{first}.{name}" if is_method else name
    return f"{header}\n    {lead}{call}", signature.models


def _draw_loop(topic: Topic, first: str, result: type, random: Random) -> str:
    """Return the start of a loop over a parameter, up to the topic if that suits its members."""
    if first == "n":
        loop = random.choice(("for i in range", "while n"))
        return f"{random.choice(_GATHERERS)}\n    {loop}"
    member = _MEMBERS.get(first, "x")
    loop = f"{random.choice(_GATHERERS)}\n    {random.choice(_LOOPS).format(first, member)}\n"
    owner, _, name = topic.name.rpartition(".")
    if owner == "str" and result is bool:
        return f"{loop}        if {member}.{name}"
    return random.choice((f"{loop}       ", f"{loop}        if", "result = [", "i = 0\n    while"))


def _leads(result: type, given: type, first: str) -> list[str]:
    """Return ways to begin a line whose call gives this type of result."""
    if result is type(None):
        return [""]
    if result is bool:
        return ["if ", "return "]
    if result is given:
        return [f"{first} = ", f"{first} = ", "return "]
    if hasattr(result, "__iter__") and result not in (str, bytes, list, tuple, dict, set):
        return ["result = list(", "result = []\n    for x in "]
    return ["result = ", "result = ", "return "]


def _signatures(topic: Topic) -> Iterator[Signature]:
    for owner in topic.types:
        for first, model in _FIRST_PARAMETERS[owner].items():
            yield Signature(first, model)
            for later, models in _LATER_PARAMETERS[first].items():
                yield Signature(f"{first}, {later}", f"{model}, {models}")


@cache
def _results(topic: Topic) -> dict[Signature, type]:
    """Call the built-in with each signature's arguments, and note the type of any result."""
    owner, _, name = topic.name.rpartition(".")
    function = getattr(getattr(builtins, owner) if owner else builtins, name)
    results = {}
    for signature in _signatures(topic):
        with suppress(TypeError, ValueError, LookupError):
            results[signature] = type(function(*signature.values))
    return results


def _first(signature: Signature) -> str:
    return signature.parameters.partition(",")[0]
