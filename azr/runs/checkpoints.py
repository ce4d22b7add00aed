"""Checkpoints on disk. Each holds all of a run's state, or does not exist."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from azr.data.digests import digest_path
from azr.errors import UserError

CHECKPOINT_FORMAT = 1

_MANIFEST = "manifest.json"
_LEAVING = ".leaving"
_BLOCK_BYTES = 1 << 22


class Checkpoints:
    """Saves, verifies and prunes the checkpoints in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d+)", path.name) for path in self._folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    @contextmanager
    def saving(self, step: int, state: dict[str, Any]) -> Iterator[Path]:
        """Write a checkpoint atomically. Yield the folder in which the learner saves its files."""
        try:
            text = json.dumps({"step": step, **state})
        except (TypeError, ValueError) as error:
            raise UserError(f"An environment's state_dict() is not JSON data: {error}.") from None
        with whole_folder(self.path(step)) as folder:
            (folder / "state.json").write_text(text, encoding="utf-8")
            yield folder
            files = _fingerprints(folder, sorted(file.name for file in folder.iterdir()))
            manifest = {"format": CHECKPOINT_FORMAT, "step": step, "files": files}
            (folder / _MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")

    def prune(self, keep: int, best: int | None) -> None:
        # These are left by a save or a removal that was killed.
        for leftover in [*self._folder.glob(".step-*.partial"), self._folder / _LEAVING]:
            shutil.rmtree(leftover, ignore_errors=True)
        for step in self.steps()[:-keep]:
            if step != best:
                self._remove(step)

    def digest(self, step: int) -> str:
        """Identify a checkpoint by its manifest, which has the checksum of every file."""
        return digest_path(self.path(step) / _MANIFEST)

    def damage(self, step: int) -> str | None:
        """Say what is wrong with a checkpoint, if anything. Raise UserError for a newer format."""
        folder = self.path(step)
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            if manifest["format"] > CHECKPOINT_FORMAT:
                raise UserError(f"{folder} was written by a newer azr. Upgrade to use it.")
            if manifest["step"] != step or "state.json" not in manifest["files"]:
                raise ValueError
            for name, fingerprint in _fingerprints(folder, manifest["files"]).items():
                if fingerprint != manifest["files"][name]:
                    return f"{folder} is damaged: {name} is not as it was saved."
        except OSError as error:
            return f"{folder} is damaged: {Path(error.filename or '').name}: {error.strerror}."
        except (ValueError, KeyError, TypeError, AttributeError):
            return f"{folder} is damaged: {_MANIFEST} does not describe it."
        return None

    def state(self, step: int) -> dict[str, Any]:
        return json.loads((self.path(step) / "state.json").read_bytes())

    def path(self, step: int) -> Path:
        return self._folder / step_name(step)

    def _remove(self, step: int) -> None:
        """Rename and then delete, so that it is never seen half deleted. A user's files stay."""
        folder, own = self.path(step), {_MANIFEST}
        with suppress(OSError, ValueError, KeyError, TypeError):
            own.update(json.loads((folder / _MANIFEST).read_bytes())["files"])
        for file in [file for file in folder.iterdir() if file.name not in own]:
            (kept := folder.with_suffix(".kept")).mkdir(exist_ok=True)
            file.rename(kept / file.name)
        shutil.rmtree(folder.rename(self._folder / _LEAVING))


def step_name(step: int) -> str:
    return f"step-{step:06d}"


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `target` only once it is all on disk."""
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        for weights in partial.glob("*.safetensors"):  # safetensors ignores the umask
            weights.chmod(partial.stat().st_mode & 0o666)
        for path in (*partial.iterdir(), partial):
            _sync(path)
        partial.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _fingerprints(folder: Path, names: Collection[str]) -> dict[str, dict[str, int]]:
    """Read the files side by side, since each rank has a large one."""
    files = [folder / Path(name).name for name in names]
    with ThreadPoolExecutor() as threads:
        return dict(zip(names, threads.map(_fingerprint, files), strict=True))


def _fingerprint(file: Path) -> dict[str, int]:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return {"bytes": file.stat().st_size, "crc32": checksum}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
