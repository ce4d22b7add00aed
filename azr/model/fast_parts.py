"""Fast kernels, each of which must match its plain twin on this device before it is used.

| Job | Kernel | Falls back to |
|---|---|---|
| attention in training and prefill | `flex_attention` | several calls a layer |
| the output head | `torch.compile` | the same formulas, uncompiled |
| normalisation | `rms_norm`, tried only at the start | the model's own |
| attention in decoding | a Triton kernel that reads the pages in place | a copy of the pages |
| the decoding step | CUDA graphs, captured on idle rows | the same step, without a graph |

A kernel is tried at several lengths when the run starts, and again before any other size.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

_FELL_BACK = "fell back"
# Rounding to bfloat16 alone gives a few thousandths.
_TOLERANCES = {torch.float32: 2e-3, torch.bfloat16: 2.5e-2}
_COMPILED_VARIANTS = 64  # one for each kind of layer, with and without gradients, for each model
# Compiling waits for the whole device, which another thread's graph capture would not survive.
_ONE_TRIAL_AT_A_TIME = threading.RLock()


class MismatchError(Exception):
    """Raised in a trial whose fast result is not the plain one."""


class FastPart:
    """The record of one fast kernel's trials. After one failure it is never used again."""

    def __init__(self, job: str, kernel: str) -> None:
        self.job, self.status = job, kernel
        self._passed: set[str] = set()

    @property
    def is_in_use(self) -> bool:
        return not fell_back(self.status)

    def is_proven(self, case: str, trial: Callable[[], None]) -> bool:
        """Whether the kernel may compute this case, such as a length. A new one is tried first."""
        return self.is_in_use and (case in self._passed or self.passes(case, trial))

    def passes(self, case: str, trial: Callable[[], None]) -> bool:
        if not self.is_in_use:
            return False
        try:
            with _ONE_TRIAL_AT_A_TIME:
                trial()
        except torch.OutOfMemoryError:  # the plain kernel would need more
            raise
        except Exception as error:  # a missing compiler or an old GPU fails in any number of ways
            cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
            self.status = f"{_FELL_BACK} from {self.status}, which failed at {case} ({cause})"
            logging.getLogger("azr").warning(f"Warning: {fallback_message(self.job, self.status)}")
            return False
        self._passed.add(case)
        return True


def fallback_message(job: str, status: str) -> str:
    return f"{job.capitalize()} {status}. Results stay right, but come more slowly."


def fell_back(status: str) -> bool:
    return status.startswith(_FELL_BACK)


def statuses(parts: Iterable[FastPart | None]) -> dict[str, str]:
    return merged({part.job: part.status} for part in parts if part)


def merged(reports: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Join the statuses of several models or devices. A job that fell back anywhere says so."""
    entries = (entry for report in reports for entry in report.items())
    return dict(sorted(entries, key=lambda entry: fell_back(entry[1])))


@torch.no_grad()
def require_close(fast: Sequence[Tensor], plain: Sequence[Tensor], precision: torch.dtype) -> None:
    for actual, expected in zip(fast, plain, strict=True):
        error = float((actual.float() - expected.float()).norm() / expected.float().norm())
        if not error <= _TOLERANCES[precision]:
            raise MismatchError(f"it is {error:.1%} from the plain result")


def spread(length: int, count: int, device: torch.device) -> Tensor:
    """Return evenly spread places, with the first and the last. A trial compares only these."""
    return torch.linspace(0, length - 1, min(count, length)).long().to(device)


def noise(device: torch.device, dtype: torch.dtype) -> Callable[..., Tensor]:
    """Return a source of normal tensors that leaves torch's own random state alone."""
    generator = torch.Generator(device).manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator, device=device, dtype=dtype)


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    """Compile a function as one graph. It raises where torch would quietly run it uncompiled."""
    fast = torch.compile(function, fullgraph=True)

    def call(first: Tensor, *rest: Any, **options: Any) -> T:
        # With autocast off, a trial and real work run the same compiled code.
        with (
            torch._dynamo.config.patch(recompile_limit=_COMPILED_VARIANTS, specialize_float=True),
            torch.autocast(first.device.type, enabled=False),
        ):
            return fast(first, *rest, **options)

    return call
