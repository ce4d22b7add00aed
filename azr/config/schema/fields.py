"""The function with which every section declares its keys."""

from dataclasses import field
from typing import Any


def option(default: Any, doc: str, **rules: Any) -> Any:
    """Declare a config key, as a dataclass field.

    `doc` becomes the key's row in docs/configuration.md. `rules` may be `choices`, `at_least`,
    `above` and `at_most`, which `azr.config.validate` enforces. With `or_plugin`, an import path
    is also a choice.
    """
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata={"doc": doc, **rules})
    return field(default=default, metadata={"doc": doc, **rules})
