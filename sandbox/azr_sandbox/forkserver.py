"""The pool's handle on one fork server: starting it, giving it a job, and the watchdog."""

import marshal
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from azr_sandbox.values import MAX_CHARACTERS
from azr_sandbox.worker.server import ID_BYTES, LENGTH_BYTES

# Loads the worker without running this package's __init__, to keep the server small.
_BOOTSTRAP = """
import sys
package = sys.modules["azr_sandbox"] = type(sys)("azr_sandbox")
package.__path__ = [sys.argv[1]]
from azr_sandbox.worker.server import serve
serve(int(sys.argv[2]))
"""
_MAX_REPORT_BYTES = 10 * MAX_CHARACTERS
_PIPE_BYTES = 1 << 16
_START_SECONDS = 120
_TICK_SECONDS = 0.05
_MAX_THREADS = 128
# However busy the machine is, a job that has not ended after this many times its limit is stuck.
_STUCK_FACTOR, _STUCK_SECONDS = 100, 60
_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STARTING = threading.Lock()  # a start briefly needs a dozen open files, so they take turns

Breach = Literal["cpu", "blocked", "output", "threads"]


class WorkerLostError(Exception):
    """The job did not get a fair run, through no fault of its own."""


@dataclass(frozen=True)
class Exit:
    """How a child ended."""

    code: int  # negative for a signal
    report: bytes
    cpu_seconds: float
    breach: Breach | None


class ForkServer:
    """Runs one job at a time, each in a fresh process. After `WorkerLostError`, close it."""

    def __init__(self, settings: dict[str, Any], hash_seed: int) -> None:
        with _STARTING:
            try:
                fds = self._start(settings["ruleset_fd"], hash_seed)
            except OSError as error:
                raise WorkerLostError(f"could not start a worker: {error}") from error
        os.set_blocking(self._reports, False)
        self._cpu_seconds = 0.0  # of all the children so far
        self._poll = select.poll()
        self._poll.register(self._statuses, select.POLLIN)
        self._greet(settings | fds | {"parent": os.getpid()})

    def run(self, job: dict[str, Any], wrote_too_much: Callable[[], bool] = bool) -> Exit:
        self._send(job)
        report, breach = self._watch(job["cpu_seconds"], wrote_too_much)
        child, code, cpu_seconds = self._read_status()
        report += self._drain()
        if not report.startswith(child.to_bytes(ID_BYTES)):
            raise WorkerLostError("a worker ended before its job began")
        if breach is None and (code == -signal.SIGPROF or cpu_seconds > job["cpu_seconds"]):
            breach = "cpu"
        if breach is None and -code in _SIGNALS_FROM_OUTSIDE:
            raise WorkerLostError(f"a worker was killed by {signal.Signals(-code).name}")
        return Exit(code, report[ID_BYTES:], cpu_seconds, breach)

    def kill(self) -> None:
        """End the server and its child. Another thread may call this during `run`."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        # Only the server writes the status pipe, so a hang-up shows its death without reaping it.
        if any(events & select.POLLHUP for _, events in self._poll.poll(0)):
            self.kill()  # its child, while the group's id cannot yet be another's
        # With its pipes closed and its child gone, the server reaps the child and exits.
        self._close_pipes()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.kill()
        self._process.wait()

    def _start(self, ruleset_fd: int | None, hash_seed: int) -> dict[str, int]:
        """Start the process, and return the numbers of the pipes that it writes."""
        with ExitStack() as theirs, ExitStack() as ours:
            job_fd, self._jobs = _pipe(theirs, ours)
            self._reports, report_fd = _pipe(ours, theirs)
            self._statuses, status_fd = _pipe(ours, theirs)
            arguments = [os.path.dirname(__file__), str(job_fd)]
            self._process = subprocess.Popen(
                [sys.executable, "-SsPB", "-Xutf8", "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[
                    fd for fd in (job_fd, report_fd, status_fd, ruleset_fd) if fd is not None
                ],
                cwd="/",
                env=_environment(hash_seed),
                start_new_session=True,
            )
            ours.pop_all()  # they stay open, now that nothing has failed
        return {"report_fd": report_fd, "status_fd": status_fd}

    def _greet(self, settings: dict[str, Any]) -> None:
        assert self._process.stderr
        with self._process.stderr as errors:
            try:
                self._send(settings)
                if not self._poll.poll(1000 * _START_SECONDS):
                    raise WorkerLostError("no answer")
                self._read_status()
            except WorkerLostError as error:
                self.close()
                cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise WorkerLostError(f"could not start a worker: {cause or error}") from None

    def _watch(
        self, limit: float, wrote_too_much: Callable[[], bool]
    ) -> tuple[bytes, Breach | None]:
        """Wait for the child. Time spent waiting for a core does not count against it."""
        report, asleep, began = b"", 0.0, time.monotonic()
        breach: Breach | None = None
        while not self._poll.poll(1000 * _TICK_SECONDS):
            if time.monotonic() - began > _STUCK_SECONDS + _STUCK_FACTOR * limit:
                raise WorkerLostError("a worker stopped responding")
            report += self._drain()
            if breach or len(report) < ID_BYTES:
                continue
            child = int.from_bytes(report[:ID_BYTES])
            states = _thread_states(child)
            # With no way to tell, as on macOS, allow ten times the limit by the wall clock.
            if not states:  # they cannot be read, so only a part of the time counts
                asleep += _TICK_SECONDS * 0.1
            elif set(states) == {b"S"}:
                asleep += _TICK_SECONDS
            if asleep > limit:
                breach = "blocked"
            elif len(states) > _MAX_THREADS:
                breach = "threads"
            elif len(report) > _MAX_REPORT_BYTES or wrote_too_much():
                breach = "output"
            if breach:
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
        return report, breach

    def _send(self, message: dict[str, Any]) -> None:
        body = marshal.dumps(message)
        unsent = len(body).to_bytes(LENGTH_BYTES) + body
        try:
            while unsent:
                unsent = unsent[os.write(self._jobs, unsent) :]
        except BrokenPipeError:
            raise WorkerLostError("a worker died") from None

    def _read_status(self) -> tuple[int, int, float]:
        """Read the last child's id, exit code and CPU time. Only the server writes this pipe."""
        record = os.read(self._statuses, _PIPE_BYTES)
        if not record:
            raise WorkerLostError("a worker died")
        child, status, user, system = marshal.loads(record)
        before, self._cpu_seconds = self._cpu_seconds, user + system
        return child, os.waitstatus_to_exitcode(status), self._cpu_seconds - before

    def _drain(self) -> bytes:
        data = b""
        with suppress(BlockingIOError):
            while len(data) <= _MAX_REPORT_BYTES and (chunk := os.read(self._reports, _PIPE_BYTES)):
                data += chunk
                if len(chunk) < _PIPE_BYTES:
                    break
        return data

    def _close_pipes(self) -> None:
        for fd in (self._statuses, self._reports, self._jobs):
            os.close(fd)


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    """Open a pipe, and let each stack close its end."""
    read_fd, write_fd = os.pipe()
    reader.callback(os.close, read_fd)
    writer.callback(os.close, write_fd)
    return read_fd, write_fd


def _environment(hash_seed: int) -> dict[str, str]:
    environment = {"PYTHONHASHSEED": str(hash_seed), "TZ": "UTC", "LC_ALL": "C"}
    environment |= dict.fromkeys(
        ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"],
        "1",
    )
    environment["MALLOC_ARENA_MAX"] = "1"  # each further arena would reserve 64 MB of the limit
    environment["LD_BIND_NOW"] = "1"  # else every child looks the same symbols up again
    if "LD_LIBRARY_PATH" in os.environ:  # some interpreters need it to start; the server drops it
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    return environment


def _thread_states(pid: int) -> list[bytes]:
    """Return the state of each live thread: S is asleep, and R is running or waiting for a core."""
    states = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError, IndexError):
                stat = Path(f"/proc/{pid}/task/{thread}/stat").read_bytes()
                states.append(stat.rpartition(b")")[2].split()[0])
    return [state for state in states if state != b"Z"]
