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
# A report opens with the child's id, written before any untrusted code. A failure before is ours.
ID_BYTES = 4

_PARENT_CHECK_SECONDS = 0.5
_MAX_OPEN_FILES = 64

_own_id, _parent_id = os.getpid, os.getppid  # taken now, because a runner hides them from programs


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

    status_fd, report_fd = settings["status_fd"], settings["report_fd"]
    ended = (0, 0)  # a child's id and status
    while True:
        # Sent before the fork, after which each page that this process writes has to be copied.
        os.write(status_fd, marshal.dumps(ended + resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
        if child := os.fork():
            ended = os.waitpid(child, 0)
            continue
        os.close(status_fd)
        job = _receive(job_fd)
        os.close(job_fd)
        ruleset_fd = runner.prepare(job)
        _limit(job["cpu_seconds"], job["memory_bytes"])
        if kernel:
            kernel.confine_child(ruleset_fd)
        os.write(report_fd, _own_id().to_bytes(ID_BYTES))
        runner.run(job)  # never returns


def _make_runner(settings: dict[str, Any]) -> Any:
    """Build the runner for this server's flavour.

    Its `prepare(job)` gives a child's Landlock ruleset, and `run(job)` does the work and exits.
    """
    if settings["flavour"] in ("probe", "script_probe"):
        from azr_sandbox.worker.probe import ProbeRunner

        return ProbeRunner(settings)
    if settings["flavour"] == "script":
        from azr_sandbox.worker.script import ScriptRunner

        return ScriptRunner(settings)
    if settings["studies"]:
        from azr_sandbox.worker.prober import StudyRunner

        return StudyRunner(settings)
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

    def check(*_: object) -> None:
        if _parent_id() != parent:
            os.kill(0, signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, _PARENT_CHECK_SECONDS, _PARENT_CHECK_SECONDS)


def _limit(cpu_seconds: float, memory_bytes: int) -> None:
    # The timer's signal kills. Should a program silence it, the coarser rlimit follows.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    resource.setrlimit(resource.RLIMIT_CPU, (int(cpu_seconds) + 2,) * 2)
    if sys.platform == "linux":  # macOS refuses it, which the self-test finds
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
