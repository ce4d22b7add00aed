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

_FORBIDDEN_EVENTS = (
    "_posixsubprocess.", "ctypes.", "fcntl.", "gc.", "mmap.", "os.", "pty.", "resource.",
    "signal.", "socket.", "sqlite3.", "subprocess.", "sys.addaudithook", "sys.setprofile",
    "sys.settrace", "syslog.", "webbrowser.",
)  # fmt: skip
# These act on the machine without raising an audit event.
_FORBIDDEN_MODULES = (
    "_ctypes",
    "_posixshmem",
    "_posixsubprocess",
    "_tkinter",
    "_dbm",
    "_gdbm",
    "readline",
)
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Events that change files, with how many of their first arguments are paths.
_CHANGES = {
    "os.chdir": 1, "os.chmod": 1, "os.mkdir": 1, "os.remove": 1, "os.rename": 2, "os.rmdir": 1,
    "os.truncate": 1, "os.utime": 1,
}  # fmt: skip
_HARMLESS = ("os.putenv", "os.unsetenv", "os.walk", "os.listxattr")


def watch(
    readable: list[str],
    forbid: Callable[[str], object],
    folder: str | None = None,
    trusted: tuple[str, ...] = (),
) -> None:
    """From now on, call `forbid` with the reason when this process reaches outside itself.

    A script has a `folder` in which it may write, and may use randomness. The events of its
    `trusted` modules pass.
    """
    writable = [folder, os.devnull] if folder else []
    modules = _FORBIDDEN_MODULES if folder else _FORBIDDEN_MODULES + IMPURE_NUMPY

    def is_within(path: Any, roots: list[str]) -> bool:
        if isinstance(path, int):  # a descriptor that is open already
            return bool(folder)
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
        elif event == "import":
            if args[0].startswith(modules):
                forbid(f"importing {args[0]} is not allowed")
        elif event.startswith(_FORBIDDEN_EVENTS):
            is_harmless = folder and event in _HARMLESS
            if not (is_harmless or event.partition(".")[0] in trusted):
                forbid(f"{event} is not allowed")

    sys.addaudithook(hook)
