"""Do harm to real runs, and see that each recovers or says what happened, and leaves no process.

Everything runs on this machine's loopback. It exits with status 1 if a case ends otherwise.
"""

import argparse
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
STEPS = 5
RUN = [
    *("experiment=smoke", "eval.benchmarks=[]", f"run.steps={STEPS}", "run.checkpoint_every=1"),
    *("selfplay.kinds=[code_i,code_o]", "selfplay.max_seeds=8", "model.device=cpu"),
]
VLLM = [
    *("sampler=vllm", "sampler.vllm.enforce_eager=true", "sampler.vllm.block_size=32"),
    "sampler.vllm.worker_cls=tests.cluster.cpu_worker.Worker",
    "sampler.vllm.kv_cache_memory_bytes=67108864",
    "sampler.vllm.compilation_config={custom_ops: [none]}",
]
_PATIENCE = 900


class Run:
    """`azr train` in a process of its own, once it has saved a step. It notes all its helpers."""

    def __init__(self, folder: Path, *overrides: str) -> None:
        self.folder, self._helpers = folder, set[psutil.Process]()
        self._log = folder.with_suffix(".log")
        command = [sys.executable, "-m", "azr", "train", *RUN, *overrides, f"run.dir={folder}"]
        with self._log.open("w") as log:
            self.process = psutil.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self._wait(lambda: any(folder.glob("checkpoints/step-*")))

    def helpers(self, name: str) -> list[psutil.Process]:
        found = []
        for process in self.process.children(recursive=True):
            with suppress(psutil.Error):
                if name in " ".join(process.cmdline()):
                    found.append(process)
        assert found, f"no process is called {name}"
        return found

    def ends(self, status: int, *words: str) -> None:
        self._wait(lambda: False)
        said = self._log.read_text()
        assert self.process.wait() == status and "Traceback" not in said, said[-3000:]
        assert all(word in said for word in words), said[-3000:]
        _, left = psutil.wait_procs(list(self._helpers), 15)
        assert not [p for p in left if p.status() != psutil.STATUS_ZOMBIE], left
        if status == 0:
            rows = (self.folder / "metrics.jsonl").read_text().splitlines()
            assert [json.loads(row)["step"] for row in rows] == list(range(STEPS + 1))

    def _wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while self.process.poll() is None and not condition():
            if time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(f"it hangs: {self._log.read_text()[-3000:]}")
            with suppress(psutil.Error):
                self._helpers.update(self.process.children(recursive=True))
            time.sleep(0.05)


def sandbox_workers(folder: Path) -> None:
    run = Run(folder)
    for worker in run.helpers("azr_sandbox"):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    run.ends(0)


def sandbox_service(folder: Path) -> None:
    command = [sys.executable, "-m", "azr_sandbox", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        url = next(m[0] for line in service.stderr or () if (m := re.search(r"http://\S+", line)))
        run = Run(folder, f"sandbox.urls={url}", "sandbox.outage_seconds=2")
        service.kill()
    run.ends(1, "The sandbox failed")
    Run(folder).ends(0, "Resuming")


def full_disk(folder: Path) -> None:
    """A real one where a small file system may be mounted, else a limit on the size of files."""
    with _small_disk(folder) as mounted:
        run = Run(folder / "run")
        if mounted:
            with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as ballast:
                while ballast.write(bytes(1 << 20)):
                    pass
        else:
            run.process.rlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        run.ends(1, "run.keep_checkpoints")
        (folder / "ballast").unlink(missing_ok=True)
        Run(folder / "run").ends(0, "Resuming")


def cut_checkpoint(folder: Path) -> None:
    Run(folder).ends(0)
    os.truncate(next(folder.glob(f"checkpoints/*{STEPS}/policy-*")), 100_000)
    Run(folder).ends(0, "is damaged", f"from step {STEPS - 1}")


def ctrl_c(folder: Path) -> None:
    run = Run(folder, "run.steps=1000")
    os.killpg(run.process.pid, signal.SIGINT)  # as a terminal sends it
    run.ends(1, "is saved")


def learner_rank(folder: Path) -> None:
    run = Run(folder, "cluster.devices_per_node=2")
    run.helpers("ray::LearnerActor")[-1].kill()
    run.ends(0, "A learner rank was lost", "Restarting, 1 of 3")


def too_many_losses(folder: Path) -> None:
    run = Run(folder, "cluster.devices_per_node=2", "cluster.sampler_devices=1", "run.restarts=0")
    run.helpers("ray::EngineActor")[0].kill()
    run.ends(1, "A sampling engine was lost", "run.restarts=0")


def frozen_engine(folder: Path) -> None:
    layout = ["cluster.devices_per_node=2", "cluster.sampler_devices=1"]
    run = Run(folder, *layout, "cluster.timeout_seconds=20")
    run.helpers("ray::EngineActor")[0].suspend()
    run.ends(0, "silent for cluster.timeout_seconds", "Restarting")


def vllm_engine(folder: Path) -> None:
    run = Run(folder, *VLLM, "cluster.devices_per_node=2", "cluster.sampler_devices=1")
    run.helpers("ray::EngineActor")[0].kill()
    run.ends(0, "A sampling engine was lost", "Restarting")


def ray_node(folder: Path) -> None:
    from azr.cluster.ray_session import import_ray, without_dashboard

    import_ray(loopback=True)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    with without_dashboard():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        second = cluster.add_node(**node)
        run = Run(folder, f"cluster.address={cluster.address}", "cluster.nodes=2")
        cluster.remove_node(second, allow_graceful=False)
        cluster.add_node(**node)
        run.ends(0, "was lost", "Restarting")
    finally:
        cluster.shutdown()


@contextmanager
def _small_disk(folder: Path) -> Iterator[bool]:
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", str(folder)]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    if mounted:  # the log must not be on it
        (folder / "run.log").symlink_to(folder.with_suffix(".log"))
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "-l", str(folder)], check=True)


CASES = {
    case.__name__: case
    for case in (
        *(sandbox_workers, sandbox_service, full_disk, cut_checkpoint, ctrl_c),
        *(learner_rank, too_many_losses, frozen_engine, vllm_engine, ray_node),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    paths = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    os.environ.update(OMP_NUM_THREADS="1", VLLM_TARGET_DEVICE="cpu", PYTHONPATH=paths)
    results = {}
    for name in parser.parse_args().cases:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                CASES[name](Path(scratch, "run"))
            except AssertionError as failure:
                print(failure, file=sys.stderr)
                results[name] = "failed"
        verdict = results.setdefault(name, "passed")
        print(f"{name:20}{verdict:8}{time.monotonic() - began:5.0f} s", flush=True)
    print(json.dumps(results))
    sys.exit("failed" in results.values())


if __name__ == "__main__":
    main()
