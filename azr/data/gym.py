"""reasoning-gym's generators as data sets, named `gym_` and then the generator's own name."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from azr.config.validate import nearest
from azr.data.records import Record
from azr.errors import UserError
from azr.plugins import require_extras

PREFIX, EXTRA = "gym_", "reasoning-gym"
_TEST_ROWS, _TRAINING_ROWS = 200, 2000
_TEST_SEED, _TRAINING_SEED = 1 << 30, 0  # an entry's seed is this plus its number

Settings = Mapping[str, Mapping[str, Any]]  # by generator


def is_gym(name: str) -> bool:
    return name.startswith(PREFIX) and name.isidentifier()


def check_settings(names: Iterable[str], settings: Settings, key: str) -> None:
    """Raise UserError for an unknown generator, or for settings that a generator does not take."""
    for name in filter(is_gym, names):
        _generator(name, settings, key)


def records(name: str, split: str, settings: Settings, key: str) -> list[Record]:
    """Generate a split's rows. A question of `test` never comes up in `train`."""
    own = dict(settings.get(name.removeprefix(PREFIX), {}))
    test = _generator(name, settings, key, size=_TEST_ROWS, seed=_TEST_SEED)
    entries = list(_distinct(test, set()))
    if split != "test":
        held_out = {entry["question"] for entry in entries}
        sizes = {"size": _TRAINING_ROWS, "seed": _TRAINING_SEED} | own
        entries = list(_distinct(_generator(name, settings, key, **sizes), held_out))
        if not entries:
            raise UserError(f"{key}: {name} has too few questions for both training and a test.")
    rows = ({**entry, "grader": "reasoning_gym", "settings": own} for entry in entries)
    return [
        Record(json.loads(json.dumps(row, default=str)), number, f"{name}, row {number}")
        for number, row in enumerate(rows)
    ]


def _generator(name: str, settings: Settings, key: str, **ours: Any) -> Any:
    require_extras([EXTRA])
    from reasoning_gym.factory import DATASETS, create_dataset

    name = name.removeprefix(PREFIX)
    if name not in DATASETS:
        hint = nearest(PREFIX + name, [PREFIX + known for known in DATASETS])
        raise UserError(f"reasoning-gym has no generator {name!r}. {hint}")
    try:
        return create_dataset(name, **{**settings.get(name, {}), **ours})
    except (AssertionError, TypeError, ValueError) as error:
        raise UserError(f"{key}.{name}: reasoning-gym refuses these settings: {error}") from None


def _distinct(generator: Any, taken: set[str]) -> Iterator[dict[str, Any]]:
    for entry in islice(generator, len(generator)):
        if entry["question"] not in taken:
            taken.add(entry["question"])
            yield entry
