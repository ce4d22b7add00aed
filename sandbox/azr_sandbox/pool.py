"""Fork servers shared between threads: started on demand, replaced when they die."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeVar

from azr_sandbox import confinement
from azr_sandbox.forkserver import Exit, ForkServer, WorkerLostError
from azr_sandbox.open_files import make_room

LAYERS = ("writes", "reads", "network", "processes", "signals", "memory")

# What a server has loaded before it forks. Most programs import nothing, and fork fastest so.
Flavour = Literal["bare", "library", "numpy", "script", "probe", "script_probe"]

T = TypeVar("T")

_ATTEMPTS = 8


class Preparation(NamedTuple):
    """How a server was started. Only jobs that need the same can share it."""

    flavour: Flavour
    hash_seed: int = 0
    modules: tuple[str, ...] = ()  # that a script's author asked for
    read_only: bool = False  # a script that may not write even in its own folder
    studies: bool = False  # whether it tries programs on many inputs


class SandboxError(RuntimeError):
    """The sandbox itself failed, for example because its workers died or no service answered.

    It says nothing about the program, so do not score it as a wrong answer.
    """


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def describe_missing(layers: dict[str, bool]) -> str | None:
    missing = [layer for layer, holds in layers.items() if not holds]
    return f"The kernel does not confine a program's {', '.join(missing)}." if missing else None


class Pool:
    """Runs up to `workers` jobs at once. `layers` says which kernel layers the self-test found.

    `runs_any_script` says whether scripts that may write files are allowed.
    """

    def __init__(self, workers: int, kernel: bool, unconfined_scripts: bool = False) -> None:
        self.workers, self._max_idle = make_room(workers)
        self._slots = threading.BoundedSemaphore(self.workers)
        self._lock = threading.Lock()
        self._idle: dict[ForkServer, Preparation] = {}  # least recently used first
        self._busy: set[ForkServer] = set()
        self._closed = False
        self._ruleset = None
        self._seccomp = False
        if kernel and sys.platform == "linux":
            with suppress(OSError):
                self._ruleset = confinement.file_rules(confinement.readable_paths(), [])
            with suppress(OSError):
                self._seccomp = bool(confinement.syscall_filters(for_scripts=False))
        self.layers = self._self_test()
        self.runs_any_script = self.layers["writes"] or unconfined_scripts or not kernel

    def run(self, job: dict[str, Any], flavour: Flavour, hash_seed: int = 0) -> Exit:
        """Run a job in a fresh process, again if its worker is lost."""
        return self.attempt(lambda server: server.run(job), Preparation(flavour, hash_seed))

    def attempt(self, work: Callable[[ForkServer], T], key: Preparation) -> T:
        """Call `work` with a server, and retry as `run` does.

        Use it if each attempt needs set-up.
        """
        with self._slots:
            for _ in range(_ATTEMPTS):
                try:
                    return self._attempt_once(work, key)
                except WorkerLostError as error:
                    cause = error
                    self._discard_idle(key)  # what killed one may have killed all
            raise SandboxError(f"{cause} ({_ATTEMPTS} attempts)")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for server in self._busy:
                server.kill()
        self._discard_idle()
        if self._ruleset:
            self._ruleset.close()

    def _attempt_once(self, work: Callable[[ForkServer], T], key: Preparation) -> T:
        server = self._take(key)
        try:
            result = work(server)
        except BaseException:
            with self._lock:
                self._busy.remove(server)
            server.kill()
            server.close()
            raise
        self._give_back(server, key)
        return result

    def _take(self, key: Preparation) -> ForkServer:
        with self._lock:
            if self._closed:
                raise SandboxError("the sandbox is closed")
            server = next((s for s in reversed(self._idle) if self._idle[s] == key), None)
            if server:
                del self._idle[server]
        server = server or ForkServer(self._settings(key), hash_seed=key.hash_seed)
        with self._lock:
            self._busy.add(server)
        return server

    def _give_back(self, server: ForkServer, key: Preparation) -> None:
        with self._lock:
            self._busy.remove(server)
            self._idle[server] = key
            if not self._closed and len(self._idle) <= self._max_idle:
                return
            oldest = next(iter(self._idle))
            del self._idle[oldest]
        oldest.close()

    def _discard_idle(self, key: Preparation | None = None) -> None:
        with self._lock:
            servers = [server for server, its_key in self._idle.items() if key in (None, its_key)]
            for server in servers:
                del self._idle[server]
        for server in servers:
            server.close()

    def _settings(self, key: Preparation) -> dict[str, Any]:
        script = key.flavour == "script"
        server_filter = child_filter = b""
        if self._seccomp:
            server_filter, child_filter = confinement.syscall_filters(
                for_scripts=script or key.flavour == "script_probe"
            )
            if key.read_only:
                child_filter = confinement.read_only_filter()
        return {
            "flavour": key.flavour,
            "modules": key.modules,
            "read_only": key.read_only,
            "studies": key.studies,
            "readable": confinement.script_readable_paths()
            if script
            else confinement.readable_paths(),
            "packages": confinement.package_folders(),
            "needs_floor": not script or not all(self.layers.values()),
            "kernel": bool(self._ruleset or self._seccomp),
            "ruleset_fd": self._ruleset.fileno() if self._ruleset else None,
            "server_filter": server_filter,
            "child_filter": child_filter,
        }

    def _self_test(self) -> dict[str, bool]:
        """Keep the strongest confinement under which a worker runs, and see what it stops.

        A layer holds only if it holds for scripts too, whose filter lets more through.
        """
        ruleset, seccomp = self._ruleset, self._seccomp
        options = [(ruleset, seccomp), (None, seccomp), (ruleset, False), (None, False)]
        with tempfile.NamedTemporaryFile(prefix="azr-probe-") as scratch:
            job = {"file": scratch.name, "cpu_seconds": 5.0, "memory_bytes": 256 << 20}
            for self._ruleset, self._seccomp in dict.fromkeys(options):
                try:
                    reports = [self.run(job, "probe").report, self.run(job, "script_probe").report]
                except SandboxError as error:
                    cause = error
                else:
                    self._discard_idle()
                    held = [report.decode().split() for report in reports]
                    return {layer: all(layer in each for each in held) for layer in LAYERS}
        raise cause
