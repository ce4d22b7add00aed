"""This machine's NVIDIA GPUs, and the build of torch that their driver can run.

It asks the driver, since torch takes seconds to import and may not be installed. `scripts/setup.sh`
runs this file before anything is installed, so it imports only the standard library.
"""

import math
import os
import re
import subprocess
import sys
from typing import NamedTuple


class _Needs(NamedTuple):
    """The oldest driver of a CUDA build, and the compute capabilities that it has kernels for."""

    driver: int
    lowest: float
    highest: float


# The best first. Only cu130 carries PTX, which a driver compiles for later GPUs.
_CUDA_BUILDS = {
    "cu130": _Needs(580, 7.5, math.inf),
    "cu126": _Needs(525, 5.0, 9.0),
    "cu129": _Needs(525, 7.5, 12.1),
}
BUILDS = ("cpu", *sorted(_CUDA_BUILDS))
VLLM_BUILD = "cu130"  # the only one with which vLLM's wheel on PyPI runs
_FIRST_WITH_BFLOAT16 = 8.0
_HAS_NO_OWN_MEMORY = ("[N/A]", "[Not Supported]")


def ask_driver(field: str) -> list[str]:
    """Return an `nvidia-smi` field's value for each GPU that this process may use."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return []
    values = listing.stdout.strip().splitlines()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return values
    names = [name for name in visible.split(",") if name not in ("", "-1")][: len(values)]
    return [values[int(name) % len(values)] if name.isdigit() else values[0] for name in names]


def local_gpus() -> list[float]:
    """Return the memory of each visible GPU, in GiB, or 0 if the driver keeps it secret."""
    return [_gib(value.strip()) for value in ask_driver("memory.total")]


def shares_host_memory() -> bool:
    """Whether the GPU uses the machine's memory, as a DGX Spark's does."""
    return any(value.strip() in _HAS_NO_OWN_MEMORY for value in ask_driver("memory.total"))


def gpu_precision(wanted: str) -> str:
    """Resolve `model.precision` for this machine's GPUs, as torch will once it is loaded."""
    if wanted != "auto":
        return wanted
    is_old = any(found < _FIRST_WITH_BFLOAT16 for found in _numbers("compute_cap"))
    return "float32" if is_old else "bfloat16"


def torch_build() -> str | None:
    """The build that `AZR_TORCH` names, or else the best one."""
    return os.environ.get("AZR_TORCH") or best_build()


def best_build() -> str | None:
    """The best of `BUILDS` for this machine, or None if its GPUs can run no CUDA build."""
    if not _numbers("driver_version"):
        return "cpu"
    return next((b for b in _CUDA_BUILDS if has_kernels(b) and has_driver(b)), None)


def has_kernels(build: str) -> bool:
    needs = _CUDA_BUILDS[build]
    found = _numbers("compute_cap")  # old drivers do not report it
    return all(needs.lowest <= capability <= needs.highest for capability in found)


def has_driver(build: str) -> bool:
    return all(found >= _CUDA_BUILDS[build].driver for found in _numbers("driver_version"))


def shortfall(build: str) -> str:
    """Why this machine cannot run a CUDA build, as the end of a sentence."""
    driver, lowest, highest = _CUDA_BUILDS[build]
    span = f"{lowest} or higher" if highest == math.inf else f"{lowest} to {highest}"
    found = f"driver {min(ask_driver('driver_version'), default='none')}"
    if capabilities := _capabilities():
        found += f" and compute capability {capabilities}"
    return (
        f"needs NVIDIA driver {driver} or newer and compute capability {span}, "
        f"and this machine has {found}"
    )


def why_no_build() -> str:
    """Say why no CUDA build runs here, and what would help. The last sentence has no full stop."""
    if usable := list(filter(has_kernels, _CUDA_BUILDS)):
        modest = min(usable, key=lambda build: _CUDA_BUILDS[build].driver)
        return f"torch {shortfall(modest)}. Upgrade the driver"
    return (
        f"No build of torch has kernels for compute capability {_capabilities()}. "
        "Leave out the oldest GPU with CUDA_VISIBLE_DEVICES"
    )


def _capabilities() -> str:
    return " and ".join(map(str, sorted(set(_numbers("compute_cap")))))


def _gib(mib: str) -> float:
    if mib in _HAS_NO_OWN_MEMORY:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return int(mib) / 1024 if mib.isdigit() else 0.0


def _numbers(field: str) -> list[float]:
    matches = (re.match(r"\d+(\.\d+)?", value.strip()) for value in ask_driver(field))
    return [float(match[0]) for match in matches if match]


if __name__ == "__main__":
    if (build := torch_build()) is None:
        sys.exit(f"azr: {why_no_build()}, or set AZR_TORCH=cpu to train on the CPU.")
    if build not in BUILDS:
        sys.exit(f"azr: AZR_TORCH={build} is not one of {', '.join(BUILDS)}.")
    print(build)
