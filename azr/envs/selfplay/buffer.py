"""The tasks of one kind that the model can be shown or asked, oldest first."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from azr.config.schema import BufferConfig
from azr.tasks.behaviour import Behaviour, Catalogue
from azr.domains.python.held_out import is_reserved_for
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr_sandbox.rows import Verifier

RESERVED, DUPLICATE = "reserved_shape", "duplicate"

REPEATED_SHAPE, SAME_BEHAVIOUR = "repeated_shape", "same_behaviour"


class Buffer:
    """Stores the tasks of one kind, and drops the oldest when it is full."""

    def __init__(self, kind: TaskKind, config: BufferConfig, verifier: Verifier) -> None:
        self.kind = kind
        self._config, self._verifier = config, verifier
        self._clear()

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks.values())

    @property
    def distinct_shapes(self) -> int:
        return len(self._shapes)

    def refusal(self, task: Task, behaviour: Behaviour | None = None) -> str | None:
        """Return why a task is not new, or None. With a `behaviour`, this may run programs."""
        if is_reserved_for(self.kind, task, behaviour, self._verifier):
            return RESERVED
        if task.id in self._tasks:
            return DUPLICATE
        # A kind that is handed its program cannot be blamed for repeating it.
        return self.novelty.repeat(task, behaviour) if self.kind.writes_programs else None

    def add(self, task: Task, behaviour: Behaviour | None = None) -> None:
        """Store a task unless it is already here. Checking `refusal` first is up to the caller."""
        if task.id in self._tasks:
            return
        self._tasks[task.id] = task
        self._rows[task.id] = task.to_row(self.kind.name) | (
            {"behaviour": behaviour.to_text(task)} if behaviour else {}
        )
        self._shapes[self.kind.shape_of(task)] += 1
        self.novelty.add(task, behaviour)
        if len(self._tasks) > self._config.size:
            self.remove(next(iter(self)))

    def remove(self, task: Task, forget_shape: bool = False) -> None:
        if stored := self._tasks.pop(task.id, None):
            text = self._rows.pop(task.id).get("behaviour")
            self.novelty.remove(stored, Behaviour.from_text(text, stored), forget_shape)
            self._shapes[shape := self.kind.shape_of(stored)] -= 1
            if not self._shapes[shape]:
                del self._shapes[shape]

    def forget_from(self, step: int) -> None:
        """Remove the tasks that were proposed at this step or later, and forget their shapes."""
        for task in [task for task in self if task.step >= step]:
            self.remove(task, forget_shape=True)

    def note_solve_rate(self, task: Task, rate: float | None) -> None:
        if rate is not None and task.id in self._tasks:
            self._rows[task.id] = self._rows[task.id] | {"solve_rate": rate}

    def solve_rate(self, task: Task) -> float | None:
        """Return how the solver did when it last tried this task, if it has."""
        return self._rows.get(task.id, {}).get("solve_rate")

    def is_padded(self, task: Task) -> bool:
        """Whether a part of the task's program was seen to change no output."""
        behaviour = self._rows[task.id].get("behaviour")
        return bool(behaviour) and not str(behaviour).endswith(f":{task.shape}")

    def up_to(self, step: int) -> list[Task]:
        """Return the tasks proposed no later than this step, or all tasks if there are none."""
        tasks = list(self)
        while tasks and tasks[-1].step > step:
            tasks.pop()
        return tasks or list(self)

    def state_dict(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def load_state_dict(self, rows: list[dict[str, Any]]) -> None:
        self._clear()
        for row in rows:
            task = Task.from_row(row)
            self.add(task, Behaviour.from_text(row.get("behaviour"), task))
            self.note_solve_rate(task, row.get("solve_rate"))

    def _clear(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._shapes: Counter[str] = Counter()
        self._rows: dict[str, dict[str, Any]] = {}  # ready made, so that a snapshot is quick
        self.novelty = Novelty(self.kind, self._config, self._verifier)


class Novelty:
    """Detects repeated programs. Shapes are kept for good, behaviours until their task goes."""

    def __init__(self, kind: TaskKind, config: BufferConfig, verifier: Verifier) -> None:
        self._kind, self._config, self._verifier = kind, config, verifier
        self.shapes: Counter[str] = Counter()
        self._programs = Catalogue()

    def repeat(self, task: Task, behaviour: Behaviour | None) -> str | None:
        """Return the way in which the task repeats an earlier one, or None if it does not."""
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
        if behaviour and self._config.by_behaviour:
            return behaviour.core_shape
        return self._kind.shape_of(task)
