"""The shared inputs on which programs are compared: a fixed list of values for each type.

Stored signatures depend on these. After a change, raise azr's `BEHAVIOUR_FORMAT` and run
`scripts/write_reserved_behaviours.py`.
"""

from functools import cache
from typing import Any

from azr_sandbox.values import render

PROBES = 23  # a prime, so that several arguments can each walk all their values in another order

# A type is a name, or a container's name followed by the types of its parts.
Type = tuple[Any, ...]

_TEXTS = (
    "banana", "e", "Hello World", "a", "the quick brown fox", "t", "", "abcde", "o", "Level42",
    "  two words ", "jumps over lazy dogs", "s", "AB", "b", "x-ray, y_z.", "2024", "racecar", " ",
    "cold test road", "one\ttwo\nthree!", "deed", "n",
)  # fmt: skip
_SCALARS: dict[str, tuple[object, ...]] = {
    "int": (3, 7, 0, 1, 12, 2, -4, 5, 9, 4, 20, 6, -1, 8, 15, 10, 37, 11, -13, 16, 100, 13, 18),
    "float": (1.5, -2.25, 0.0, 3.0, 0.125, 10.75, 2.5, -0.5, 7.0, 99.875, 0.75),
    "complex": (1 + 2j, -3j, 2 + 0j),
    "bool": (True, False, True),
    "NoneType": (None, 3, "banana", [1, 2], 0),
    "str": _TEXTS,
    "bytes": tuple(text.encode() for text in _TEXTS),
}
_SIZES = (3, 5, 2, 1, 4, 6, 0, 3, 8, 4, 2)
_KEYS = ("a", "b", "cat", "c", "Dog", "e", "d", "one", "x", "s", "t")
_MAX_DEPTH, _MAX_FIXED_LENGTH = 3, 4


def type_of(value: object, depth: int = _MAX_DEPTH) -> Type:
    """Return a value's type. A container goes by its first member; an empty one holds numbers."""
    name = type(value).__name__
    if name in _SCALARS:
        return (name,)
    if not depth or not isinstance(value, list | tuple | set | frozenset | dict):
        return ("int",)
    if isinstance(value, dict):
        key, member = next(iter(value.items()), ("", 0))
        return "dict", type_of(key, 0), type_of(member, depth - 1)
    if isinstance(value, tuple) and 0 < len(value) <= _MAX_FIXED_LENGTH:
        return "record", *(type_of(part, depth - 1) for part in value)
    members = value if isinstance(value, list | tuple) else sorted(value, key=repr)
    return name, type_of(next(iter(members), 0), depth - 1)


@cache
def probes_of(of_type: Type) -> list[str]:
    return [render(_value(of_type, number, is_outermost=True)) for number in range(PROBES)]


def _value(of_type: Type, number: int, is_outermost: bool = False) -> Any:
    name, *parts = of_type
    if name in _SCALARS:
        return _SCALARS[name][number % len(_SCALARS[name])]
    if name == "record":
        return tuple(_value(part, number + 5 * place) for place, part in enumerate(parts))
    size = _SIZES[number % len(_SIZES)] if is_outermost else 2 + number % 2
    # Squares wrap around, so that some lists hold a value twice.
    numbers = [3 * number + (place + number) ** 2 % 11 for place in range(size)]
    members = [_value(parts[-1], member_number) for member_number in numbers]
    if name == "dict":
        is_text = parts[0] == ("str",)
        keys = (_KEYS[n % len(_KEYS)] if is_text else n % 7 for n in range(number, number + size))
        return dict(zip(keys, members, strict=True))
    try:
        return {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}[name](members)
    except TypeError:  # a stand-in for a member is not hashable
        return members
