"""Topics for the proposer: Python's own built-ins, or a user's list. Fruitful ones come up more."""

import builtins
from dataclasses import dataclass
from pathlib import Path
from random import Random

from azr.data.files import read_text
from azr.errors import UserError
from azr.tasks.domain import DomainKind
from azr.tasks.kind import TaskKind

# Built-ins that reach outside a program, or that work on code and objects and not on data.
_UNSUITABLE = """
    aiter anext ascii breakpoint bytearray bytes callable classmethod compile complex delattr dir
    eval exec frozenset getattr globals hasattr hash id input issubclass locals memoryview object
    open print property setattr slice staticmethod super type vars
"""
_LONGEST_TOPIC = 300  # characters
_FIRST_WORTH, _LEAST_WORTH, _AVERAGING_RATE = 0.5, 0.05, 0.3


@dataclass(frozen=True)
class Topic:
    """Something for a task to use or to be about."""

    name: str
    types: tuple[type, ...] = ()  # that a function's first parameter may have
    weight: float = 1.0


class Topics:
    """Draws topics, each by how much the solver has lately had to learn from it."""

    def __init__(self, source: str) -> None:
        self._listed = None if source == "builtins" else _read_topics(Path(source))
        self.worths: dict[str, float] = {}  # by name, from 0 to 1

    def of(self, kind: TaskKind) -> list[Topic]:
        """Return the user's topics, or else those that are built into the kind's domain."""
        if self._listed:
            return self._listed
        return list(map(Topic, kind.topics)) if isinstance(kind, DomainKind) else builtin_topics()

    def draw(self, topics: list[Topic], random: Random) -> Topic:
        weights = [
            topic.weight * (_LEAST_WORTH + self.worths.get(topic.name, _FIRST_WORTH))
            for topic in topics
        ]
        return random.choices(topics, weights)[0]

    def learn(self, name: str, worth: float) -> None:
        before = self.worths.get(name, _FIRST_WORTH)
        self.worths[name] = before + _AVERAGING_RATE * (worth - before)


def builtin_topics() -> list[Topic]:
    """Find the methods of the basic types, and the built-in functions, by asking Python itself."""
    families = {
        (owner,): [f"{owner.__name__}.{name}" for name in dir(owner) if not name.startswith("_")]
        for owner in (str, list, dict, tuple)
    }
    functions = [
        name
        for name, value in sorted(vars(builtins).items())
        if getattr(value, "__module__", None) == "builtins" and name[0].islower()
    ]
    # By the square root, so that the many methods of `str` do not crowd out the few of `list`.
    return [
        Topic(name, types, len(names) ** -0.5)
        for types, names in [
            *families.items(),
            ((str, list, int), [n for n in functions if n not in _UNSUITABLE.split()]),
        ]
        for name in names
    ]


def _read_topics(file: Path) -> list[Topic]:
    if not file.expanduser().is_file():
        raise UserError(f"selfplay.proposer.topics: {file} is neither `builtins` nor a file.")
    lines = [line.strip() for line in read_text(file.expanduser()).splitlines()]
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_TOPIC:
            raise UserError(
                f"{file}, line {number}: a topic may have {_LONGEST_TOPIC} characters. For longer "
                "texts, use selfplay.proposer.corpus."
            )
    if not any(lines):
        raise UserError(f"selfplay.proposer.topics: {file} holds no topic.")
    return [Topic(line) for line in dict.fromkeys(lines) if line]
