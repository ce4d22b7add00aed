"""The GPU tests, and then a step on random weights of 135M and 1.5B, beside azr's peers.

It needs only torch and transformers, downloads nothing, and ends within 8 minutes. Without a GPU,
it rehearses on the reference kernels with small models, and its figures say nothing about a GPU.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

BEGAN = time.monotonic()
ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT))
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

from scripts.bench.speed import PartError, apart  # noqa: E402
from scripts.bench.speed.workload import Workload  # noqa: E402

SECONDS, TEST_SECONDS, PART_SECONDS = 465, 170, 110
PHASES = ("sampling", "learning")
# Prompts, samples of each, and the tokens of a prompt and of a reply.
WORK = {"135M": (256, 8, 160, 96), "1.5B": (16, 8, 256, 256)}
PASS_TOKENS = {"135M": 16_384, "1.5B": 8192}  # on a card of 80 GB, and half as many on a smaller
SMALL_WORK, SMALL_MODEL = (2, 4, 48, 16), {"num_hidden_layers": 1, "vocab_size": 8192}
STEPS = 2  # the last is timed

Figures = dict[str, Any]


def run_tests() -> str:
    if missing := [name for name in ("pytest", "xdist", "hypothesis") if not find_spec(name)]:
        return f"skipped: {missing[0]} is not installed"
    files = ["tests/test_fast_path.py", "tests/sampler/test_torch_sampler.py", "tests/learner"]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--dist", "load", *files]
    with subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr, start_new_session=True) as tests:
        try:
            return "failed" if tests.wait(TEST_SECONDS) else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(tests.pid, signal.SIGKILL)
            return f"stopped after {TEST_SECONDS} s"


def in_time(*call: Any) -> Figures:
    """Run a part, unless it fails or the time is up. Then say so under `not_run`."""
    seconds = min(PART_SECONDS, BEGAN + SECONDS - time.monotonic())
    try:
        return apart(*call, seconds=seconds) if seconds > 5 else {"not_run": "out of time"}
    except PartError as error:
        return {"not_run": str(error)}


def sides(on_gpu: bool) -> dict[str, Callable[[Workload, int], Figures]]:
    """Return each contender that is installed. It takes the workload and the tokens of a pass."""

    def rows(work: Workload, tokens: int) -> int:
        return min(work.prompts * work.samples, tokens // (work.prompt_tokens + work.reply_tokens))

    kernels = "auto" if on_gpu else "reference"
    found: dict[str, Callable[[Workload, int], Figures]] = {
        "azr": lambda w, n: in_time("ours", "step", w, n, STEPS, w.prompts * w.samples, kernels),
        "transformers": lambda w, n: in_time("plain", "transformers_step", w, rows(w, n), STEPS),
    }
    if find_spec("trl"):
        found["TRL"] = lambda w, n: in_time("theirs", "step", w, rows(w, n), STEPS)
    if find_spec("vllm") and on_gpu:
        found["vLLM"] = lambda w, _: in_time("plain", "vllm_sampling", w, STEPS)
    return found


def as_rates(figures: Figures, work: Workload, least: dict[str, float]) -> Figures:
    """Turn a side's seconds into reply tokens a second, and into shares of the device's limit."""
    if "not_run" in figures:
        return figures
    rows = work.prompts * work.samples
    if figures["tokens"] != rows * (work.prompt_tokens + work.reply_tokens):
        return {"not_run": f"it made {figures['tokens']} tokens, which is another workload"}
    result: Figures = {key: figures[key] for key in ("logprob_gap", "fast_parts") if key in figures}
    for phase in filter(figures.__contains__, PHASES):
        result[phase] = round(rows * work.reply_tokens / figures[phase], 1)
        result[f"{phase}_share"] = round(least[phase] / figures[phase], 3)
    return result


def step_ratio(ours: Figures, theirs: Figures) -> float | None:
    if "learning" not in ours or "learning" not in theirs:
        return None
    return round(sum(1 / theirs[p] for p in PHASES) / sum(1 / ours[p] for p in PHASES), 2)


def show(name: str, work: Workload, results: dict[str, Figures]) -> None:
    title = f"{name}, {work.prompts} x {work.samples}, {work.prompt_tokens} + {work.reply_tokens}"
    print(f"\n{title:26}" + "".join(f"{phase:>11}{'of limit':>10}" for phase in PHASES))
    for side, its in results.items():
        cells = (f"{its[p]:11,.0f}{its[f'{p}_share']:10.1%}" for p in PHASES if p in its)
        print(f"  {side:24}{''.join(cells) or 'not run: ' + its['not_run']}")
    for job, status in results["azr"].get("fast_parts", {}).items():
        print(f"  azr's {job}: {status}")


def measure(folder: str) -> Figures:
    import torch

    from azr.model.hardware import choose_precision
    from scripts.bench.speed import limit, random_model

    on_gpu = torch.cuda.is_available()
    precision = "float32"
    if on_gpu:
        precision = str(choose_precision("auto", torch.device("cuda"))).removeprefix("torch.")
    is_large = on_gpu and torch.cuda.get_device_properties(0).total_memory > 70 * 2**30
    tokens = {name: most if is_large else most // 2 for name, most in PASS_TOKENS.items()}
    contenders = sides(on_gpu)

    def workload(name: str, changes: dict[str, int], sizes: tuple[int, int, int, int]) -> Workload:
        model = random_model.write(tempfile.mkdtemp(dir=folder), name, changes)
        return Workload(model, precision, *sizes)

    if on_gpu:
        with ThreadPoolExecutor() as threads:
            outcome = threads.submit(run_tests)
            works = {name: workload(name, {}, sizes) for name, sizes in WORK.items()}
            for name in WORK:  # one layer has all the kernels, which torch then keeps on disk
                one_layer = workload(name, {"num_hidden_layers": 1}, SMALL_WORK)
                threads.submit(contenders["azr"], one_layer, tokens[name])
        torch.cuda.empty_cache()
        device, tests = torch.cuda.get_device_name(), outcome.result()
    else:
        works = {name: workload(name, SMALL_MODEL, SMALL_WORK) for name in WORK}
        tokens = dict.fromkeys(WORK, 256)
        device, tests = "cpu, as a rehearsal with one small layer", "skipped: there is no GPU"

    limits = limit.rates(precision)
    if on_gpu:
        torch.cuda.empty_cache()
    models: dict[str, dict[str, Figures]] = {name: {} for name in works}
    for side, run in contenders.items():  # so that the last peers are the ones to run out of time
        for name, work in works.items():
            least = limit.least_seconds_of(work, limits)
            models[name][side] = as_rates(run(work, tokens[name]), work, least)

    print(f"{device}, in {precision}. Tests {tests}.")
    print(f"Limits: {limits['flops'] / 1e12:.3g} TFLOP/s and {limits['bytes'] / 1e12:.3g} TB/s.")
    print("The figures are reply tokens a second.")
    for name, work in works.items():
        show(name, work, models[name])
    return {"device": device, "tests": tests, "limits": limits, "models": models}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report = measure(folder)
    models = report["models"].values()
    ratios = {
        peer: min(filter(None, its))
        for peer in ("transformers", "TRL")
        if all(its := [step_ratio(model["azr"], model.get(peer, {})) for model in models])
    }
    peer, small = next(reversed(ratios), None), report["models"]["135M"]
    headline = {phase: small["azr"].get(phase) for phase in PHASES}
    peers = {side: {p: its.get(p) for p in PHASES} for side, its in small.items() if side != "azr"}
    ratio = {"ratio": ratios.get(peer or ""), "ratio_to": peer}
    print(json.dumps(headline | {"peers": peers} | ratio | report))
    has_failed = any("not_run" in model["azr"] for model in models)
    sys.exit(has_failed or report["tests"].startswith(("failed", "stopped")))


if __name__ == "__main__":
    main()
