"""Saves and loads tensors that are sharded on their first dimension, with one file per rank.

Any number of ranks can read them back, and nothing is pickled.
"""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from azr.learner.parallel import ParallelContext


def local(tensor: Any) -> Tensor:
    """Return this rank's slice of a tensor, or the whole tensor if FSDP does not shard it."""
    return (tensor.to_local() if hasattr(tensor, "to_local") else tensor).detach()


def save_shards(state: Mapping[str, Tensor], stem: Path, parallel: ParallelContext) -> None:
    slices = {key: local(tensor).cpu().contiguous() for key, tensor in state.items()}
    save_file(slices, f"{stem}-{parallel.rank:05d}-of-{parallel.world_size:05d}.safetensors")


class ShardReader(ExitStack):
    """Reads this rank's slices. Raises ValueError if the files do not hold what is asked."""

    def __init__(self, stem: Path, parallel: ParallelContext) -> None:
        super().__init__()
        paths = sorted(stem.parent.glob(f"{stem.name}-*-of-*.safetensors"))
        if not paths or len(paths) != int(paths[0].stem.rpartition("-")[2]):
            raise ValueError(f"some of its {stem.name} files are missing")
        self._parallel = parallel
        self._files = [self.enter_context(safe_open(path, "pt")) for path in paths]
        self.keys = set(self._files[0].keys())

    def read_into(self, key: str, target: Tensor) -> None:
        if not target.ndim:  # every rank holds a step count whole
            target.copy_(self._files[0].get_tensor(key))
            return
        slices = [file.get_slice(key) for file in self._files]
        shape = [sum(part.get_shape()[0] for part in slices), *slices[0].get_shape()[1:]]
        if shape != list(target.shape):
            raise ValueError(f"{key} has the shape {shape}, not {list(target.shape)}")
        own = local(target)
        rows_per_rank = math.ceil(len(target) / self._parallel.world_size)  # as torch.chunk cuts
        start = self._parallel.rank * rows_per_rank
        parts = []
        for part in slices:
            rows = part.get_shape()[0]
            if max(0, start) < min(rows, start + len(own)):
                parts.append(part[max(0, start) : min(rows, start + len(own))])
            start -= rows
        if parts:
            own.copy_(torch.cat(parts))
