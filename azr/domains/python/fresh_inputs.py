"""New inputs of the same types as a task's own, drawn at random. No model takes part."""

import ast
import string
from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import Any

from azr_sandbox.literals import read_arguments
from azr_sandbox.syntax import parse_program
from azr_sandbox.values import NotPlainError, render_arguments

_SEPARATORS = "      ,.-_:/"
_ALPHABETS = (
    *[string.ascii_lowercase] * 3,
    "abc",  # so that letters repeat
    string.ascii_letters,
    string.digits,
    string.ascii_letters + string.digits * 3 + " .,!?-_#@()" * 2,
)
# These are used beside the tokenizer's words.
_WORDS = ("apple", "Big Cat", "river", "a1b2", "no", "level", "SUN", "red fox", "x-ray", "tested")
_LENGTHS = (2, 4, 8, 14, 12, 8, 4, 2, 1, 1)  # how often a list has 0, 1, 2 and more members
_MAX_DEPTH = 3
_LONGEST_CONSTANT = 16
_MAX_CHARACTERS = 40_000  # of all the inputs for one program


@lru_cache(16)  # each kind of a program asks for them
def other_inputs(
    program: str, given: str, count: int, words: tuple[str, ...], seed: int
) -> tuple[str, ...]:
    """Draw up to `count` different inputs like `given`, with texts from the program in them."""
    nodes = ast.walk(parse_program(program))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    fresh = FreshInputs(words, [t for t in texts if 0 < len(t) <= _LONGEST_CONSTANT], Random(seed))
    others = fresh.like(given, max(1, min(count, _MAX_CHARACTERS // (len(given) + 1))))
    return tuple(other for other in dict.fromkeys(others) if other != given)


class FreshInputs:
    """Draws arguments. Texts are made of `words`, random characters and a program's `constants`."""

    def __init__(self, words: Sequence[str], constants: Sequence[str], random: Random) -> None:
        self._words, self._constants, self._random = [*words, *_WORDS], constants, random

    def like(self, arguments: str, count: int) -> list[str]:
        """Return argument lists of the same types, or none if this one is not made of literals."""
        try:
            positional, named = read_arguments(arguments)
            return [self._arguments(positional, named) for _ in range(count)]
        except (ValueError, NotPlainError, TypeError):
            return []

    def _arguments(self, positional: tuple[Any, ...], named: dict[str, Any]) -> str:
        values: list[Any] = []
        for model in (*positional, *named.values()):
            # Unrelated arguments would seldom meet: a search would never find anything.
            pieces = self._pieces(values[0], model) if values else []
            is_piece = pieces and self._random.random() < 0.7
            values.append(self._random.choice(pieces) if is_piece else self._value(model))
        keywords = dict(zip(named, values[len(positional) :], strict=True))
        return render_arguments(tuple(values[: len(positional)]), keywords)

    def _pieces(self, whole: object, model: object) -> list[Any]:
        """Return the parts of the first argument, and its indices, that are of the model's type."""
        if isinstance(whole, str) and isinstance(model, str):
            size = 1 if len(model) == 1 else self._random.randint(1, 3)
            return [whole[:size], whole[-size:], *(whole[n : n + size] for n in range(len(whole)))]
        if not isinstance(whole, str | list | tuple | dict):
            return []
        return [part for part in (*whole, *range(len(whole))) if type(part) is type(model)]

    def _value(self, model: Any, depth: int = 0) -> Any:
        random = self._random
        match model:
            case bool():
                return random.random() < 0.5
            case int():
                reach = max(9, min(2 * abs(model), 10**6)) if random.random() < 0.8 else 40
                return random.randint(-9 if random.random() < 0.15 else 0, reach)
            case float():
                return round(random.uniform(-2, 12), 1)
            case str():
                return self._text(model, is_member=depth > 0)
            case _ if depth >= _MAX_DEPTH:
                return model
            case tuple() if depth or len(set(map(type, model))) > 1:  # a program may unpack it
                return tuple(self._value(part, depth + 1) for part in model)
            case list() | tuple() | set() | frozenset():
                members = (
                    list(model) if isinstance(model, list | tuple) else sorted(model, key=repr)
                )
                return type(model)(self._members(members, depth))
            case dict():  # half of the time with its own keys, since a program may look them up
                keys = (
                    list(model) if random.random() < 0.5 else self._members(list(model), depth + 1)
                )
                values = list(model.values()) or [5]
                return {key: self._value(random.choice(values), depth + 1) for key in keys}
        return model

    def _members(self, models: list[Any], depth: int) -> list[Any]:
        random = self._random
        size = random.randint(1, 3) if depth else random.choices(range(10), _LENGTHS)[0]
        members = [self._value(random.choice(models or [5]), depth + 1) for _ in range(size)]
        if size > 2 and random.random() < 0.3:
            members[random.randrange(size)] = random.choice(members)
        return members

    def _text(self, model: str, is_member: bool) -> str:
        random = self._random
        if len(model) == 1:
            return random.choice(random.choice([*self._constants, *_ALPHABETS]))
        if random.random() < 0.04:
            return ""
        if random.random() < 0.6:
            count = 1 if is_member else random.choice((1, 1, 1, 2, 2, 2, 3, 4))
            text = random.choice(_SEPARATORS).join(random.choices(self._words, k=count))
            text = random.choice((text, text, text, text.title(), text.capitalize(), text.upper()))
        else:
            size = random.randint(1, 3 if is_member else random.choice((6, 8, 14)))
            text = "".join(random.choices(random.choice(_ALPHABETS), k=size))
        if random.random() < (0.5 if self._constants else 0.1):
            at = random.choice((0, len(text), random.randint(0, len(text))))
            text = text[:at] + random.choice(self._constants or _SEPARATORS) + text[at:]
        return text
