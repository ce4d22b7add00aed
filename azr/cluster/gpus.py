"""This machine's NVIDIA GPUs, and the build of torch that their driver can run.

It asks the driver, since torch takes seconds to import and may not be installed. `scripts/setup.sh`
runs this file before anything is installed, so it imports only the standard library.
"""

import os
import re
import subprocess
import sys

BUILDS = ("cpu", "cu126", "cu130")
# The oldest driver and compute capability of each CUDA build, the best first.
_MINIMUMS = {"cu130": (580, 7.5), "cu126": (525, 5.0)}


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
    """Return the memory of each visible GPU, in GiB."""
    return [mib / 1024 for mib in _numbers("memory.total")]


def torch_build() -> str | None:
    """The best of `BUILDS` for this machine, or None if its GPUs can run no CUDA build."""
    if chosen := os.environ.get("AZR_TORCH"):
        return chosen
    if not (drivers := _numbers("driver_version")):
        return "cpu"
    capabilities = _numbers("compute_cap")  # old drivers do not report it
    for build, (driver, capability) in _MINIMUMS.items():
        if min(drivers) >= driver and min(capabilities, default=capability) >= capability:
            return build
    return None


def shortfall(build: str) -> str:
    """Why this machine cannot run a CUDA build, as the end of a sentence."""
    driver, capability = _MINIMUMS[build]
    found = f"driver {min(ask_driver('driver_version'), default='none')}"
    if capabilities := _numbers("compute_cap"):
        found += f" and compute capability {min(capabilities)}"
    return (
        f"needs NVIDIA driver {driver} or newer and compute capability {capability} or higher, "
        f"and this machine has {found}"
    )


def _numbers(field: str) -> list[float]:
    matches = (re.match(r"\d+(\.\d+)?", value.strip()) for value in ask_driver(field))
    return [float(match[0]) for match in matches if match]


if __name__ == "__main__":
    if (build := torch_build()) is None:
        sys.exit(
            f"azr: torch {shortfall('cu126')}. Upgrade the driver, or set AZR_TORCH=cpu to train "
            "on the CPU."
        )
    if build not in BUILDS:
        sys.exit(f"azr: AZR_TORCH={build} is not one of {', '.join(BUILDS)}.")
    print(build)
