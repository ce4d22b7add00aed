"""Finding a user's own class or function, named as `package.module:name` or `file.py:name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from azr.errors import UserError


def is_import_path(name: str) -> bool:
    return ":" in name or "." in name


def load_plugin(path: str, key: str, base: type | None = None) -> Any:
    """Import the class or function at `path`, which must subclass `base` if that is given.

    `key` is the config key that names it, for error messages.
    """
    source, _, name = path.rpartition(":" if ":" in path else ".")
    try:
        found = getattr(_module(source), name)
    except Exception as error:  # whatever the user's module raises
        raise UserError(f"{key}: cannot load {path}: {type(error).__name__}: {error}") from error
    if base and not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}: {path} is not a subclass of azr.{base.__name__}.")
    if not callable(found):
        raise UserError(f"{key}: {path} is not a function.")
    return found


def _module(source: str) -> Any:
    if not source.endswith(".py"):
        if "" not in sys.path:
            sys.path.append("")  # the working folder, after all that is installed
        return importlib.import_module(source)
    file = Path(source).expanduser().resolve()
    name = f"azr_plugin{file.with_suffix('')}".replace(".", "_").replace("/", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
