"""Overrides in their other forms: a dict from Python, and a sweep over several values."""

import os
import sys
from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from azr.config.compose import as_override, key_of
from azr.config.presets import flattened
from azr.errors import UserError

_MOST_RUNS = 1000


def listed(overrides: Sequence[str] | Mapping[str, Any]) -> list[str]:
    """Return overrides as `key=value` strings. A dict's keys may be dotted, or nested."""
    if isinstance(overrides, Mapping):
        return [as_override(key, _plain(key, value)) for key, value in flattened(overrides)]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def grid(overrides: Sequence[str]) -> list[tuple[list[str], list[str]]]:
    """Expand a sweep. Return each run's overrides, with those among them that are swept."""
    choices = list(map(_choices, overrides))
    runs = []
    for chosen in product(*choices):
        swept = [one for one, values in zip(chosen, choices, strict=True) if len(values) > 1]
        runs.append((list(chosen), swept))
        if len(runs) > _MOST_RUNS:
            raise UserError(f"The sweep has more than {_MOST_RUNS} runs. Give it fewer values.")
    return runs


def _choices(override: str) -> list[str]:
    """Return the overrides that one stands for, in Hydra's spelling: `a,b` or `range(3)`."""
    key, value = key_of(override), override.partition("=")[2]
    try:
        parsed = OverridesParser.create().parse_override(f"key={value}")
        if not parsed.is_sweep_override():
            return [override]
        values = dict.fromkeys(map(_as_typed, islice(parsed.sweep_iterator(), _MOST_RUNS + 1)))
    except HydraException as error:
        if "," in value and not value.startswith(("'", '"')):
            raise UserError(
                f"{override!r} is no sweep that can be read. Quote each value."
            ) from error
        return [override]
    if not values:
        raise UserError(f"{override!r} sweeps over no value.")
    return [f"{key}={value}" for value in values]


def _as_typed(value: Any) -> str:
    """Hydra would escape a plain text's colons and spaces, which `compose` takes as they are."""
    return value if isinstance(value, str) else Override._get_value_element_as_str(value)


def _plain(key: str, value: Any) -> Any:
    """Turn a Python value into one that a config holds. A function becomes its import path."""
    if isinstance(value, list | tuple):
        return [_plain(key, part) for part in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        module, name = sys.modules.get(value.__module__), getattr(value, "__name__", "")
        if module is None or getattr(module, name, None) is not value:
            raise UserError(
                f"{key}: {name} must be defined at the top level of a file or notebook."
            )
        return f"{value.__module__}:{name}"
    value = value.item() if hasattr(value, "item") else value  # a numpy number
    if not isinstance(value, str | int | float | None):
        raise UserError(f"{key} cannot hold a {type(value).__name__}.")
    return value
