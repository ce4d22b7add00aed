"""The settings of torch's CUDA allocator, for a process that lends its memory to another."""

import re
from collections.abc import Mapping

ALLOCATOR_VARIABLES = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
_EXPANDABLE = re.compile(r"expandable_segments\s*:\s*True")


def allocator_for_ipc(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the allocator's variables among these, with expandable segments turned off.

    To open such a segment, a process takes a file descriptor from its owner. Containers forbid it.
    """
    return {
        name: _EXPANDABLE.sub("expandable_segments:False", variables[name])
        for name in ALLOCATOR_VARIABLES
        if name in variables
    }
