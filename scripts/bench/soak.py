"""A long smoke run with full buffers: do memory, open files and step time stay flat?"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median
from timeit import timeit
from unittest.mock import patch

import psutil

sys.path.append(str(Path(__file__).resolve().parents[2]))

import azr
from azr.runs.folder import RunFolder
from azr.types import Metrics
from scripts.bench.speed.selfplay import padded_buffers

RUN = [
    *("experiment=smoke", "eval.benchmarks=[]", "run.checkpoint_every=50", "learner.lr=1e-6"),
    *("selfplay.proposer.prompts=1", "selfplay.proposer.samples=2", "selfplay.solver.tasks=2"),
    *("selfplay.solver.samples=4", "selfplay.buffer.max_per_shape=null", "selfplay.patience=100"),
]


def _fixed_work() -> None:
    """Timed after each step, it tells a machine that slows down from a run that does."""
    sorted(str(number * number) for number in range(60_000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    options, own = parser.parse_args(), psutil.Process()
    write, readings = RunFolder.write_metrics, []

    def write_and_measure(folder: RunFolder, step: int, metrics: Metrics) -> None:
        write(folder, step, metrics)
        readings.append(
            {
                "mib": own.memory_info().rss / 2**20,
                "open_files": own.num_fds(),
                "processes": len(own.children()),
                "generated_tokens": metrics.get("sampler/generated_tokens", 0),
                "yardstick": timeit(_fixed_work, number=1),
                "clock": time.monotonic(),
            }
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        padded_buffers(16_384),
        patch.object(RunFolder, "write_metrics", write_and_measure),
    ):
        azr.train([*RUN, f"run.steps={options.steps}", f"run.dir={folder}"])
    size, figures = options.steps // 4, defaultdict[str, list[float]](list)
    for quarter in (readings[n * size : (n + 1) * size + 1] for n in range(4)):
        for name in ("mib", "open_files", "processes", "generated_tokens"):
            figures[name].append(round(median(r[name] for r in quarter)))
        yardstick = fmean(r["yardstick"] for r in quarter)
        # The mean, so that saves and the report count.
        seconds = (quarter[-1]["clock"] - quarter[0]["clock"]) / size - yardstick
        figures["seconds_a_step"].append(round(seconds, 3))
        figures["yardsticks_a_step"].append(round(seconds / yardstick, 1))
    print(f"{'by quarter':24}", *(f"{n:>8}" for n in range(1, 5)))
    for name, values in figures.items():
        print(f"{name:24}", *(f"{value:8}" for value in values))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
