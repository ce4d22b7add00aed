"""A stored config's two forms: nested as in `config.yaml`, and flat with dotted keys."""

from typing import Any

from azr.config.migration import migrated
from azr.config.presets import flattened
from azr.config.schema import Config
from azr.config.validate import options
from azr.data.bundled import bundled
from azr.errors import UserError


def flat(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a nested config by dotted key. A key that holds a map, such as `options`, keeps it."""
    maps = [key for key, _, default in options(Config()) if isinstance(default, dict)]
    return dict(flattened(stored, whole=maps))


def nested(settings: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        if clash := next((part for part in _prefixes(sections) if part in settings), None):
            raise UserError(f"In a stored config, {clash} must be a section of keys.")
        section = tree
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    return tree


def up_to_date(settings: dict[str, Any], bundled_at: str | None) -> dict[str, Any]:
    """Return flat stored settings with today's keys, and with the bundled files' present paths."""
    return migrated(_moved_here(settings, bundled_at) if bundled_at else settings)


def _prefixes(sections: list[str]) -> list[str]:
    return [".".join(sections[: depth + 1]) for depth in range(len(sections))]


def _moved_here(value: Any, root: str) -> Any:
    """A bundled file is the same file wherever azr is installed."""
    if isinstance(value, dict):
        return {key: _moved_here(part, root) for key, part in value.items()}
    if isinstance(value, list):
        return [_moved_here(part, root) for part in value]
    is_bundled = isinstance(value, str) and value.startswith((f"{root}/seeds/", f"{root}/models/"))
    return str(bundled(value[len(root) + 1 :])) if is_bundled else value
