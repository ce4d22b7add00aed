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


def watch(readable: list[str], forbid: Callable[[str], object]) -> None:
    """From now on, call `forbid` with the reason when this process reaches outside itself."""
    roots = tuple(os.path.join(root, "") for root in readable)

    def is_readable(path: Any) -> bool:
        if path is None or isinstance(path, int):
            return False
        return os.path.join(os.path.realpath(os.fsdecode(path)), "").startswith(roots)

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if args[2] & _WRITE_FLAGS or not is_readable(args[0]):
                forbid("opening a file is not allowed")
        elif event in ("os.listdir", "os.scandir"):
            if not is_readable(args[0]):
                forbid("listing a folder is not allowed")
        elif event == "import":
            if args[0].startswith(_FORBIDDEN_MODULES + IMPURE_NUMPY):
                forbid(f"importing {args[0]} is not allowed")
        elif event.startswith(_FORBIDDEN_EVENTS):
            forbid(f"{event} is not allowed")

    sys.addaudithook(hook)
