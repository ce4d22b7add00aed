"""The errors that the command line reports in one line, with no traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from azr_sandbox import SandboxError, Verdict

# What to change when each part runs out of memory.
LEARNER_REMEDY = (
    "Lower learner.micro_batch_tokens, or set learner.activation_checkpointing=true, "
    "learner.lora.rank or learner.cpu_offload=true."
)
SAMPLER_REMEDY = "Lower sampler.max_sequences, and sampler.cache_tokens or sampler.memory_share."
LOADING_REMEDY = "Choose a smaller model.path, or set learner.lora.rank."

_DISK = "Free some space, lower run.keep_checkpoints, or move run.dir to a larger disk."
# Shortages are recognized by their wording, because safetensors and torch wrap the errors.
_NO_DISK = [os.strerror(code).lower() for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_NO_MEMORY = ["out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc"]


class UserError(Exception):
    """Raised for a mistake in the call, the config or an input. The message says what to do."""


class PluginError(UserError):
    """Raised when a user's own function fails, or returns what cannot be used."""


class RunError(Exception):
    """Raised when a run cannot go on although its config is right, as when the disk is full.

    The last checkpoint is intact, and the same call resumes from it.
    """


class LostWorkerError(RunError):
    """Raised when a process or a node is gone. New workers may resume from the last checkpoint."""


class StoppedError(Exception):
    """Raised when the user asks the run to stop and work is abandoned, with no weight changed."""


class RejectedError(Exception):
    """Raised for a reply or a draft task that cannot be used. `verdict` says why.

    Raise it from a question's reader or from `TaskKind.verify`. Only that reply is refused, and the
    run goes on:

        raise azr.RejectedError.invalid("long", "the program has more than two lines")
    """

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.reason)
        self.verdict = verdict

    @classmethod
    def invalid(cls, cause: str, reason: str) -> Self:
        """Make an `invalid` error. `cause` is one word for the metrics; `reason` is a sentence."""
        return cls(Verdict("invalid", reason, cause))


def is_outage(faults: int, total: int) -> bool:
    """Whether so many of a wave's replies met a fault that the rest would be a biased batch."""
    return faults > max(1, total // 4) or 0 < faults == total


def as_shortage(error: Exception, remedy: str) -> Exception:
    """Turn a lack of memory or disk into a RunError that names a setting. Others pass unchanged."""
    wording = "" if type(error).__module__.startswith("azr") else str(error).lower()
    if cause := next((cause for cause in _NO_DISK if cause in wording), None):
        return RunError(f"Cannot write: {cause}. {_DISK} What was saved is whole.")
    if isinstance(error, MemoryError) or any(cause in wording for cause in _NO_MEMORY):
        return RunError(f"Out of memory. {remedy} What was saved is whole.")
    return error


@contextmanager
def explained_shortages(remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (explained := as_shortage(error, remedy)) is error:
            raise
        raise explained from error


def raise_if_ours(rejection: RejectedError) -> None:
    """Raise SandboxError if the rejection is the sandbox's fault and not the task's."""
    if rejection.verdict.verdict == "error":
        raise SandboxError(rejection.verdict.reason) from None
