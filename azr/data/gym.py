"""reasoning-gym's generators as data sets, named `gym_` and then the generator's own name."""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from azr.config.validate import nearest
from azr.data.records import Record
from azr.errors import UserError
from azr.plugins import require_extras

PREFIX, EXTRA = "gym_", "reasoning-gym"
_TEST_ROWS, _TRAINING_ROWS = 200, 2000
_TEST_SEED, _TRAINING_SEED = 1 << 30, 0  # an entry's seed is this plus its number

Settings = Mapping[str, Mapping[str, Any]]  # by generator

_worker_lock = threading.Lock()


def is_gym(name: str) -> bool:
    return name.startswith(PREFIX) and name.isidentifier()


def check_settings(names: Iterable[str], settings: Settings, key: str) -> None:
    """Raise UserError for an unknown generator, or for settings that a generator does not take."""
    for name in filter(is_gym, names):
        _entries(name, settings, key, count=0)


def records(name: str, split: str, settings: Settings, key: str) -> list[Record]:
    """Generate a split's rows. A question of `test` never comes up in `train`."""
    own = dict(settings.get(name.removeprefix(PREFIX), {}))
    test = _entries(name, settings, key, size=_TEST_ROWS, seed=_TEST_SEED)
    entries = list(_distinct(test, set()))
    if split != "test":
        held_out = {entry["question"] for entry in entries}
        sizes = {"size": _TRAINING_ROWS, "seed": _TRAINING_SEED} | own
        entries = list(_distinct(_entries(name, settings, key, **sizes), held_out))
        if not entries:
            raise UserError(f"{key}: {name} has too few questions for both training and a test.")
    rows = ({**entry, "grader": "reasoning_gym", "settings": own} for entry in entries)
    return [Record(row, number, f"{name}, row {number}") for number, row in enumerate(rows)]


def _entries(
    name: str, settings: Settings, key: str, count: int | None = None, **ours: Any
) -> list[dict[str, Any]]:
    """Return a generator's first `count` entries, or all of them."""
    require_extras([EXTRA])
    name = name.removeprefix(PREFIX)
    job = json.dumps([name, {**settings.get(name, {}), **ours}, count])
    with _worker_lock:
        worker = _worker()
        assert worker.stdout
        try:
            print(job, file=worker.stdin, flush=True)
            reply = json.loads(worker.stdout.readline() or "null")
        except BaseException:  # after Ctrl-C, its late reply must not answer the next job
            _worker.cache_clear()
            worker.kill()
            raise
    match reply:
        case {"entries": list(entries)}:
            return entries
        case {"generators": names}:
            hint = nearest(PREFIX + name, [PREFIX + known for known in names])
            raise UserError(f"reasoning-gym has no generator {name!r}. {hint}")
        case {"refusal": why}:
            raise UserError(f"{key}.{name}: reasoning-gym refuses these settings: {why}")
    _worker.cache_clear()
    raise RuntimeError(f"reasoning-gym failed while it generated {name}")


@cache
def _worker() -> subprocess.Popen[str]:
    """Start the generating process. Some generators draw from sets, so its hash seed is fixed."""
    worker = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("gym_worker.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONHASHSEED": "0"},
        start_new_session=True,  # Ctrl-C is for the parent to handle
    )
    atexit.register(worker.communicate)
    return worker


def _distinct(entries: list[dict[str, Any]], taken: set[str]) -> Iterator[dict[str, Any]]:
    for entry in entries:
        if entry["question"] not in taken:
            taken.add(entry["question"])
            yield entry
