"""Self-play on real vLLM, FSDP2 and Ray."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from azr import UserError, train
from azr.config.schema import RunConfig
from azr.errors import LostWorkerError
from tests.cluster.settings import VLLM_ON_CPU
from tests.helpers import SMOKE_MODEL, azr, read_rows, script

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("hydra"), reason="Hydra is not installed"),
]
needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")

SMALL = [
    *("experiment=smoke", "eval.limit=2", "run.steps=4", "learner.lr=2e-4"),
    *("selfplay.kinds=[code_i,code_o]", "selfplay.solver.tasks=3", "selfplay.max_seeds=8"),
    *("selfplay.proposer.prompts=1", "selfplay.proposer.samples=4", "selfplay.labels.variants=1"),
]
WITH_TOOLS = [
    *("mix.environments=[selfplay,dataset]", "dataset.path=facts", "dataset.limit=8"),
    *("dataset.prompts=1", "dataset.samples=2", "dataset.max_tokens=6", "tools.use=python"),
    *("hints.schedule=uniform", "algorithm.entropy_bonus=0.001"),  # which gives them a gradient
]
THINKING = [
    *("prompt.style=think", "prompt.max_tokens=1000", "algorithm.entropy_bonus=0.001"),
    *("selfplay.proposer.max_tokens=60", "selfplay.cold_start.proposer_budget=4"),
    *("selfplay.solver.max_tokens=48", "selfplay.cold_start.solver_budget=4", "eval.max_tokens=4"),
]


def checked_run(folder, *overrides, tolerance=1e-3):
    """After each update, the sampler's log-probs are the new weights' and not the old ones'."""
    command = [
        sys.executable,
        "-m",
        "tests.cluster.checked_run",
        *SMALL,
        *overrides,
        f"run.dir={folder}",
    ]
    on_cpu = {"VLLM_TARGET_DEVICE": "cpu"} if "model.device=cpu" in overrides else {}
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | on_cpu, timeout=900
    )
    assert done.returncode == 0, done.stderr[-6000:]
    gaps = json.loads(done.stdout)
    assert gaps and all(new < tolerance and old > 3 * new + 0.01 for new, old in gaps), gaps
    AutoModelForCausalLM.from_pretrained(folder / "model")
    assert not (folder / ".weights").exists()
    return read_rows(folder / "metrics.jsonl")[1:]


@needs_vllm
@pytest.mark.nightly
def test_a_frozen_proposer_under_ray_has_its_weights_after_each_sleep(tmp_path):
    steps = checked_run(tmp_path, *VLLM_ON_CPU, "recipe=imitation", "cluster.devices_per_node=2")
    assert steps[-1]["propose/code_o/valid"] > 0  # without them, it would write nonsense


@needs_vllm
@pytest.mark.nightly
def test_two_nodes_take_turns(two_nodes, tmp_path):
    cluster = [f"cluster.address={two_nodes}", "cluster.nodes=2", "learner.sequence_parallel=2"]
    steps = checked_run(tmp_path, *VLLM_ON_CPU, *cluster)
    assert all(row["sampler/max_lag"] == 0 and row["learner/logprob_gap"] < 1e-4 for row in steps)
    assert len(list(tmp_path.glob("checkpoints/step-000004/policy-*"))) == 2
    checked_run(tmp_path, "run.steps=5")  # it goes on in one process


@needs_vllm
def test_two_nodes_with_staleness(two_nodes, tmp_path):
    cluster = [f"cluster.address={two_nodes}", "cluster.nodes=2", "algorithm.staleness=2"]
    steps = checked_run(tmp_path, *VLLM_ON_CPU, *cluster, *WITH_TOOLS)
    assert max(row["sampler/max_lag"] for row in steps) in (1, 2)
    assert all(row["tools/invalid_turns"] > 1 for row in steps)  # the tiny model needs reminding


@needs_vllm
@pytest.mark.parametrize(
    "more",
    [WITH_TOOLS, [*THINKING, "learner.lora.rank=4", "learner.lr=2e-3"]],
    ids=["full", "lora"],
)
def test_one_device_needs_no_ray(tmp_path, more):
    steps = checked_run(tmp_path, *VLLM_ON_CPU, "run.steps=2", *more)
    assert all(row["learner/logprob_gap"] < 1e-4 for row in steps)
    if "prompt.style=think" in more:  # the gap would show a token of ours that was taken as sampled
        assert all(
            reply["written_for_it"] for reply in read_rows(tmp_path / "samples/step-000001.jsonl")
        )


@pytest.mark.parametrize(
    "placement",
    [
        pytest.param(VLLM_ON_CPU, id="vllm", marks=needs_vllm),
        pytest.param(
            ["cluster.devices_per_node=2", "cluster.sampler_devices=1"],
            id="ray",
            marks=pytest.mark.nightly,
        ),
    ],
)
def test_each_of_two_trained_models_samples_with_its_own_weights(tmp_path, placement):
    other = shutil.copytree(SMOKE_MODEL, tmp_path / "other")
    settings = [*SMALL, *placement, "model.device=cpu", "recipe=r_zero", "run.steps=2"]
    settings += [f"selfplay.proposer.model={other}", "algorithm.entropy_bonus=0.001"]
    command = [sys.executable, "-m", "azr", "train", *settings, f"run.dir={tmp_path / 'run'}"]
    on_cpu = os.environ | {"VLLM_TARGET_DEVICE": "cpu"}
    done = subprocess.run(command, capture_output=True, text=True, env=on_cpu, timeout=900)
    assert done.returncode == 0, done.stderr[-6000:]
    for row in read_rows(tmp_path / "run/metrics.jsonl")[1:]:
        for learner in ("learner", "proposer/learner"):
            assert row[f"{learner}/grad_norm"] > 0 and row[f"{learner}/logprob_gap"] < 1e-4


def test_a_ray_of_our_own_with_separate_devices_a_critic_and_lora(tmp_path):
    pytest.importorskip("ray")
    cluster = ["cluster.devices_per_node=3", "cluster.sampler_devices=1", "model.device=cpu"]
    ppo = ["algorithm.estimator=gae", "algorithm.kl.loss_coef=0.01", "learner.lora.rank=4"]
    steps = checked_run(
        tmp_path, *cluster, *ppo, "learner.lr=2e-3", "run.steps=2", "algorithm.staleness=1"
    )
    assert (
        steps[0]["learner/kl"] < 1e-8 < steps[1]["learner/kl"] and steps[1]["critic/grad_norm"] > 0
    )


@pytest.mark.parametrize("more", ["algorithm.staleness=2", "learner.cpu_offload=true"])
def test_one_process_with_an_engine_of_its_own(tmp_path, more):
    checked_run(tmp_path, more, "run.steps=3")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["cluster.nodes=3"], "needs 3 node(s), but Ray has 2"),
        (["model.device=cuda"], "with 1 GPU(s) each"),
        (["cluster.address=127.0.0.1:1"], "no Ray cluster answers"),
    ],
)
def test_what_cannot_be_placed_fails_at_once(two_nodes, tmp_path, overrides, message):
    done = azr(
        "train", *SMALL, f"cluster.address={two_nodes}", *overrides, cwd=tmp_path, timeout=120
    )
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_run_folder_that_a_node_cannot_see_fails_at_once(two_nodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(RunConfig, "path", Path("/proc/self/cwd/run"))  # each process has its own
    with pytest.raises(UserError, match=r"cannot see run\.dir"):
        train([*SMALL, f"cluster.address={two_nodes}", "cluster.nodes=2", "run.dir=run"])


def test_a_bug_in_a_worker_shows_its_traceback_and_is_no_lost_worker(two_nodes):
    import ray

    from azr.cluster.ray_actors import plain_errors

    def fail(error):
        raise error

    with ray.init(two_nodes):
        with pytest.raises(KeyError, match="in fail"), plain_errors("A learner rank"):
            ray.get(ray.remote(fail).remote(KeyError("name")))
        with pytest.raises(LostWorkerError), plain_errors("A learner rank"):
            ray.get(ray.remote(fail).remote(RuntimeError("Connection closed by peer")))


def test_a_run_recovers_from_the_death_of_a_rank():
    pytest.importorskip("ray")
    assert "passed" in script("faults", "--cases", "learner_rank")


@needs_vllm
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("gpus", "more"),
    [
        pytest.param(1, [], id="memory and sleep"),
        pytest.param(1, ["learner.lora.rank=8"], id="adapter"),
        pytest.param(1, ["learner.lora.rank=8", "model.precision=float32"], id="merged"),
        pytest.param(1, ["recipe=imitation"], id="two engines"),
        pytest.param(2, ["recipe=imitation"], id="a frozen engine's sleep"),
        pytest.param(2, ["learner.sequence_parallel=2"], id="ipc"),
        pytest.param(2, ["cluster.sampler_devices=1", "algorithm.staleness=1"], id="nccl"),
    ],
)
def test_on_gpus(tmp_path, gpus, more):
    if torch.cuda.device_count() < gpus:
        pytest.skip(f"fewer than {gpus} CUDA devices")
    vllm = ["sampler=vllm", "model.precision=bfloat16"]
    sizes = [
        f"cluster.devices_per_node={gpus}",
        "run.steps=2",
        "learner.lr=3e-3",
        "sampler.max_logprob_gap=null",
    ]
    checked_run(tmp_path, *vllm, *sizes, *more, tolerance=0.5)
