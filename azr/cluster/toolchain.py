"""Whether the driver, the installed torch and the C compiler can run a config on this machine."""

import os
import shutil
import sysconfig
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.version import Version

from azr.config import gpus
from azr.config.schema import Config
from azr.errors import UserError


def check_torch(config: Config) -> str | None:
    """Check that the installed torch can use this machine's GPUs.

    If the run can fall back to the CPU, return a warning. If it cannot, raise UserError.
    """
    if not _uses_local_gpus(config):
        return None
    installed, best = _installed_build(), gpus.best_build()
    is_chosen = installed == os.environ.get("AZR_TORCH")
    if not installed or (is_chosen and (installed == "cpu" or gpus.has_kernels(installed))):
        return None  # with forward compatibility, the driver may be older than the build's
    if best is None:
        problem = f"{gpus.why_no_build()}, or set model.device=cpu."
    elif installed == "cpu":
        problem = f"This machine has a GPU, but torch is the CPU build. {_remedy(best)}"
    elif not gpus.has_kernels(installed):
        problem = f"The installed torch {gpus.shortfall(installed)}. {_remedy(best)}"
    elif not gpus.has_driver(installed):
        problem = (
            f"torch is built for CUDA 13, which {gpus.shortfall(installed)}. {_remedy(best)} "
            "That build works with sampler=torch. With NVIDIA's forward-compatibility package, "
            f"set AZR_TORCH={installed} instead."
        )
    else:
        return None
    if config.model.device == "cuda" or config.sampler.name == "vllm":
        raise UserError(problem)
    return f"Warning: {problem}"


def check_driver_for_vllm(config: Config) -> None:
    """Check that the driver can run the vLLM that the set-up script installs.

    Only that script needs this. Whoever installs vLLM themselves may have another build of it.
    """
    has_cuda_12 = (gpus.torch_build() or "").startswith("cu12")
    if config.sampler.name == "vllm" and _uses_local_gpus(config) and has_cuda_12:
        raise UserError(
            f"vLLM is built for CUDA 13, which {gpus.shortfall(gpus.VLLM_BUILD)}. Add "
            "sampler=torch, which runs on CUDA 12, or upgrade the driver."
        )


def check_compiler(config: Config) -> None:
    """Check for a C compiler and Python's headers. vLLM's Triton kernels build a C module."""
    if config.sampler.name != "vllm" or not _uses_local_gpus(config):
        return
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        raise UserError(
            f"vLLM needs a C compiler, and {' or '.join(compilers)} is not on PATH. Install gcc, "
            "set CC to a compiler's path, or use sampler=torch."
        )
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        raise UserError(
            f"vLLM needs Python's headers, and there is no {header}. Install them (python3-dev on "
            "Debian and Ubuntu, python3-devel on Red Hat), or use sampler=torch."
        )


def _uses_local_gpus(config: Config) -> bool:
    is_local = config.model.device in ("auto", "cuda") and not config.cluster.address
    return is_local and bool(gpus.local_gpus())


def _installed_build() -> str | None:
    """The one of `gpus.BUILDS` that runs where the installed torch does, or None if unknown."""
    try:
        suffix = Version(version("torch")).local or "cu130"  # PyPI's has none
    except PackageNotFoundError:
        return None
    build = {"cu128": "cu129", "cu132": "cu130"}.get(suffix, suffix)
    return build if build in gpus.BUILDS else None


def _remedy(build: str) -> str:
    torch = f"torch=={Version(version('torch')).public}"
    return (
        f"Run scripts/selfplay.sh, which replaces it, or `uv pip install --reinstall "
        f"--torch-backend {build} {torch}`."
    )
