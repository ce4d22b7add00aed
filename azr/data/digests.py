"""Knowing what was read by its content, and not by its path."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any


def digest_value(value: Any) -> str:
    """Return the SHA-256 of plain JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_path(path: Path) -> str:
    """Return the SHA-256 of a file, or one of all the files under a folder that are not hidden."""
    if not path.is_dir():
        return _digest_file(path)
    inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    return digest_files(path, (f for f in inside if not any(p[0] == "." for p in f.parts)))


def digest_files(folder: Path, names: Iterable[Path]) -> str:
    ordered = sorted(names)
    with ThreadPoolExecutor() as threads:
        digests = threads.map(lambda name: _digest_file(folder / name), ordered)
        return digest_value(list(zip(map(Path.as_posix, ordered), digests, strict=True)))


def _digest_file(file: Path) -> str:
    stat = file.stat()
    # A small file is cheap to read again, and may be rewritten within one tick of the clock.
    read = _read_once if stat.st_size > 1 << 24 else _read_once.__wrapped__
    return read(file.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=1024)
def _read_once(file: Path, *version: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
