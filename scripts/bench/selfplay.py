"""Real steps of the README's run: token rates, new tasks, memory, and the share of the limit.

The first step is left out of the rates, since it warms the caches up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT))

from azr.model.hardware import choose_device, choose_precision  # noqa: E402
from scripts.bench.speed.limit import learning_flops, rates  # noqa: E402

_POLL_SECONDS = 0.05


def train(checkout: Path, overrides: list[str]) -> tuple[list[dict[str, Any]], list[float]]:
    """Train with that checkout's code. Return each step's metrics, and its peak memory in GiB."""
    environment = os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'sandbox'}"}
    peaks: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "azr", "train", *overrides, f"run.dir={folder}"]
        run = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        while run.poll() is None:
            done = len(list(Path(folder).glob("samples/*.jsonl")))
            peaks[done] = max(peaks.get(done, 0), run.memory_info().rss / 2**30)
            time.sleep(_POLL_SECONDS)
        if run.returncode:
            sys.exit(f"the run in {checkout} failed")
        lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines[2:]], list(peaks.values())


def measure(checkout: Path, overrides: list[str], model: str, rate: float) -> dict[str, float]:
    steps, peaks = train(checkout, overrides)

    def total(key: str) -> float:
        return sum(step.get(key, 0) for step in steps)

    whole, learning = total("perf/step_seconds"), total("perf/learning_seconds")
    flops = learning_flops(model, total("learner/computed_tokens"), total("learner/trained_tokens"))
    new = sum(total(f"propose/{kind}/new") for kind in ("code_i", "code_o", "code_f"))
    return {
        "step_seconds": whole / len(steps),
        "sampled_tokens_per_second": total("sampler/generated_tokens") / (whole - learning),
        "learned_tokens_per_second": total("learner/computed_tokens") / learning,
        "new_tasks_per_minute": 60 * new / whole,
        "learner_flops_share": flops / learning / rate,
        "peak_gib": max(peaks),
        "first_quarter_gib": max(peaks[: 1 + len(steps) // 4]),
        "last_quarter_gib": max(peaks[-2 - len(steps) // 4 : -1]),  # the very last is the export
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="settings for this checkout's run")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16"))
    parser.add_argument("--steps", type=int, default=6, choices=range(2, 10_000), metavar="STEPS")
    parser.add_argument("--peer", type=Path, help="a checkout of another version, to compare with")
    options = parser.parse_args()
    dtype = choose_precision(options.precision, choose_device("auto"))
    precision = str(dtype).removeprefix("torch.")
    rate = rates(precision)["flops"]
    run = ["experiment=quick", f"model.path={options.model}", f"model.precision={precision}"]
    run += [f"run.steps={options.steps}", "eval.benchmarks=[]", "run.checkpoint_every=0"]

    sides = {"azr": measure(ROOT, [*run, *options.overrides], options.model, rate)}
    figures = sides["azr"] | {"product_gflops": rate / 1e9}
    if options.peer:
        peer = sides["peer"] = measure(options.peer.resolve(), run, options.model, rate)
        for ratio, key in (("sampling_ratio", "sampled"), ("ratio", "learned")):
            figures[ratio] = figures[f"{key}_tokens_per_second"] / peer[f"{key}_tokens_per_second"]
    print(f"{precision:28}", *(f"{side:>9}" for side in sides))
    for name in sides["azr"]:
        print(f"{name:28}", *(f"{side[name]:9.2f}" for side in sides.values()))
    print(json.dumps({"precision": precision} | {name: round(v, 3) for name, v in figures.items()}))


if __name__ == "__main__":
    main()
