"""Checkpoints: each holds all of a run's state, or does not exist."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from azr.errors import UserError

CHECKPOINT_FORMAT = 1


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d+)", path.name) for path in self._folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    @contextmanager
    def saving(self, step: int, state: dict[str, Any]) -> Iterator[Path]:
        """The folder for the learner's own files."""
        text = json.dumps({"format": CHECKPOINT_FORMAT, "step": step, **state})
        with whole_folder(self.path(step)) as folder:
            (folder / "state.json").write_text(text, encoding="utf-8")
            yield folder

    def prune(self, keep: int, best: int | None) -> None:
        for step in self.steps()[:-keep]:
            if step != best:
                _remove(self.path(step))

    def state(self, step: int) -> dict[str, Any]:
        folder = self.path(step)
        try:
            state: dict[str, Any] = json.loads((folder / "state.json").read_bytes())
            if state["format"] > CHECKPOINT_FORMAT:
                raise UserError(f"{folder} was written by a newer azr. Upgrade to resume it.")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from None
        return state

    def path(self, step: int) -> Path:
        return self._folder / step_name(step)


def damaged(checkpoint: Path, cause: Exception) -> UserError:
    return UserError(
        f"{checkpoint} is damaged ({cause}). Move it away to resume from the checkpoint before it."
    )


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
