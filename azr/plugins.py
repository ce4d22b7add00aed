"""Finding a user's own class or function, named as `package.module:name` or `file.py:name`."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from azr.errors import PluginError, UserError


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
        place = _line_in(error, str(Path(source).expanduser().resolve()))
        cause = f"{type(error).__name__}: {error}{f' ({place})' if place else ''}"
        raise UserError(f"{key}: cannot load {path}: {cause}") from error
    if base and not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}: {path} is not a subclass of azr.{base.__name__}.")
    if not callable(found):
        raise UserError(f"{key}: {path} is not a function.")
    return found


class Plugin:
    """A user's function. What goes wrong with it is reported with its file and line."""

    def __init__(self, path: str, key: str) -> None:
        self._path, self._key = path, key
        self._function = load_plugin(path, key)
        self._code = getattr(inspect.unwrap(self._function), "__code__", None)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._function(*arguments)
        except (Exception, SystemExit) as error:
            place = _line_in(error, self._code.co_filename if self._code else None)
            raise self.error(f"raised {type(error).__name__}: {error}", place) from error

    def error(self, problem: str, place: str | None = None) -> PluginError:
        """Make the error for a problem at `place`, or else at the function's first line."""
        if self._code and not place:
            place = f"{self._code.co_filename}, line {self._code.co_firstlineno}"
        return PluginError(f"{self._key}: {self._path}{f' ({place})' if place else ''} {problem}")


def source_of(path: str) -> tuple[str, bytes] | None:
    """Return the name and content of the file that defines a plug-in, if it can be had."""
    found = load_plugin(path, path)
    with suppress(TypeError, OSError):
        if (file := Path(inspect.getsourcefile(found) or "")).is_file():
            return file.name, file.read_bytes()
        return f"{found.__name__}.py", inspect.getsource(found).encode()  # a notebook's cell
    return None


def with_absolute_file(path: str) -> str:
    """Spell a plug-in's path so that a process in another folder finds it."""
    source, _, name = path.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{name}" if source.endswith(".py") else path


def require_extras(extras: Iterable[str]) -> None:
    """Raise UserError unless these extras are installed. Each has the name of its package."""
    missing = [name for name in extras if not importlib.util.find_spec(name.replace("-", "_"))]
    if missing:
        raise UserError(f"This needs an extra. Run `pip install 'azr[{','.join(missing)}]'`.")


def _line_in(error: BaseException, file: str | None) -> str | None:
    """Return the last line of that file, or of any if None, that the error passed through."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if file in (None, f.filename)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None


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
