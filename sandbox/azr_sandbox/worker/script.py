"""Running a file as `python FILE` would, in a folder of its own."""

from __future__ import annotations

import builtins
import os
import resource
import signal
import sys
import traceback

from azr_sandbox import confinement
from azr_sandbox.worker import floor
from azr_sandbox.worker.imports import SCRIPT_MODULES, is_allowed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_PRELOADED = """
    ast bisect collections contextlib copy datetime functools hashlib heapq json math random re
    statistics string typing
"""


class ScriptRunner:
    """Runs a script in a forked child. It is built once, in the server."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._report_fd: int = settings["report_fd"]
        self._readable: list[str] = settings["readable"]
        self._needs_floor: bool = settings["needs_floor"]
        self._read_only: bool = settings["read_only"]
        self._has_landlock = settings["ruleset_fd"] is not None
        sys.path += settings["packages"]
        self._trusted: tuple[str, ...] = settings["modules"]
        if self._needs_floor:
            __import__("numpy")  # it loads ctypes, which the floor would refuse
            floor.close_unwatched_ways(_refuse)
        for name in (*_PRELOADED.split(), *self._trusted):
            __import__(name)
        if self._has_landlock:
            os.close(settings["ruleset_fd"])  # each script gets one that includes its folder
            confinement.file_rules([], []).close()  # loads the library while it still can

    def prepare(self, job: dict[str, Any]) -> int | None:
        for fd, path in enumerate(job["streams"]):
            opened = os.open(path, os.O_WRONLY if fd else os.O_RDONLY)
            os.dup2(opened, fd)
            os.close(opened)
        os.chdir(job["folder"])
        os.environ.update(HOME=job["folder"], TMPDIR=job["folder"])
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["file_bytes"], job["file_bytes"]))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # a flood ends the script
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        if not self._has_landlock:
            return None
        with confinement.file_rules(*self._paths(job)) as ruleset:
            return os.dup(ruleset.fileno())

    def run(self, job: dict[str, Any]) -> NoReturn:
        """Run the script, and exit normally, which joins its threads and flushes its files."""
        os.close(self._report_fd)
        main = type(sys)("__main__")
        main.__file__ = job["file"]
        self._server_main, sys.modules["__main__"] = sys.modules["__main__"], main
        sys.argv[:] = [job["file"]]
        sys.path.insert(0, job["folder"])
        vars(builtins).update(exit=sys.exit, quit=sys.exit)
        with open(job["file"], "rb") as file:
            source = file.read()
        if self._needs_floor:
            if self._read_only:  # it may be running without the user's leave
                vars(main)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            readable, writable = self._paths(job)
            floor.watch([*readable, "/dev/fd"], _refuse, writable, self._trusted)  # macOS's stdin
        try:
            exec(compile(source, job["file"], "exec", dont_inherit=True), vars(main))
        except SystemExit:
            raise
        except BaseException as error:
            its_frames = error.__traceback__ and error.__traceback__.tb_next
            traceback.print_exception(type(error), error, its_frames)
            sys.exit(1)
        sys.exit(0)

    def _paths(self, job: dict[str, Any]) -> tuple[list[str], list[str]]:
        """Return what the script may read, and what it may also write, with its folder first."""
        own = [job["folder"], *job["streams"], os.devnull]
        return (self._readable + own, []) if self._read_only else (self._readable, own)

    def _import(self, name: str, *details: Any, **named: Any) -> Any:
        load: Any = __import__ if name in self._trusted else _restricted_import
        return load(name, *details, **named)


def _refuse(reason: str) -> NoReturn:
    raise PermissionError(reason)


def _restricted_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    package = name.partition(".")[0]
    own = os.path.exists(package) or os.path.exists(f"{package}.py")
    if not (own or is_allowed(name) or package in SCRIPT_MODULES or isinstance(fromlist, list)):
        raise ImportError(f"importing {name} needs the kernel's confinement, which this host lacks")
    return __import__(name, globals, locals, fromlist, level)
