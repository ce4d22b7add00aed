"""Machines that this one is not: stand-ins for the driver, the installer, the disk and the GPU."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import psutil
import pytest
import torch

from azr.cli import extras, main
from azr.cluster import toolchain
from azr.config.compose import compose
from azr.config.gpus import local_gpus, torch_build
from azr.config.schema import Config
from azr.errors import UserError
from azr.model.hardware import GpuPeak
from azr.trainer.launch import resolve
from azr.trainer.preflight import check_gpus, check_model, describe_disk
from tests.cluster.settings import architecture
from tests.helpers import ROOT, SMOKE_MODEL

ON_A_GPU = ["experiment=gpu24", f"model.path={SMOKE_MODEL}"]


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Gives the machine one GPU on this driver, or none."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "AZR_TORCH"):
        monkeypatch.delenv(name, raising=False)

    def install(version, capability=8.0, memory=24564):
        answers = {"driver_version": version, "compute_cap": capability, "memory": memory}
        cases = "".join(f"*{field}*) echo '{value}';; " for field, value in answers.items())
        body = f'case "$1" in {cases} *) echo Stand-in;; esac' if version else "exit 9"
        program(tmp_path / "bin/nvidia-smi", body)

    install(None)
    return install


@pytest.mark.parametrize(
    ("version", "capability", "build"),
    [
        (None, 0, "cpu"),
        ("580.65.06", 9.0, "cu130"),
        ("575.57", 9.0, "cu126"),
        ("580.65.06", 7.0, "cu126"),
        ("535.104.05", "[N/A]", "cu126"),
        ("470.82", 7.0, None),
        ("570.86", 12.0, "cu129"),
        ("575.57", 10.0, "cu129"),
        ("580.95", 12.1, "cu130"),
        ("580.95", "7.0\n10.0", None),
    ],
)
def test_the_build_of_torch_follows_the_driver(driver, version, capability, build):
    driver(version, capability)
    assert torch_build() == build


@pytest.fixture
def set_up(tmp_path, driver):
    """Runs a copy of setup.sh with a pip and a uv that only note their arguments."""
    root, log = tmp_path / "a checkout", tmp_path / "calls"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    (root / "azr/config").mkdir(parents=True)
    for name in ("azr/config/gpus.py", "requirements.lock", "pyproject.toml"):
        shutil.copy(ROOT / name, root / name)
    for tool in ("python", "uv"):
        program(root / ".venv/bin" / tool, f'echo "{tool} $*" >>"{log}"')
    program(tmp_path / "bin/uname", "echo Linux")

    def run(free_gib=99, **variables):
        log.write_text("")
        program(tmp_path / "bin/df", f"echo title; echo disk 0 0 {free_gib << 20}")
        variables |= os.environ | {"PYTHON": sys.executable}
        command = ["bash", root / "scripts/setup.sh"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        left_out = root / ".venv/left-out.txt"
        done.calls, done.left_out = log.read_text(), left_out.exists() and left_out.read_text()
        return done

    return run


def test_a_gpu_node_replaces_the_login_nodes_torch_and_the_login_node_then_keeps_it(set_up, driver):
    assert "+cpu" in set_up().calls
    driver("580.65.06")
    on_gpu = set_up()
    assert "uninstall" in on_gpu.calls.partition("--editable")[0] and "+cpu" not in on_gpu.calls
    assert "--editable" in on_gpu.calls and on_gpu.left_out == ""
    driver(None)
    assert set_up().calls == ""
    assert "+cpu" not in set_up(EXTRAS="wandb").calls


@pytest.mark.parametrize(("capability", "build"), [(9.0, "cu126"), (12.0, "cu129")])
def test_an_older_driver_gets_cuda_12_and_no_vllm(set_up, driver, capability, build):
    driver("570.86", capability)
    done = set_up(EXTRAS="vllm")
    assert f"--torch-backend {build}" in done.calls and done.left_out.split() == ["torch", "vllm"]


def test_the_first_stage_installs_no_torch(set_up, driver):
    driver("580.65.06")
    done = set_up(WITHOUT_TORCH="1")
    assert "torch" in done.left_out and "torch==" not in done.calls


@pytest.mark.parametrize(
    ("version", "settings", "message"),
    [
        ("470.82", {}, "driver 525 or newer"),
        ("580.65", {"free_gib": 5}, "need about 12 GiB"),
        ("580.65", {"AZR_TORCH": "cuda"}, "not one of cpu, cu126, cu129, cu130"),
    ],
)
def test_set_up_refuses_before_it_downloads(set_up, driver, version, settings, message):
    driver(version)
    done = set_up(**settings)
    assert (done.returncode, done.calls) == (2, "") and message in done.stderr


@pytest.mark.parametrize(
    ("version", "compiler", "model", "message"),
    [
        ("535.104.05", "bash", SMOKE_MODEL, "driver 580 or newer"),
        ("580.65.06", "no-such-cc", SMOKE_MODEL, "needs a C compiler"),
        ("580.65.06", "bash", "/nowhere", "no such folder"),
    ],
)
def test_the_script_refuses_a_run_before_torch_is_installed(
    driver, monkeypatch, tmp_path, capsys, version, compiler, model, message
):
    driver(version)
    monkeypatch.setenv("CC", compiler)
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(toolchain, "sysconfig", SimpleNamespace(get_path=lambda _: tmp_path))
    arguments = ["experiment=gpu24", f"model.path={model}"]
    assert extras.main(arguments) == 2 and message in capsys.readouterr().err
    assert extras.main([*arguments, "--dry-run"]) == 0 and capsys.readouterr().out == "vllm\n"


def test_missing_python_headers_are_named(driver, monkeypatch, tmp_path):
    driver("580.65.06")
    monkeypatch.setenv("CC", "bash")
    monkeypatch.setattr(toolchain, "sysconfig", SimpleNamespace(get_path=lambda _: tmp_path))
    with pytest.raises(UserError, match=r"Python\.h.*python3-dev"):
        toolchain.check_compiler(compose(Config, ON_A_GPU))


@pytest.mark.parametrize(
    ("installed", "version", "message"),
    [
        ("2.13.0+cpu", "580.65.06", "torch is the CPU build"),
        ("2.13.0", "535.104.05", "this machine has driver 535.104.05"),
    ],
)
def test_the_doctor_names_a_torch_that_cannot_use_the_gpu(
    driver, monkeypatch, capsys, installed, version, message
):
    driver(version)
    monkeypatch.setattr(toolchain, "version", lambda _: installed)
    assert main(["doctor", *ON_A_GPU]) == 2
    findings, report = capsys.readouterr().out.split("Paste this into a bug report")
    assert message in findings and "--torch-backend" in findings
    assert f"Stand-in (24 GiB), on driver {version}" in report


@pytest.mark.parametrize(
    ("installed", "version", "capability", "message"),
    [
        ("2.13.0+cu126", "570.86", 12.0, "capability 5.0 to 9.0.*--torch-backend cu129"),
        ("2.13.0+cu126", "580.95", 10.0, "capability 5.0 to 9.0.*--torch-backend cu130"),
        ("2.13.0+cu129", "570.86", 7.0, "capability 7.5 to 12.1.*--torch-backend cu126"),
        ("2.13.0+cu132", "570.86", 12.0, "driver 580 or newer.*--torch-backend cu129"),
        ("2.13.0", "580.95", "7.0\n10.0", "No build of torch .* 7.0 and 10.0"),
        ("2.11.0+cu128", "570.86", 12.0, None),
        ("2.13.0+cu126", "580.95", 9.0, None),
    ],
)
def test_the_installed_torch_must_have_kernels_for_the_gpu(
    driver, monkeypatch, installed, version, capability, message
):
    driver(version, capability)
    monkeypatch.setattr(toolchain, "version", lambda _: installed)
    with pytest.raises(UserError, match=message) if message else nullcontext():
        assert toolchain.check_torch(compose(Config, ON_A_GPU)) is None


def test_vllm_is_refused_with_either_build_for_cuda_12(driver):
    for capability in (9.0, 12.0):
        driver("570.86", capability)
        with pytest.raises(UserError, match="Add sampler=torch"):
            toolchain.check_driver_for_vllm(compose(Config, ON_A_GPU))


@pytest.fixture
def on_3b(tmp_path):
    """Composes a config whose model has the sizes of Qwen2.5-Coder-3B."""
    (tmp_path / "config.json").write_text(json.dumps(architecture("3B")))
    return lambda *overrides: compose(Config, [*overrides, f"model.path={tmp_path}"])


def test_a_gpu_without_bfloat16_is_estimated_in_float32(driver, on_3b):
    driver("580.95", 8.6)
    assert check_model(on_3b("experiment=gpu24")).startswith("Estimated")
    for capability, precision in ((7.5, "auto"), (8.6, "float32")):
        driver("580.95", capability)
        with pytest.raises(UserError, match=r"vLLM needs 15 GiB.*float32"):
            check_model(on_3b("experiment=gpu24", f"model.precision={precision}"))


def test_a_gpu_with_no_memory_of_its_own_has_the_machines(driver, monkeypatch, on_3b):
    driver("580.95", 12.1, memory="[N/A]")
    assert local_gpus() == [pytest.approx(psutil.virtual_memory().total / 2**30)]
    pages = {"SC_PHYS_PAGES": 100 << 18, "SC_PAGE_SIZE": 4096}
    monkeypatch.setattr("azr.config.gpus.os", SimpleNamespace(environ={}, sysconf=pages.get))
    assert resolve([])[0].experiment == "scale"
    assert check_model(on_3b("experiment=gpu80", "recipe=default")).startswith(
        "Estimated GiB on each GPU, of 100:"
    )
    with pytest.raises(UserError, match="does not fit"):  # offloading frees nothing there
        check_model(on_3b("experiment=gpu80", "recipe=r_zero"))


def test_a_gpu_whose_memory_is_secret_still_counts(driver, on_3b):
    driver("580.95", 9.0, memory="[Insufficient Permissions]")
    config = on_3b("experiment=gpu24")
    assert check_gpus(config) is None
    assert check_model(config).startswith("Estimated GiB on each GPU, of 22:")


@pytest.mark.parametrize(
    ("mib", "overrides", "preset"),
    [
        (24576, [], "scale"),
        (81920, [], "scale"),
        (6144, [], "quick"),
        (24576, ["model.precision=float32"], "quick"),
        (24576, ["model.device=cpu"], "quick"),
    ],
)
def test_a_gpu_gets_the_preset_that_ends_in_minutes(driver, mib, overrides, preset):
    driver("580.95", 8.6, mib)
    assert resolve(overrides)[0].experiment == preset


def test_scale_sizes_itself_for_the_device(driver):
    driver("570.86", 9.0)
    gpu, cpu = (resolve(["experiment=scale", f"model.device={d}"])[0] for d in ("auto", "cpu"))
    assert gpu.selfplay.solver.tasks > 10 * cpu.selfplay.solver.tasks
    assert gpu.sampler.name == "torch"  # which needs no particular driver


def test_training_refuses_a_disk_that_cannot_hold_its_checkpoints(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 << 20))
    run = ["experiment=smoke", f"run.dir={tmp_path / 'run'}"]
    assert main(["train", *run]) == 2 and "GiB of disk are needed" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
    for remedy in ("run.check_disk=false", "learner.lora.rank=1"):
        assert describe_disk(compose(Config, [*run, remedy]))
    # What a run has already written is not needed again.
    (tmp_path / "run/checkpoints/step-000002").mkdir(parents=True)
    (tmp_path / "run/checkpoints/step-000002/policy.safetensors").write_bytes(bytes(16 << 20))
    assert describe_disk(compose(Config, run))


def test_the_peak_leaves_out_the_engine_and_earlier_steps(monkeypatch):
    gib = {"now": 10, "peak": 70}
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: gib["now"] << 30)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: gib["peak"] << 30)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: gib.update(peak=gib["now"]))
    peak = GpuPeak(torch.device("cuda"))
    with peak.leaving_out():
        gib["now"] += 28
    peak.reset()
    gib["peak"] += 5
    assert peak.gib == 15
