"""Checks that need no weights: the machine, the packages, the sandbox and the memory."""

import platform
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib.metadata import PackageNotFoundError, requires, version

import psutil
from packaging.requirements import Requirement

from azr.cli.doctor.finding import Finding
from azr.cluster.memory import on_one_cpu
from azr.cluster.shape import ModelShape
from azr.cluster.toolchain import check_compiler, check_torch
from azr.config.gpus import ask_driver, local_gpus
from azr.config.schema import Config
from azr.data.hub import read_architecture
from azr.errors import UserError
from azr.graders.verifier import describe_refusal, start_verifier
from azr.trainer.preflight import (
    check_files,
    check_gpus,
    check_model,
    describe_disk,
    needed_extras,
    proposer_shape,
)
from azr_sandbox.pool import available_cores, describe_missing

_GIB = 1 << 30
_SHOWN = ("torch", "transformers", "vllm", "ray", "wandb", "tensorboard", "swanlab")


def examine_machine(config: Config) -> Iterator[Finding]:
    named = zip(ask_driver("name"), local_gpus(), strict=False)
    gpus = ", ".join(f"{name} ({gib:.0f} GiB)" if gib else name for name, gib in named) or "none"
    if drivers := ask_driver("driver_version"):
        gpus += f", on driver {drivers[0]}"
    yield Finding.of(
        "machine",
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"{psutil.virtual_memory().total / _GIB:.0f} GiB. Cores: {available_cores()}. "
        f"GPUs: {gpus}.",
    )
    yield from _packages([*needed_extras(config), *config.track.to])
    checks: dict[str, Callable[[Config], str | None]] = {
        "files": check_files,
        "devices": check_gpus,
        "driver": check_torch,
        "compiler": check_compiler,
        "model": check_model,
        "sandbox": _sandbox,
        "memory": _memory,
        "disk": describe_disk,
    }
    for topic, check in checks.items():
        try:
            if said := check(config):
                text = said.removeprefix("Warning: ")
                yield Finding("ok" if text == said else "warn", topic, text)
        except UserError as error:
            yield Finding("FAIL", topic, str(error))
            if topic == "model":
                return


def _packages(needed: list[str]) -> Iterator[Finding]:
    wanted = {r.name: r.specifier for r in map(Requirement, requires("azr") or [])}
    found = {}
    for name in _SHOWN:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            if name in needed:
                remedy = f"Run `pip install 'azr[{name}]'`."
                yield Finding.of("packages", f"{name} is missing.", remedy, name in ("vllm", "ray"))
    for name, number in found.items():
        if name in (*_SHOWN[:2], *needed) and not wanted[name].contains(number, prereleases=True):
            remedy = f"Run `pip install '{name}{wanted[name]}'`."
            yield Finding.of("packages", f"azr has not run with {name} {number}.", remedy)
    yield Finding.of("packages", ", ".join(f"{name} {number}" for name, number in found.items()))


def _sandbox(config: Config) -> str:
    with closing(start_verifier(config.sandbox)) as verifier:
        if gap := describe_missing(verifier.layers):
            remedy = "Set sandbox.urls to a service on a Linux host that does."
            return f"Warning: {gap} {remedy}{describe_refusal(config.sandbox, verifier)}"
        return f"The kernel confines {', '.join(verifier.layers)}. Workers: {verifier.workers}."


def _memory(config: Config) -> str | None:
    """Check that a CPU run fits in memory. `check_model` does this for GPUs."""
    shape = ModelShape.of(read_architecture(config.model.path, config.model.revision))
    if not shape or config.cluster.uses_ray or (local_gpus() and config.model.device != "cpu"):
        return None
    needed, free = (
        on_one_cpu(config, shape, proposer_shape(config)),
        psutil.virtual_memory().available / _GIB,
    )
    text = f"About {needed:.1f} GiB are needed, and {free:.1f} are free."
    if needed > free and config.cluster.check_memory:
        raise UserError(
            f"{text} Set learner.lora.rank=16 or a smaller model.path, or to try anyway, "
            "cluster.check_memory=false."
        )
    return text
