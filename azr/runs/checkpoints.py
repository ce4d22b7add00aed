"""Checkpoints: each holds all of a run's state, or does not exist."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from azr.errors import UserError

CHECKPOINT_FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    step: int
    environment: dict[str, Any]
    learner: dict[str, Tensor]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d+)", path.name) for path in self._folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def save(self, checkpoint: Checkpoint) -> None:
        state = {
            "format": CHECKPOINT_FORMAT,
            "step": checkpoint.step,
            "environment": checkpoint.environment,
        }
        with whole_folder(self.path(checkpoint.step)) as folder:
            (folder / "state.json").write_text(json.dumps(state), encoding="utf-8")
            save_file(checkpoint.learner, folder / "learner.safetensors")

    def prune(self, keep: int, best: int | None) -> None:
        for step in self.steps()[:-keep]:
            if step != best:
                _remove(self.path(step))

    def load(self, step: int) -> Checkpoint:
        folder = self.path(step)
        try:
            state = json.loads((folder / "state.json").read_bytes())
            if state["format"] > CHECKPOINT_FORMAT:
                raise UserError(f"{folder} was written by a newer azr. Upgrade to resume it.")
            return Checkpoint(step, state["environment"], load_file(folder / "learner.safetensors"))
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise UserError(
                f"{folder} is damaged ({error}). Move it away to resume from the checkpoint "
                "before it."
            ) from None

    def path(self, step: int) -> Path:
        return self._folder / step_name(step)


def step_name(step: int) -> str:
    return f"step-{step:06d}"


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """A folder to fill, which takes the place of `target` only once it is all on disk."""
    partial = target.with_name(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        for path in (*partial.iterdir(), partial):
            _sync(path)
        if target.exists():
            _remove(target)
        partial.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _remove(folder: Path) -> None:
    """Rename it first, so that no half-deleted folder is ever taken for a whole one."""
    leaving = folder.with_name(".leaving")
    shutil.rmtree(leaving, ignore_errors=True)
    shutil.rmtree(folder.rename(leaving))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
