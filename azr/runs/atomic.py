"""Folders that appear and go in one step, so that no reader ever finds half of one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """A folder to fill, which takes the place of `target` only once it is all on disk."""
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        for weights in partial.glob("*.safetensors"):  # that library ignores the umask
            weights.chmod(partial.stat().st_mode & 0o666)
        for path in (*partial.iterdir(), partial):
            _sync(path)
        if target.exists():
            remove_folder(target)
        partial.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    leaving = folder.with_name(".leaving")
    shutil.rmtree(leaving, ignore_errors=True)
    shutil.rmtree(folder.rename(leaving))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
