"""Choosing the device, and the precision that is faster on it."""

import ctypes
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from azr.errors import UserError

# bfloat16 has to win clearly, so that noise does not flip the choice between runs.
_BFLOAT16_MARGIN = 1.3
# M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX: never trim the heap, never map a block apart from
# it, and use one heap for all threads.
_MALLOC_OPTIONS = {-1: -1, -4: 0, -8: 1}
_OMP_PAUSE_SOFT = 1


def choose_device(wanted: str) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        wanted = next(name for name, found in available.items() if found)
    if not available[wanted]:
        raise UserError(
            f"model.device={wanted}, but torch finds no such device. Try model.device=auto."
        )
    return torch.device(wanted)


def choose_kernels(wanted: str, device: torch.device) -> str:
    """Return `cuda`, `reference` or `plain`. The first two run the same shapes and layouts."""
    best = {"cuda": "cuda", "mps": "reference", "cpu": "plain"}
    return best[device.type] if wanted == "auto" else wanted


@cache
def choose_precision(wanted: str, device: torch.device) -> torch.dtype:
    if wanted != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[wanted]
    if device.type == "cuda":
        faster = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Processor flags mislead: some have the instructions and are slower with them.
        float32_seconds = matmul_seconds(torch.float32, device)
        faster = float32_seconds > _BFLOAT16_MARGIN * matmul_seconds(torch.bfloat16, device)
    return torch.bfloat16 if faster else torch.float32


def teraflops(dtype: torch.dtype, device: torch.device) -> float:
    return 2 * _timed_size(device) ** 3 / matmul_seconds(dtype, device) / 1e12


def _timed_size(device: torch.device) -> int:
    return 512 if device.type == "cpu" else 2048


def matmul_seconds(dtype: torch.dtype, device: torch.device) -> float:
    """Return the best of several timings of one layer-sized matrix product."""
    size = _timed_size(device)
    timings = []
    try:
        matrix = torch.ones(size, size, dtype=dtype, device=device)
        for _ in range(8):
            began = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)[0, 0].item()
            timings.append(time.perf_counter() - began)
    except (RuntimeError, TypeError):  # the device lacks this type
        return float("inf")
    return min(timings)


class GpuPeak:
    """Measures the learner's peak GPU memory since `reset`."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu = device.type == "cuda"
        self._others = 0

    @contextmanager
    def leaving_out(self) -> Iterator[None]:
        """Exclude from the peak whatever is allocated inside this block.

        Start an engine in it: torch goes on counting an engine's memory even while it sleeps.
        """
        before = self._allocated()
        yield
        self._others += self._allocated() - before

    def reset(self) -> None:
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()

    @property
    def gib(self) -> float:
        return (torch.cuda.max_memory_allocated() - self._others) / 2**30

    def _allocated(self) -> int:
        return torch.cuda.memory_allocated() if self._on_gpu else 0


def group_backend(device: torch.device) -> str:
    return "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"


def limit_kernel_caches() -> None:
    """Bound the two caches in which oneDNN keeps a kernel for each shape of a matrix product.

    Packed rows keep changing shape, so by default they grow by gigabytes. The limits are read at
    the first product, and hold the shapes of one pass.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "128")


@cache
def keep_freed_memory() -> None:
    """Tell glibc to keep freed memory. Other allocators are left as they are.

    By default it returns each large tensor to the kernel, and the next one faults every page in
    again. That can be an eighth of an update on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def return_freed_memory() -> None:
    """Hand the memory that glibc has kept back to the kernel.

    Sampling and learning free blocks of different sizes, which the other cannot always use. If all
    were kept, the process would grow with every step.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_cores() -> None:
    """End the calling thread's OpenMP workers, before another thread starts to compute.

    With more workers than cores, libgomp puts them to sleep between any two operations, which
    slows decoding by half.
    """
    if platform.system() != "Linux":
        return
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(_OMP_PAUSE_SOFT)
