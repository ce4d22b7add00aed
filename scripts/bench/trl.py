"""One GRPO step in azr and in TRL: the same model, prompts, token counts, precision and threads.

A process's last step is timed, by when its memory has settled. It takes 20 minutes on two cores.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

from scripts.bench.speed import apart
from scripts.bench.speed.limit import forward_flops, learning_flops
from scripts.bench.speed.workload import Workload

PARTS = ("step", "uneven", "selfplay", "scale")
NO_TORCH = "import sys, azr.cli\ntry: azr.cli.main()\nfinally: print('torch' in sys.modules)"


def seconds(figures: dict[str, float]) -> float:
    return figures["sampling"] + figures["learning"]


def best_trl_micro_batch(work: Workload) -> int:
    """Try each number of rows a pass on 16 replies, and return the one that learns fastest."""
    part = replace(work, prompts=16 // work.samples)
    times = {rows: apart("theirs", "step", part, rows, 2)["learning"] for rows in (2, 4, 8, 16)}
    print("TRL's learning by rows a pass:", *(f"{n}: {time:.1f}" for n, time in times.items()))
    return min(times, key=times.__getitem__)


def race(
    title: str, work: Workload, options: argparse.Namespace, steps: int
) -> list[dict[str, float]]:
    if options.trl_micro_batch is None:
        options.trl_micro_batch = best_trl_micro_batch(work)
    sides = {
        "azr": apart("ours", "step", work, options.micro_batch_tokens, steps),
        "TRL": apart("theirs", "step", work, options.trl_micro_batch, steps),
    }
    if sides["azr"]["tokens"] != sides["TRL"]["tokens"]:
        sys.exit(f"the two did not get the same tokens: {sides}")
    print(f"\n{title:28}{'sampling':>10}{'learning':>10}{'step':>8}{'GiB':>7}")
    for name, f in sides.items():
        print(
            f"  {name:26}{f['sampling']:10.1f}{f['learning']:10.1f}{seconds(f):8.1f}{f['gib']:7.1f}"
        )
    return list(sides.values())


def against_trl(work: Workload, options: argparse.Namespace) -> dict[str, float]:
    ours, theirs = race("8 prompts x 8, 127 + 32", work, options, options.steps)
    rate = apart("limit", "rates", work.precision)["flops"]
    tokens = (work.model, ours["computed_tokens"], ours["trained_tokens"])
    flops = learning_flops(*tokens)
    return {
        "ratio": seconds(theirs) / seconds(ours),
        "memory_share": ours["gib"] / theirs["gib"],
        "sampling_ratio": theirs["sampling"] / ours["sampling"],
        "product_gflops": rate / 1e9,
        "times_its_products": seconds(ours) * rate / (flops + forward_flops(*tokens)),
        "learner_flops_share": flops / ours["learning"] / rate,
    }


def at_scale(work: Workload, options: argparse.Namespace) -> dict[str, float]:
    short = replace(work, prompt_tokens=48, reply_tokens=12)
    one, ten = (
        apart("ours", "step", replace(short, prompts=prompts), options.micro_batch_tokens, steps)
        for prompts, steps in ((8, options.steps), (80, 2))
    )
    # On the tiny model, where a slow buffer has no long forward passes to hide behind.
    run = [
        "experiment=smoke",
        "run.steps=12",
        "selfplay.kinds=code_o",
        "selfplay.buffer.size=200000",
    ]
    run += ["selfplay.buffer.max_per_shape=null", "selfplay.solver.tasks=16"]
    few, many = (apart("selfplay", "selfplay", run, tasks) for tasks in (16_384, 163_840))
    return {
        "tenfold_batch_time_per_episode": seconds(ten) / 10 / seconds(one),
        "tenfold_batch_memory": ten["gib"] / one["gib"],
        "tenfold_buffer_time_per_episode": many["episode_seconds"] / few["episode_seconds"],
    }


def imports_torch(*arguments: str) -> bool:
    done = subprocess.run(
        [sys.executable, "-c", NO_TORCH, *arguments], capture_output=True, text=True
    )
    return done.stdout.split()[-1] != "False"


def main() -> None:
    from azr.model.hardware import choose_device, choose_precision

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16"))
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--micro-batch-tokens", type=int, default=512)
    parser.add_argument("--steps", type=int, default=3, help="of the main workload")
    parser.add_argument("--trl-micro-batch", type=int, help="rows a pass; by default, by trial")
    options = parser.parse_args()
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
    precision = str(choose_precision(options.precision, choose_device("auto"))).removeprefix(
        "torch."
    )
    work = Workload(options.model, precision, 8, 8, 127, 32)
    print(f"{options.model} in {precision}; times in seconds")

    figures: dict[str, float] = {}
    if "step" in options.parts:
        figures |= against_trl(work, options)
    if "uneven" in options.parts:
        uneven = replace(
            work, prompts=64, samples=1, prompt_tokens=64, reply_tokens=16, uneven=True
        )
        ours, theirs = race("64 x 1, about 64 + 16", uneven, options, 2)
        figures["uneven_ratio"] = seconds(theirs) / seconds(ours)
    if "selfplay" in options.parts:
        run = [
            "experiment=quick",
            f"model.path={options.model}",
            f"model.precision={precision}",
            "run.steps=4",
        ]
        figures["selfplay_not_computing"] = apart("selfplay", "selfplay", run, 0)["not_computing"]
    if "scale" in options.parts:
        figures |= at_scale(work, options)
    figures["torch_imports"] = imports_torch("--help") + imports_torch("train", "--dry-run")
    print("", *(f"{name:34}{value:8.3f}" for name, value in figures.items()), sep="\n")
    print(json.dumps({"precision": precision} | {name: round(v, 3) for name, v in figures.items()}))


if __name__ == "__main__":
    main()
