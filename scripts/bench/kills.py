"""Kill a run at random moments, start it again each time, and compare its end with an unbroken one.

Kills follow in turn the start, a finished save (so that there is something to resume) and a save
under way. It exits with status 1 if any bit differs.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import azr

# With a critic, an adaptive KL weight, hints and diversity counts, so that all state takes part.
RUN = [
    *("experiment=smoke", "eval.limit=2", "eval.every=5", "eval.best=heldout"),
    *("run.checkpoint_every=1", "selfplay.max_seeds=8", "selfplay.buffer.size=16"),
    *("selfplay.solver.tasks=4", "selfplay.solver.choice=half_new", "selfplay.patience=100"),
    *("selfplay.intrinsic.terms=diversity", "hints.schedule=adaback", "algorithm.estimator=gae"),
    *("algorithm.kl.reward_coef=0.05", "algorithm.kl.target=0.01", "learner.schedule.shape=cosine"),
]


def train(folder: Path, steps: int) -> None:
    with (folder.parent / "log").open("a") as log:
        os.dup2(log.fileno(), 2)
    azr.train([*RUN, f"run.steps={steps}", f"run.dir={folder}"])


def outcome(run: Path) -> dict[str, Any]:
    """All that a run's seed decides."""
    patterns = ("buffers/*", "samples/*", "tasks.jsonl", "eval/*/*", "model/*.safetensors")
    files = [f for p in (*patterns, "checkpoints/*/*.safetensors") for f in sorted(run.glob(p))]
    parts: dict[str, Any] = {
        str(file.relative_to(run)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files
    }
    for file in run.glob("checkpoints/*/state.json"):
        parts[str(file.relative_to(run))] = json.loads(file.read_text()) | {"run_id": None}
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    untimed = [{k: v for k, v in row.items() if not k.startswith("perf/")} for row in rows]
    return parts | {"metrics": untimed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, steps = Random(options.seed), options.kills + 1
    processes = multiprocessing.get_context("forkserver")  # which imports torch only once
    processes.set_forkserver_preload(
        ["azr.trainer.build", "azr.cluster.local", "transformers.models.llama.modeling_llama"]
    )

    def start(folder: Path) -> Any:
        process = processes.Process(target=train, args=(folder, steps))
        process.start()
        return process

    def wait_for(condition: Callable[[], object], process: Any) -> None:
        while process.is_alive() and not condition():
            time.sleep(0.001)

    with tempfile.TemporaryDirectory() as scratch:
        unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
        start(unbroken).join()
        rows = list(map(json.loads, (unbroken / "metrics.jsonl").read_text().splitlines()))
        a_step = sum(row["perf/step_seconds"] for row in rows[1:]) / steps
        kills = in_a_save = 0
        while kills < options.kills:
            began, process = time.time(), start(broken)
            if kills % 3 == 2:
                wait_for(partial(_written, broken, "checkpoints/.*.partial/*", began), process)
                time.sleep(random.uniform(0, 0.03))
            else:
                sign = "checkpoints/step-*" if kills % 3 else "run.json"
                wait_for(partial(_written, broken, sign, began), process)
                time.sleep(random.uniform(0, 1.6 * a_step))
            if not process.is_alive():
                break
            process.kill()
            process.join()
            kills += 1
            in_a_save += _written(broken, "checkpoints/.*.partial/*", began)
        (last := start(broken)).join()
        if last.exitcode:
            sys.exit(Path(scratch, "log").read_text()[-3000:])
        one, other = outcome(unbroken), outcome(broken)
        resumes = json.loads((broken / "run.json").read_text())["resumed_from"]
    differing = sorted(name for name in one | other if one.get(name) != other.get(name))
    figures = {"kills": kills, "in_a_save": in_a_save, "steps_resumed_from": len(set(resumes))}
    print(json.dumps(figures | {"compared": len(one), "differing": differing}))
    sys.exit(bool(differing))


def _written(folder: Path, pattern: str, since: float) -> bool:
    try:
        return any(file.stat().st_mtime > since for file in folder.glob(pattern))
    except OSError:  # it has just been renamed
        return False


if __name__ == "__main__":
    main()
