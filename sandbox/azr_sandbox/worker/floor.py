"""The portable floor: an audit hook that stops a process at its first forbidden act.

It holds against mistakes and ordinary mischief on any platform. It shares a process with the
code that it watches, so only the kernel's layers hold against a determined attack.
"""

from __future__ import annotations

import os
import sys

from azr_sandbox.worker.imports import IMPURE_NUMPY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_OUTWARD_EVENTS = (
    "_posixsubprocess.", "ctypes.dl", "fcntl.ioctl", "os.", "pty.", "resource.", "signal.",
    "socket.", "sqlite3.enable_load_extension", "subprocess.", "syslog.", "webbrowser.",
)  # fmt: skip
# These could get round the hook. Ordinary libraries use them, so a script that may write can too.
_INWARD_EVENTS = (
    "ctypes.", "fcntl.", "gc.", "mmap.", "sqlite3.", "sys.addaudithook", "sys.setprofile",
    "sys.settrace",
)  # fmt: skip
# These act on the machine without raising an audit event.
_UNWATCHED_MODULES = ("_posixshmem", "_tkinter", "_dbm", "_gdbm", "readline")
_FORBIDDEN_MODULES = ("_ctypes", "_posixsubprocess", *_UNWATCHED_MODULES)
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Events that change files, with how many of their first arguments are paths.
_CHANGES = {
    "os.chdir": 1, "os.chmod": 1, "os.mkdir": 1, "os.remove": 1, "os.rename": 2, "os.rmdir": 1,
    "os.truncate": 1, "os.utime": 1,
}  # fmt: skip
_HARMLESS = (
    "os.fwalk", "os.listxattr", "os.lockf", "os.putenv", "os.unsetenv", "os.walk", "socket.__new__",
)  # fmt: skip
# Raised before a database file is opened. The second is ours, from `close_unwatched_ways`.
_DATABASE_EVENTS = ("sqlite3.connect", "sqlite3.attach")


def watch(
    readable: list[str],
    forbid: Callable[[str], object],
    writable: list[str] | None = None,
    trusted: tuple[str, ...] = (),
) -> None:
    """From now on, call `forbid` with the reason when this process reaches outside itself.

    A script has a list of `writable` paths, and may use randomness. If the list is not empty, it is
    forbidden only what the kernel would forbid. The events of its `trusted` modules pass.
    """
    is_script, writable = writable is not None, writable or []
    events = _OUTWARD_EVENTS if writable else _OUTWARD_EVENTS + _INWARD_EVENTS
    modules = () if writable else _FORBIDDEN_MODULES + (() if is_script else IMPURE_NUMPY)

    def is_within(path: Any, roots: list[str]) -> bool:
        if isinstance(path, int):  # a descriptor that is open already
            return is_script
        real = os.path.join(os.path.realpath(os.fsdecode(path or ".")), "")
        return any(real.startswith(os.path.join(root, "")) for root in roots)

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            # Paths relative to an open folder cannot be checked, so only its own may be opened.
            changes = args[2] & _WRITE_FLAGS or os.path.isdir(args[0])
            if not is_within(args[0], writable if changes else readable + writable):
                forbid("opening that file is not allowed")
        elif event in ("os.listdir", "os.scandir"):
            if not is_within(args[0], readable + writable):
                forbid("listing that folder is not allowed")
        elif event in _CHANGES:
            if not all(is_within(path, writable[:1]) for path in args[: _CHANGES[event]]):
                forbid(f"{event} is not allowed there")
        elif event in _DATABASE_EVENTS and is_script:
            name = os.fsdecode(args[0])
            is_file = name not in ("", ":memory:")
            if is_file and (name.startswith("file:") or not is_within(name, writable)):
                forbid("opening that database is not allowed")
        elif event == "import":
            if args[0].startswith(modules):
                forbid(f"importing {args[0]} is not allowed")
        elif event.startswith(events):
            is_harmless = is_script and event in _HARMLESS
            if not (is_harmless or event.partition(".")[0] in trusted):
                forbid(f"{event} is not allowed")

    sys.addaudithook(hook)


def close_unwatched_ways(forbid: Callable[[str], object]) -> None:
    """Prepare a server for scripts: take away or report what acts without an audit event."""

    def refuse(*_: object, **__: object) -> None:
        forbid("that needs the kernel's confinement, which this host lacks")

    for name in _UNWATCHED_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # as if it were not built
    for module in (os, sys.modules["posix"]):
        vars(module).update(mkfifo=refuse, mknod=refuse)
    vars(__import__("_posixsubprocess")).update(fork_exec=refuse)
    try:
        import sqlite3
    except ImportError:  # this Python was built without it
        return
    connect = sqlite3.connect

    def report_attaching(action: int, file: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_ATTACH:
            sys.audit("sqlite3.attach", file)  # raises for a name that is not known yet, too
        return sqlite3.SQLITE_OK

    def watched_connect(*args: Any, **kwargs: Any) -> Any:
        connection = connect(*args, **kwargs)
        connection.set_authorizer(report_attaching)
        return connection

    for module in (sqlite3, sqlite3.dbapi2):
        vars(module).update(connect=watched_connect)
