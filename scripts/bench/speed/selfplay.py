"""Steps of azr's self-play loop, perhaps on buffers of any size."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import azr
from azr.selfplay.environment import SelfPlay
from azr.tasks.task import Task


def padded_buffers(padding: int) -> Any:
    """A context in which a run's buffers start with so many further tasks."""
    prepare = SelfPlay.prepare

    async def prepare_and_pad(environment: SelfPlay, sampler: Any) -> None:
        await prepare(environment, sampler)
        for buffer in environment.buffers:
            seeds: list[Task] = list(buffer)
            for number in range(padding):  # copies that differ in a comment
                seed = seeds[number % len(seeds)]
                buffer.add(replace(seed, program=f"{seed.program}  # {number:06d}"))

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
