"""Compares math answers in worker processes, so that any thread can do so with a time limit."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from azr_sandbox import SandboxError
from azr_sandbox.pool import available_cores

_CPU_SECONDS = 5.0
_WALL_SECONDS = 300.0  # for a worker that is stuck rather than busy
_MAX_WORKERS = 8
_ATTEMPTS = 3
_MAX_CHARACTERS = 4000
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_VERDICTS = {"correct": True, "wrong": False, "unparsed": None}


class MathGrader:
    """Decides whether two math answers are equal. One time limit covers a whole comparison."""

    def __init__(self, cpu_seconds: float = _CPU_SECONDS) -> None:
        self._cpu_seconds = cpu_seconds
        self._slots = threading.BoundedSemaphore(min(_MAX_WORKERS, available_cores()))
        self._idle: list[subprocess.Popen[str]] = []

    def equal(self, gold: str, answer: str, tolerance: float = 0.0) -> bool | None:
        """Whether the answer equals the gold, or None if it is unparsable. A timeout is wrong."""
        if gold.strip() == answer.strip():
            return True
        if len(answer) > _MAX_CHARACTERS:
            return None
        return self._judge(gold, answer, tolerance)

    def can_parse(self, gold: str) -> bool:
        """Whether the gold can be parsed. If not, only the same spelling is right."""
        return bool(re.fullmatch(r"-?\d+(\.\d+)?|[A-Za-z]+", gold) or self._judge(gold, None, 0))

    def _judge(self, gold: str, answer: str | None, tolerance: float) -> bool | None:
        job = json.dumps([gold, answer, tolerance, self._cpu_seconds])
        with self._slots:
            for _ in range(_ATTEMPTS):
                worker = self._take()
                if (reply := _ask(worker, job)) in _VERDICTS:
                    self._idle.append(worker)
                    return _VERDICTS[reply]
                _end(worker)
                if worker.returncode != -signal.SIGKILL:  # the answer did it, and not the machine
                    return False
        raise SandboxError(f"the math grader was killed {_ATTEMPTS} times")

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop())

    def _take(self) -> subprocess.Popen[str]:
        with suppress(IndexError):
            return self._idle.pop()
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "azr.graders.math_worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C must not look like a wrong answer
        )
        if _read(worker) != "ready":
            _end(worker)
            raise SandboxError("the math grader does not start; is math-verify installed?")
        return worker


def _ask(worker: subprocess.Popen[str], job: str) -> str:
    with suppress(BrokenPipeError):
        print(job, file=worker.stdin, flush=True)
    return _read(worker)


def _read(worker: subprocess.Popen[str]) -> str:
    assert worker.stdout
    poll = select.poll()
    poll.register(worker.stdout, select.POLLIN)
    return worker.stdout.readline().strip() if poll.poll(1000 * _WALL_SECONDS) else ""


def _end(worker: subprocess.Popen[str]) -> None:
    try:
        worker.communicate(timeout=2)
    except subprocess.TimeoutExpired:
        worker.kill()
        worker.communicate()
