"""Python's topics: the methods of its basic types, and its built-in functions."""

import builtins
import re
from dataclasses import dataclass

# Built-ins that reach outside a program, or that work on code and objects and not on data.
_UNSUITABLE = """
    aiter anext ascii breakpoint bytearray bytes callable classmethod compile complex delattr dir
    eval exec frozenset getattr globals hasattr hash id input issubclass locals memoryview object
    open print property setattr slice staticmethod super type vars
"""


@dataclass(frozen=True)
class Topic:
    """Something for a program to use."""

    name: str
    types: tuple[type, ...]  # that a function's first parameter may have
    weight: float


def _ask_python() -> list[Topic]:
    families: dict[tuple[type, ...], list[str]] = {
        (owner,): [f"{owner.__name__}.{name}" for name in dir(owner) if not name.startswith("_")]
        for owner in (str, list, dict, tuple)
    }
    families[str, list, int] = [
        name
        for name, value in sorted(vars(builtins).items())
        if getattr(value, "__module__", None) == "builtins"
        and name[0].islower()
        and name not in _UNSUITABLE.split()
    ]
    # By the square root, so that the many methods of `str` do not crowd out the few of `list`.
    return [
        Topic(name, types, len(names) ** -0.5)
        for types, names in families.items()
        for name in names
    ]


TOPICS = {topic.name: topic for topic in _ask_python()}
TOPIC_WEIGHTS = {name: topic.weight for name, topic in TOPICS.items()}


def topics_in(program: str) -> list[str]:
    """Name the built-ins that a program calls. A method counts for each type that has it."""
    called = set(re.findall(r"\.?\w+(?=\()", program))
    return [name for name in TOPICS if re.sub(r"^\w+\.", ".", name) in called]
