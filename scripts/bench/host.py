"""The CPU time that self-play spends on each new program, against release 0.2.0.

Both play `experiment=quick` on the same recorded replies, so no model runs. `main_ms` is the time
in the trainer's process, and `total_ms` adds its workers and the sandbox. The first step warms up,
and each figure is the median of the rounds. The replies are recorded once, by a run of the release.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "7993542"
RECORDED_STEPS = 4


def run_in(tree: Path, *arguments: object) -> str:
    environment = os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{tree / 'sandbox'}"}
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True)


def replay(tree: Path, replies: Path, archive: int) -> dict[str, float]:
    printed = run_in(tree, Path(__file__).parent / "speed/replay.py", replies, archive)
    return json.loads(printed.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replies", type=Path, default=ROOT / "runs/recorded", help="a run")
    parser.add_argument("--archive", type=int, default=200_000, help="programs in the large one")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        release, replies = Path(folder), options.replies.resolve()
        packed = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        with tarfile.open(fileobj=BytesIO(packed)) as files:
            files.extractall(release, filter="data")
        if not replies.exists():
            sizes = ("experiment=quick", "eval.benchmarks=[]", f"run.steps={RECORDED_STEPS}")
            run_in(release, "-m", "azr", "train", *sizes, f"run.dir={replies}")
        sides = {"release": (release, 0), "azr": (ROOT, 0), "large": (ROOT, options.archive)}
        rounds = [
            {name: replay(tree, replies, archive) for name, (tree, archive) in sides.items()}
            for _ in range(options.rounds)
        ]

    report = {
        name: {key: round(median(each[name][key] for each in rounds), 2) for key in rounds[0][name]}
        for name in sides
    }
    for name in ("azr", "large"):
        for part in ("main", "total"):
            times = report["release"][f"{part}_ms"] / report[name][f"{part}_ms"]
            report[name][f"{part}_ratio"] = round(times, 2)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
