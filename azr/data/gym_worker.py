"""The process in which reasoning-gym's generators run, so that they repeat in every run."""

import json
import random
import sys
from typing import Any

import numpy as np
from reasoning_gym.factory import DATASETS, create_dataset


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # a generator may print
    for line in sys.stdin:
        print(json.dumps(_reply(*json.loads(line)), default=str), file=replies, flush=True)


def _reply(name: str, settings: dict[str, Any], count: int | None) -> dict[str, Any]:
    if name not in DATASETS:
        return {"generators": list(DATASETS)}
    _seed_globals(settings.get("seed"))
    try:
        generator = create_dataset(name, **settings)
    except (AssertionError, TypeError, ValueError) as error:
        return {"refusal": str(error)}
    entries = []
    for number in range(len(generator) if count is None else count):
        _seed_globals(generator.seed + number)
        entries.append(generator[number])
    return {"entries": entries}


def _seed_globals(seed: object) -> None:
    """Some generators draw from the global sources of randomness, and not from their own."""
    random.seed(str(seed))
    np.random.seed(random.getrandbits(32))


if __name__ == "__main__":
    main()
