"""Plain data as compressed JSON: all that passes between a solution and its tests.

Unlike a task's literals, it holds values of megabytes. A few public tests have results of up to
a gigabyte, and those cross as a `Digest`.
"""

import json
import re
import sys
import zlib
from collections.abc import KeysView
from contextlib import suppress
from typing import Any

_MAX_BYTES = 1 << 29
_MAX_ELEMENTS = 100_000


class Digest:
    """A hash that stands in for a huge sequence in `==`. Both processes share a hash seed."""

    def __init__(self, digest: int) -> None:
        self.digest = digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | list | tuple) and self.digest == _digest(other)


_AS_THEY_ARE = {type(None), bool, float, str}
_READERS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "int": lambda digits: int(digits, 16),
    "complex": lambda parts: complex(*parts),
    "bytes": bytes.fromhex,
    "digest": Digest,
    "match": lambda _: object(),  # tests ask only whether there was one
}


def dumps(value: object) -> bytes:
    """Encode and compress a value. Raises TypeError if it is not plain data."""
    return zlib.compress(to_text(value).encode(), 1)


def loads(data: bytes) -> Any:
    """Decode what `dumps` wrote. Raises ValueError for anything else."""
    try:
        return from_text(zlib.decompressobj().decompress(data, _MAX_BYTES).decode())
    except (zlib.error, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"not plain data: {error}") from None


def to_text(value: object) -> str:
    return json.dumps(_tagged(value), separators=(",", ":"))


def from_text(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_untagged)


def abridged(value: Any) -> Any:
    if type(value) in (str, list, tuple) and value:
        width = len(value[-1]) if isinstance(value[-1], str | list | tuple) else 1
        if len(value) * width > _MAX_ELEMENTS:
            with suppress(TypeError):  # it holds dicts or sets
                return Digest(_digest(value))
    return value


def _digest(value: Any) -> int:
    """Use Python's own hash, which is quick and agrees with `==`, as for 2 and 2.0."""
    if not isinstance(value, list | tuple):
        return hash(value)
    try:
        return hash((isinstance(value, list), tuple(value)))
    except TypeError:
        return hash((isinstance(value, list), *map(_digest, value)))


def _untagged(pairs: list[tuple[str, Any]]) -> Any:
    ((tag, content),) = pairs
    return _READERS[tag](content)


def _tagged(value: Any) -> Any:
    """Convert a value to JSON data. A subclass becomes its base, and so loses its own `__eq__`."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else {"int": hex(value)}
    if isinstance(value, list):
        return list(map(_tagged, value))
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return {kind.__name__: list(map(_tagged, value))}
    match value:
        case str() | float():
            return value
        case dict():
            return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
        case KeysView():
            return _tagged(set(value))
        case complex():
            return {"complex": [value.real, value.imag]}
        case bytes() | bytearray():
            return {"bytes": value.hex()}
        case Digest():
            return {"digest": value.digest}
        case re.Match():
            return {"match": None}
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _tagged(value.tolist())
    raise TypeError(f"a {type(value).__name__} is not plain data")
