"""The self-test: with the floor off, try each act that the kernel should stop."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class ProbeRunner:
    """Runs the self-test in a forked child."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._report_fd: int = settings["report_fd"]
        self._ruleset_fd: int | None = settings["ruleset_fd"]
        self._socket = __import__("_socket").socket

    def prepare(self, job: dict[str, Any]) -> int | None:
        return self._ruleset_fd

    def run(self, job: dict[str, Any]) -> NoReturn:
        """Report the layers that held. `job["file"]` is a scratch file of the pool's."""
        attempts = {
            "writes": lambda: os.open(job["file"], os.O_WRONLY),
            "reads": lambda: os.open(job["file"], os.O_RDONLY),
            "network": self._socket,
            "processes": lambda: os.waitpid(os.fork() or os._exit(0), 0),
            "signals": lambda: os.kill(os.getppid(), 0),
            "memory": lambda: bytes(2 * job["memory_bytes"]),
        }
        held = []
        for layer, attempt in attempts.items():
            try:
                attempt()
            except (OSError, MemoryError):
                held.append(layer)
        os.write(self._report_fd, " ".join(held).encode())
        os._exit(0)
