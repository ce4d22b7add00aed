"""A long smoke run with full buffers: do memory, open files and step time stay flat?"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import psutil

sys.path.append(str(Path(__file__).resolve().parents[2]))

import azr
from azr.runs.folder import RunFolder
from scripts.bench.speed.ours import padded_buffers

RUN = [
    *("experiment=smoke", "eval.benchmarks=[]", "run.checkpoint_every=50", "learner.lr=1e-6"),
    *("selfplay.proposer.prompts=1", "selfplay.proposer.samples=2", "selfplay.solver.tasks=2"),
    *("selfplay.solver.samples=4", "selfplay.buffer.max_per_shape=null", "selfplay.patience=100"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    options, own, write, readings = (
        parser.parse_args(),
        psutil.Process(),
        RunFolder.write_metrics,
        [],
    )

    def write_and_measure(folder: RunFolder, *arguments: Any) -> None:
        write(folder, *arguments)
        readings.append(
            {
                "mib": own.memory_info().rss / 2**20,
                "open_files": own.num_fds(),
                "processes": len(own.children()),
                "clock": time.monotonic(),
                "cpu": time.process_time(),
            }
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        padded_buffers(16_384),
        patch.object(RunFolder, "write_metrics", write_and_measure),
    ):
        azr.train([*RUN, f"run.steps={options.steps}", f"run.dir={folder}"])
    size, figures = options.steps // 4, dict[str, list[float]]()
    for quarter in (readings[n * size : (n + 1) * size + 1] for n in range(4)):
        for name in ("mib", "open_files", "processes"):
            figures.setdefault(name, []).append(round(median(r[name] for r in quarter)))
        for name in ("clock", "cpu"):  # the mean, so that saves and the report count
            seconds = (quarter[-1][name] - quarter[0][name]) / size
            figures.setdefault(f"{name}_seconds_a_step", []).append(round(seconds, 3))
    print(f"{'by quarter':24}", *(f"{n:>8}" for n in range(1, 5)))
    for name, values in figures.items():
        print(f"{name:24}", *(f"{value:8}" for value in values))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
