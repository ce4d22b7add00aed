import asyncio
import gc
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from azr.config.schema import EvalConfig, ProposerConfig, SandboxConfig, SelfPlayConfig
from azr.data.bundled import bundled
from azr.envs.setup import Setup
from azr.evaluation.benchmarks import BenchmarkSetup, load_problems
from azr.graders.problem import Graders
from azr.selfplay.archive import Entry
from azr.selfplay.environment import SelfPlay
from azr.tasks.profile import Profile
from azr.tasks.registry import make_kinds

ROOT = Path(__file__).resolve().parents[1]
SMOKE_MODEL = str(bundled("models/smoke"))
USUAL_KINDS = ("code_i", "code_o", "code_f")


def shared(relative):
    """A file of other people's data, which is kept beside the checkout and not in it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def kinds(names=USUAL_KINDS, **proposer):
    return make_kinds(SelfPlayConfig(list(names), proposer=ProposerConfig(**proposer)))


def problems_in(name, file, grader="math"):
    config = EvalConfig(data={name: str(file)}, grader=grader)
    return load_problems(name, BenchmarkSetup(config, "", SandboxConfig()))


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def azr(*arguments, **options):
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "azr", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def script(name, *arguments):
    """What one of the benchmarks prints."""
    command = [sys.executable, "-P", ROOT / f"scripts/bench/{name}.py", *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def sample(engine, requests):
    """Step an engine until it has answered them all."""
    engine.add(list(enumerate(requests)))
    finished = {}
    while engine.busy:
        finished.update(engine.step())
    return [finished[number] for number in range(len(requests))]


class Notes:
    """A `Progress` that keeps what it is told."""

    def __init__(self):
        self.said = []

    def phase(self, name):
        pass

    def count(self, what, done, total):
        pass

    def say(self, message):
        self.said.append(message)

    warn = say


def selfplay(config, prompts, verifier, progress=None):
    """The environment alone. It uses no tools."""
    return SelfPlay(Setup(config, prompts, Graders(verifier), None, progress or Notes()))


def play(environment, sampler, step, likelihoods_of=None):
    """A rollout that has been committed, as the trainer does once it has learned from it."""
    rollout = asyncio.run(environment.rollout(sampler, step))
    if rollout.sequel:
        rest = rollout.sequel(likelihoods_of(rollout.episodes))
        rollout = replace(rest, episodes=rollout.episodes + rest.episodes)
    rollout.metrics |= rollout.commit()
    return rollout


def stock(environment, kind, *tasks):
    """Put verified tasks in a buffer, without examining them."""
    buffer = environment.archive.buffers[kind]
    for task in tasks:
        buffer.add(Entry.of(buffer.kind, task, Profile(buffer.kind.shape_of(task))))


def takes_linear_time(read, reply_of):
    """Sixteen times the characters would take 256 times as long in quadratic time."""

    def seconds(reply):
        gc.disable()  # a collection takes as long as the other tests have made the heap
        try:
            began = time.thread_time()
            read(reply)
            return time.thread_time() - began
        finally:
            gc.enable()

    allowed = 64 * seconds(reply_of(1000)) + 0.05
    return any(seconds(reply_of(16_000)) < allowed for _ in range(3))  # a busy machine slows one
