"""Self-play's worker processes change no result, and end with the run."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

import azr
from azr.errors import UserError
from azr.processes import Processes
from azr.selfplay import workers
from tests.helpers import read_rows
from tests.sandbox.serving import alive, wait_until

pytestmark = pytest.mark.slow


def test_a_run_with_processes_equals_one_with_threads(tmp_path, monkeypatch):
    def train(name):
        keys = ["experiment=smoke", "run.steps=2", "eval.benchmarks=[]", "sandbox.workers=2"]
        azr.train([*keys, "sandbox.cpu_seconds=5", f"run.dir={tmp_path / name}"])
        files = [*(tmp_path / name).glob("samples/*"), *(tmp_path / name).glob("buffers/*")]
        return {file.name: read_rows(file) for file in files}

    threads, started, start = train("threads"), [], Processes._start
    monkeypatch.setattr(workers, "_PROPOSALS_EACH", 1)
    monkeypatch.setattr(Processes, "_start", lambda self: started.append(self) or start(self))
    before = set(psutil.Process().children(recursive=True))
    assert train("processes") == threads and len(threads) == 5 and len(started) == 1
    left = set(psutil.Process().children(recursive=True)) - before
    wait_until(lambda: all("resource_tracker" in str(p.cmdline()) for p in alive(left)))


def test_work_is_done_again_once_if_a_process_dies():
    async def play(processes):
        first = await processes.call(lambda held: os.getpid())
        os.kill(first, signal.SIGKILL)
        assert await processes.call(dict.get, "a") == 1
        with pytest.raises(KeyError):
            await processes.call(dict.pop, "b")
        with pytest.raises(UserError, match="died twice"):
            await processes.call(lambda held: os._exit(1))

    with Processes(1, dict, {"a": 1}) as processes:
        asyncio.run(play(processes))


def test_the_processes_end_when_their_parent_is_killed():
    program = (
        "import asyncio, os; from azr.processes import Processes\n"
        "print(asyncio.run(Processes(1, dict).call(lambda held: os.getpid())), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    wait_until(lambda: not alive([worker]))
