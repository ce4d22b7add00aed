"""Whether a program repeats an earlier one, by its syntax or by what it does."""

from collections import Counter

from azr.config.schema import BufferConfig
from azr.tasks.behaviour import Behaviour, Catalogue
from azr.tasks.task import Task
from azr_sandbox.rows import Verifier

REPEATED_SHAPE, SAME_BEHAVIOUR = "repeated_shape", "same_behaviour"


class Novelty:
    """Shapes are remembered for good, and behaviours until their task is removed."""

    def __init__(self, config: BufferConfig, verifier: Verifier) -> None:
        self._config, self._verifier = config, verifier
        self.shapes: Counter[str] = Counter()
        self._programs = Catalogue()

    def repeat(self, task: Task, behaviour: Behaviour | None) -> str | None:
        """In which way the task is a repeat, if it is one."""
        limit = self._config.max_per_shape
        if limit and self.shapes[self._shape(task, behaviour)] >= limit:
            return REPEATED_SHAPE
        if not (behaviour and self._config.by_behaviour):
            return None
        return SAME_BEHAVIOUR if self._programs.holds(task, behaviour, self._verifier) else None

    def add(self, task: Task, behaviour: Behaviour | None) -> None:
        self.shapes[self._shape(task, behaviour)] += 1
        if behaviour:
            self._programs.add(task, behaviour)

    def remove(self, task: Task, behaviour: Behaviour | None, with_shape: bool = False) -> None:
        if behaviour:
            self._programs.remove(task, behaviour)
        if with_shape:
            self.shapes -= Counter([self._shape(task, behaviour)])

    def _shape(self, task: Task, behaviour: Behaviour | None) -> str:
        return behaviour.core_shape if behaviour and self._config.by_behaviour else task.shape
