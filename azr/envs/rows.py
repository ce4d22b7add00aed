"""The rows that an environment trains on: reading them, and which ones each step takes."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from typing import Generic, TypeVar

from azr.config.schema import RowsConfig
from azr.data import generated, gym
from azr.data.records import HubSet, Record, read_file, read_hub
from azr.data.sources import is_on_hub
from azr.errors import UserError
from azr.graders.problem import Problem
from azr.types import Progress, derive_seed

T = TypeVar("T")


def read_rows(config: RowsConfig, section: str) -> list[Record]:
    if not config.path:
        raise UserError(f"The {section} environment has no data. Set {section}.path.")
    records = []
    for source in config.path:
        if is_on_hub(source, section):
            remedy = f"{section}.path also takes parquet, JSON Lines, CSV and TSV files."
            records += read_hub(HubSet(source, config.split, config.subset), remedy)
        elif source in generated.SETS:
            records += generated.records(source, "train")
        elif gym.is_gym(source):
            records += gym.records(source, "train", config.gym, f"{section}.gym")
        else:
            records += read_file(source)
    return records[: config.limit]


def within_length(
    problems: Sequence[Problem],
    excess: Callable[[Problem], str | None],
    config: RowsConfig,
    section: str,
    progress: Progress,
) -> list[Problem]:
    """Drop or refuse the problems that are too long. `excess` says how one is, or returns None."""
    measured = [(problem, excess(problem)) for problem in problems]
    kept = [problem for problem, how in measured if not how]
    if long := [f"{problem.place}: {how}" for problem, how in measured if how]:
        message = f"{long[0]}. {len(long)} of the {len(problems)} rows are too long"
        if config.overlong == "error" or not kept:
            raise UserError(f"{message}. Raise that, or set {section}.overlong=drop.")
        progress.warn(f"{message}, and are left out.")
    return kept


class Batches(Generic[T]):
    """The rows of each step. A batch depends only on the step, so there is no position to save."""

    def __init__(self, items: Sequence[T], config: RowsConfig, seed: int) -> None:
        self._items, self._config, self._seed = items, config, seed
        self._order = lru_cache(2)(self._make_order)

    def at(self, step: int) -> list[T]:
        numbers = range((step - 1) * self._config.prompts, step * self._config.prompts)
        places = (divmod(number, len(self._items)) for number in numbers)
        return [self._items[self._order(epoch)[place]] for epoch, place in places]

    def epochs_after(self, step: int) -> float:
        return step * self._config.prompts / len(self._items)

    def _make_order(self, epoch: int) -> list[int]:
        order = list(range(len(self._items)))
        if self._config.shuffle:
            Random(derive_seed(self._seed, epoch)).shuffle(order)
        return order
