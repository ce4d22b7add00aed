"""Fitting a pool's servers, which each keep pipes open, into the process's limit on open files."""

import resource
from contextlib import suppress
from typing import NamedTuple

_PER_IDLE_SERVER = 3
_PER_WORKER = 6  # its server's, and those of a script's folder
_SPARE_SERVERS = 48  # idle servers kept for other flavours and hash seeds


class Room(NamedTuple):
    """How many jobs may run at once, and how many servers may wait besides."""

    workers: int
    idle_servers: int


def make_room(workers: int) -> Room:
    """Return as much as these workers want, or as fits. Half the limit stays with the caller."""
    idle_servers = 2 * workers + _SPARE_SERVERS
    budget = reserve(2 * (workers * _PER_WORKER + idle_servers * _PER_IDLE_SERVER)) // 2
    workers = max(1, min(workers, budget // (_PER_WORKER + _PER_IDLE_SERVER)))
    return Room(workers, max(1, (budget - workers * _PER_WORKER) // _PER_IDLE_SERVER))


def reserve(count: int) -> int:
    """Raise the limit to `count` open files if it is lower. Return how many of them it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= count:
        return count
    allowed = count if hard == resource.RLIM_INFINITY else min(count, hard)
    with suppress(ValueError, OSError):  # macOS has a further cap, below its hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
