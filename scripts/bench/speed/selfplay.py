"""Steps of azr's self-play loop, perhaps on buffers of any size."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import azr
from azr.selfplay.archive import Buffer, Entry
from azr.selfplay.environment import SelfPlay


def pad(buffer: Buffer, count: int) -> None:
    """Add copies of the buffer's tasks that differ in a comment, each with a profile of its own."""
    seeds = list(buffer.entries.values())
    for number in range(count):
        seed, mark = seeds[number % len(seeds)], f"{number:06d}"
        task = replace(seed.task, program=f"{seed.task.program}  # {mark}")
        buffer.add(Entry.of(buffer.kind, task, replace(seed.profile, shape=mark, behaviour=mark)))


def padded_buffers(padding: int) -> Any:
    """A context in which a run's buffers start with so many further tasks."""
    prepare = SelfPlay.prepare

    async def prepare_and_pad(environment: SelfPlay, sampler: Any) -> None:
        await prepare(environment, sampler)
        for buffer in environment.archive.buffers.values():
            pad(buffer, padding)

    return patch.object(SelfPlay, "prepare", prepare_and_pad)


def selfplay(overrides: list[str], padding: int) -> dict[str, float]:
    """Steps of a real run."""
    with tempfile.TemporaryDirectory() as folder, padded_buffers(padding):
        azr.train([*overrides, "eval.benchmarks=[]", "run.checkpoint_every=0", f"run.dir={folder}"])
        rows = list(map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines()))[2:]
        episodes = [
            len(file.read_text().splitlines()) for file in sorted(Path(folder).glob("samples/*"))
        ][1:]
    whole = sum(row["perf/step_seconds"] for row in rows)
    idle = sum(row["perf/sampler_idle_seconds"] - row["perf/learning_seconds"] for row in rows)
    per_episode = median(
        row["perf/step_seconds"] / n for row, n in zip(rows, episodes, strict=True)
    )
    return {"not_computing": idle / whole, "episode_seconds": per_episode}
