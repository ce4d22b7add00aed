"""The fork server: keeps one fresh child waiting for a job, and reports how each one ended.

Jobs and reports pass between the pool and the child directly. The server never holds either, so
a child cannot find an earlier program or its result in the memory that it inherits.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import gc
import marshal
import os
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

LENGTH_BYTES = 4
STATUS_BYTES = 64
STARTED = b"S"  # a child writes this last, before untrusted code; a failure before it is ours

_PARENT_CHECK_SECONDS = 0.5
_MAX_OPEN_FILES = 64


def serve(job_fd: int) -> NoReturn:
    settings = _receive(job_fd)
    os.environ.pop("LD_LIBRARY_PATH", None)
    runner = _make_runner(settings)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (_MAX_OPEN_FILES, _MAX_OPEN_FILES))
    _die_with(settings["parent"])
    kernel = None
    if settings["kernel"]:  # without it, ctypes stays out of a program's reach
        from azr_sandbox.worker.kernel import Kernel

        kernel = Kernel(settings["server_filter"], settings["child_filter"])
    os.dup2(1, 2)  # the pool has listened to stderr only for errors at start
    gc.freeze()

    status, cpu_seconds = 0, 0.0
    while True:
        child = os.fork()
        if child == 0:
            os.close(settings["status_fd"])
            job = _receive(job_fd)
            os.close(job_fd)
            ruleset_fd = runner.prepare(job)
            _limit(job["cpu_seconds"], job["memory_bytes"])
            if kernel:
                kernel.confine_child(ruleset_fd)
            os.write(settings["report_fd"], STARTED)
            runner.run(job)  # never returns
        os.write(
            settings["status_fd"], (b"%d %d %f" % (child, status, cpu_seconds)).ljust(STATUS_BYTES)
        )
        _, status, usage = os.wait4(child, 0)
        cpu_seconds = usage.ru_utime + usage.ru_stime


def _make_runner(settings: dict[str, Any]) -> Any:
    """`prepare(job)` gives a child's Landlock ruleset, and `run(job)` does its work and exits."""
    if settings["flavour"] == "probe":
        from azr_sandbox.worker.probe import ProbeRunner

        return ProbeRunner(settings)
    if settings["flavour"] == "script":
        from azr_sandbox.worker.script import ScriptRunner

        return ScriptRunner(settings)
    from azr_sandbox.worker.function import FunctionRunner

    return FunctionRunner(settings)


def _receive(fd: int) -> Any:
    missing = int.from_bytes(os.read(fd, LENGTH_BYTES))
    chunks = []
    while missing and (chunk := os.read(fd, missing)):
        chunks.append(chunk)
        missing -= len(chunk)
    return marshal.loads(b"".join(chunks))


def _die_with(parent: int) -> None:
    """Take the whole process group down once the pool's process is gone, however it went."""
    parent_id = _parent_id

    def check(*_: object) -> None:
        if parent_id() != parent:
            os.kill(0, signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, _PARENT_CHECK_SECONDS, _PARENT_CHECK_SECONDS)


_parent_id = os.getppid  # taken now, because a runner hides it from programs


def _limit(cpu_seconds: float, memory_bytes: int) -> None:
    # The timer's signal kills. Should a program silence it, the coarser rlimit follows.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    resource.setrlimit(resource.RLIMIT_CPU, (int(cpu_seconds) + 2,) * 2)
    if sys.platform == "linux":  # macOS refuses it, which the self-test finds
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
