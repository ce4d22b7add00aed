"""How often each answer has been seen, and so how surprising it is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from azr.episode import derive_seed
from azr.tasks.task import Task
from azr_sandbox.literals import read_arguments
from azr_sandbox.syntax import ParseError


class AnswerCounts:
    """For each pool (`inputs`, `outputs` or `errors`): counts by type, then by exact text."""

    def __init__(self, staleness: int = 0) -> None:
        """With `staleness`, it can forget what the last steps added."""
        self._staleness = staleness
        self._recent: list[tuple[int, str, str, str]] = []  # step, pool, type and answer
        self._counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, pool: str, task: Task) -> None:
        for of_type, answer in _answers(pool, task):
            self._counts[pool][of_type][answer] += 1
            self._totals[pool][of_type] += 1
            if self._staleness and task.step:
                self._recent.append((task.step, pool, of_type, answer))

    def recent(self) -> list[tuple[int, str, str, str]]:
        latest = max((step for step, *_ in self._recent), default=0)
        self._recent = [entry for entry in self._recent if entry[0] >= latest - self._staleness]
        return list(self._recent)

    def forget_from(self, step: int) -> None:
        for added_at, pool, of_type, answer in self._recent:
            if added_at >= step:
                self._counts[pool][of_type][answer] -= 1
                self._totals[pool][of_type] -= 1
        self._recent = []

    def surprise(self, pool: str, task: Task, hierarchical: bool) -> float:
        """The mean over the task's answers. What was never seen counts 1."""
        totals = self._totals[pool]

        def of(of_type: str, answer: str) -> float:
            count = self._counts[pool].get(of_type, Counter())[answer]
            if not hierarchical:
                return _rarity(count, totals.total())
            return (_rarity(totals[of_type], totals.total()) + _rarity(count, totals[of_type])) / 2

        return fmean(of(*answer) for answer in _answers(pool, task))

    def state_dict(self) -> dict[str, Any]:
        return {
            pool: {of_type: dict(counts) for of_type, counts in types.items()}
            for pool, types in sorted(self._counts.items())
            if types
        }

    def load_state_dict(self, state: dict[str, Any], recent: Sequence[Any] = ()) -> None:
        self._recent = [tuple(entry) for entry in recent]
        self._counts.clear()
        self._totals.clear()
        for pool, types in state.items():
            for of_type, counts in types.items():
                self._counts[pool][of_type] = Counter(counts)
                self._totals[pool][of_type] = sum(counts.values())


def _rarity(count: int, total: int) -> float:
    return 1 - count / total if count else 1.0


def _answers(pool: str, task: Task) -> list[tuple[str, str]]:
    """Each one's type, and a digest in place of its text, which may be long."""
    texts = task.inputs if pool == "inputs" else task.outputs
    return [(_type_name(text), f"{derive_seed(text):x}") for text in texts]


def _type_name(text: str) -> str:
    try:
        args, kwargs = read_arguments(text)
    except ParseError:
        return "str"
    values = (*args, *kwargs.values())
    return type(values[0]).__name__ if len(values) == 1 else "tuple"
