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
from pathlib import Path

from azr.graders.math_notation import Answer, read_notation, without_letter_unit
from azr_sandbox import SandboxError
from azr_sandbox.pool import available_cores

_CPU_SECONDS = 5.0
_WALL_SECONDS = 300.0  # for a worker that is stuck rather than busy
_MAX_WORKERS = 8
_ATTEMPTS = 3
_MAX_CHARACTERS = 4000
_CLOCK = re.compile(r"\d{1,2}:[0-5]\d")
_VERDICTS = {"correct": True, "wrong": False, "unparsed": None}


class MathGrader:
    """Decides whether two math answers are equal. Workers compare what text alone cannot."""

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
        expected, given = read_notation(gold), read_notation(answer)
        if expected.choice and given.choice:
            return expected.choice == given.choice
        if expected.words or given.words:
            return self._same_words(expected, given)
        if expected.is_number or expected.unit:
            given = without_letter_unit(given)
        if given.unit:
            expected = without_letter_unit(expected)
        if expected.unit and given.unit and expected.unit != given.unit:
            return False
        if _squeezed(expected.value) == _squeezed(given.value):
            return True
        are_times = _CLOCK.fullmatch(expected.value) and _CLOCK.fullmatch(given.value)
        if are_times or expected.is_only_text or given.is_only_text:
            return False
        verdicts = [self._same_value(*pair, tolerance) for pair in _readings(expected, given)]
        return any(verdicts) or verdicts[0]

    def can_parse(self, gold: str) -> bool:
        """Whether the gold can be parsed. If not, only the same spelling is right."""
        expected = read_notation(gold)
        if expected.choice or expected.words or re.fullmatch(r"-?\d*\.?\d+", expected.value):
            return True
        value = expected.value.replace("%", "")
        return not expected.is_only_text and bool(self._same_value(value, value, 0))

    def _same_words(self, expected: Answer, given: Answer) -> bool | None:
        """Compare answers as words, or as products (`abc`) if one of them spells a product out."""
        if re.search(r"\\cdot|\\times|\*", expected.value + given.value):
            return self._same_value(expected.value, given.value, 0)
        if not (expected.words or expected.choice or expected.value.isalpha()):
            return None  # prose, where math was asked for
        return (expected.words or expected.value.lower()) == (given.words or given.value.lower())

    def _same_value(self, gold: str, answer: str, tolerance: float) -> bool | None:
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
            [sys.executable, "-P", Path(__file__).with_name("math_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C must not look like a wrong answer
        )
        if _read(worker) != "ready":
            _end(worker)
            raise SandboxError("the math grader does not start; is math-verify installed?")
        return worker


def _squeezed(value: str) -> str:
    """Remove what cannot change the meaning: most spaces, and the zero of `09:30`."""
    return re.sub(r"(?<!\d) | (?!\d)|^0(?=\d:)", "", value)


def _readings(expected: Answer, given: Answer) -> list[tuple[str, str]]:
    """Return the pairs to compare. If only one is a percentage, it is also read as a fraction."""
    values = (expected.value, given.value)
    gold, answer = (value.replace("%", "") for value in values)
    if ("%" in expected.value) == ("%" in given.value):
        return [(gold, answer)]
    gold_share, answer_share = (value.replace("%", r" \cdot \frac{1}{100}") for value in values)
    return [(gold, answer), (gold_share, answer_share)]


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
