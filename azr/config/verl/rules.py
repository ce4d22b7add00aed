"""Building blocks for the rules that translate a foreign (verl) key into ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any


class RefusedError(Exception):
    """Raised when a value would change the result in a way that azr does not offer."""


class Caution(str):
    """A reason why a key has no effect, which is shown as a warning."""


@dataclass(frozen=True)
class Source:
    """All the foreign keys, for rules that depend on one another."""

    values: Mapping[str, Any]
    own: Mapping[str, str]  # the user's overrides in our own keys, which win
    count_rows: Callable[[str], int | None]

    def get(self, pattern: str, default: Any = None) -> Any:
        found = [value for key, value in self.values.items() if fnmatchcase(key, pattern)]
        return default if not found or found[-1] is None else found[-1]

    def has(self, pattern: str) -> bool:
        return any(fnmatchcase(key, pattern) for key in self.values)

    @property
    def is_selfplay(self) -> bool:
        return self.has("azr.*") or not self.has("data.train_files")

    @property
    def batch(self) -> int:
        return int(self.get("data.train_batch_size", 64 if self.is_selfplay else 1024))


# Our keys and their values, or why the foreign key has no effect.
Outcome = dict[str, Any] | str
Rule = Callable[[Any, Source], Outcome]


def to(*keys: str, by: Callable[[Any], Any] = lambda value: value) -> Rule:
    """Make a rule that sets our `keys` to the value, converted with `by`."""
    return lambda value, _: dict.fromkeys(keys, by(value))


def choice(key: str, names: Mapping[Any, Any]) -> Rule:
    """Make a rule that sets `key` to our name for the value, and refuses unknown values."""

    def rule(value: Any, source: Source) -> Outcome:
        if value not in names:
            raise RefusedError(f"azr has {', '.join(map(str, names))}")
        return {key: names[value]}

    return rule


def ignored(reason: str) -> Rule:
    """Make a rule that sets nothing, and gives this reason."""
    return lambda *_: reason


def only(*allowed: Any, otherwise: str = "azr does not have that") -> Rule:
    """Make a rule that accepts the values that match what azr does, and refuses the rest."""

    def rule(value: Any, source: Source) -> Outcome:
        if value not in allowed:
            raise RefusedError(otherwise)
        return "azr does the same"

    return rule


def when(holds: Callable[[Source], Any], rule: Rule, otherwise: Rule | str) -> Rule:
    """Make a rule that applies `rule` if `holds`, and else `otherwise`: a rule or a reason."""
    other = ignored(otherwise) if isinstance(otherwise, str) else otherwise
    return lambda value, source: (rule if holds(source) else other)(value, source)


def if_set(rule: Rule) -> Rule:
    return lambda value, source: "it is not set" if value in (None, "") else rule(value, source)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value]
