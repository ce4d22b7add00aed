"""Running out of memory or disk, told as the setting to change."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from azr.errors import RunError

LEARNER = (
    "Lower learner.micro_batch_tokens, or set learner.activation_checkpointing=true, "
    "learner.lora.rank or learner.cpu_offload=true."
)
SAMPLER = "Lower sampler.max_sequences, and sampler.cache_tokens or sampler.memory_share."
LOADING = "Choose a smaller model.path, or set learner.lora.rank."

_DISK = "Free some space, lower run.keep_checkpoints, or move run.dir to a larger disk."
# By their wording, because safetensors and torch wrap them in errors of their own.
_NO_DISK = [os.strerror(code).lower() for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_NO_MEMORY = ["out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc"]


def as_shortage(error: Exception, remedy: str) -> Exception:
    """The error itself, unless it is one. `remedy` is for a lack of memory."""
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
