"""Plain data: how a value is written down, and when two values are the same.

Literal text is the only form in which a value leaves a program's process, and `literals.py`
reads it back. Workers load this module, so it imports nothing that would slow their forks.
"""

import sys

MAX_CHARACTERS = 100_000
MAX_DEPTH = 64
_ROUNDING = 1e-12  # as a share of a float: what another order of operations can change

_DICTS = {
    ("builtins", "dict"),
    ("collections", "Counter"),
    ("collections", "OrderedDict"),
    ("collections", "defaultdict"),
}


class NotPlainError(ValueError):
    """No literal within our limits stands for the value."""


def render(value: object) -> str:
    """Write a value as a literal. Sets are sorted, so the text does not depend on hashing."""
    return _render(value, MAX_DEPTH, MAX_CHARACTERS)


def render_arguments(args: tuple[object, ...], kwargs: dict[str, object]) -> str:
    """Write what stands between the parentheses of a call."""
    return ", ".join([*map(render, args), *(f"{k}={render(v)}" for k, v in kwargs.items())])


def same(left: object, right: object) -> bool:
    """Compare plain data by type and content: `True` is not `1`, `2` is `2.0`, nan is nan."""
    return fingerprint(left) == fingerprint(right)


def same_but_for_rounding(result: object, expected: object) -> bool:
    """Compare as `same` does, but let an expected float be off in its last digits."""
    if same(result, expected):
        return True
    if isinstance(expected, float) and isinstance(result, float | int):
        margin = abs(expected) * _ROUNDING
        return not isinstance(result, bool) and expected - margin < result < expected + margin
    if isinstance(expected, dict) and isinstance(result, dict):
        one, other = ({fingerprint(k): v for k, v in d.items()} for d in (result, expected))
        return one.keys() == other.keys() and all(
            same_but_for_rounding(one[key], other[key]) for key in one
        )
    if isinstance(expected, list | tuple) and isinstance(result, list | tuple):
        is_alike = type(result) is type(expected) and len(result) == len(expected)
        return is_alike and all(map(same_but_for_rounding, result, expected))
    return False


def fingerprint(value: object) -> object:
    """A hashable stand-in for plain data, equal exactly where `same` holds."""
    if isinstance(value, int | float | complex) and not isinstance(value, bool):
        return "number", *(part if part == part else "nan" for part in (value.real, value.imag))
    if isinstance(value, list | tuple | bytearray):
        return type(value), *map(fingerprint, value)
    if isinstance(value, set | frozenset | dict):
        members = value.items() if isinstance(value, dict) else value
        # The size tells {nan} from {nan, nan}.
        return type(value), len(value), frozenset(map(fingerprint, members))
    return type(value), value


def _render(value: object, depth: int, room: int) -> str:
    if depth < 0:
        raise NotPlainError(f"the value is nested more than {MAX_DEPTH} deep")
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.number, numpy.bool_, numpy.character)):
        value = value.item()
    if value is None or type(value) in (bool, int, float, complex, str, bytes, bytearray):
        text = _render_scalar(value)
    else:
        text = _render_container(value, depth - 1, room)
    if len(text) > room:
        raise NotPlainError(f"the value is longer than {MAX_CHARACTERS:,} characters")
    return text


def _render_scalar(value: object) -> str:
    if isinstance(value, complex) and value - value != 0:  # repr would give `(nan+infj)`
        return f"complex({value.real}, {value.imag})"
    try:
        return repr(value)
    except ValueError:
        raise NotPlainError("the integer has more digits than Python reads back") from None


def _render_container(value: object, depth: int, room: int) -> str:
    def render_member(member: object) -> str:
        nonlocal room
        text = _render(member, depth, room)
        room -= len(text) + 1
        return text

    kind = type(value)
    if isinstance(value, list) and kind is list:
        return f"[{', '.join(map(render_member, value))}]"
    if isinstance(value, tuple) and (kind is tuple or hasattr(kind, "_fields")):
        parts = list(map(render_member, tuple.__iter__(value)))
        return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
    if isinstance(value, dict) and (kind.__module__, kind.__name__) in _DICTS:
        pairs = (f"{render_member(k)}: {render_member(v)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, set | frozenset) and kind in (set, frozenset):
        if not value:
            return f"{kind.__name__}()"
        display = f"{{{', '.join(sorted(map(render_member, value)))}}}"
        return display if kind is set else f"frozenset({display})"
    raise NotPlainError(f"a value of type {kind.__name__} is not plain data")
