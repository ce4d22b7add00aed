"""The tasks of one kind that the model can be shown or asked, oldest first."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from azr.config.schema import BufferConfig
from azr.tasks.kind import TaskKind
from azr.tasks.reserved import reserved_shapes
from azr.tasks.task import Task

RESERVED, DUPLICATE, REPEATED_SHAPE = "reserved_shape", "duplicate", "repeated_shape"

_Identity = tuple[str, tuple[str, ...]]


class Buffer:
    def __init__(self, kind: TaskKind, config: BufferConfig) -> None:
        self.kind = kind
        self._size = config.size
        # A kind that is handed its program cannot be blamed for that program's shape.
        self._max_per_shape = config.max_per_shape if kind.writes_programs else None
        self._tasks: dict[_Identity, Task] = {}
        self._shapes: Counter[str] = Counter()
        self._rows: dict[_Identity, dict[str, Any]] = {}  # ready made, so that a snapshot is quick
        self.history: Counter[str] = Counter()  # every shape that it has ever held

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks.values())

    @property
    def distinct_shapes(self) -> int:
        return len(self._shapes)

    def refusal(self, task: Task) -> str | None:
        """Why a proposal is not new, if it is not."""
        if task.shape in reserved_shapes():
            return RESERVED
        if _identity(task) in self._tasks:
            return DUPLICATE
        if self._max_per_shape and self.history[task.shape] >= self._max_per_shape:
            return REPEATED_SHAPE
        return None

    def add(self, task: Task) -> None:
        """Store a task, unless it is here or has a held-out shape. Seeds may share shapes."""
        if self.refusal(task) in (RESERVED, DUPLICATE):
            return
        self._tasks[_identity(task)] = task
        self._rows[_identity(task)] = task.to_row(self.kind.name)
        self._shapes[task.shape] += 1
        self.history[task.shape] += 1
        if len(self._tasks) > self._size:
            self.remove(next(iter(self)))

    def remove(self, task: Task) -> None:
        if self._tasks.pop(_identity(task), None):
            del self._rows[_identity(task)]
            self._shapes[task.shape] -= 1
            if not self._shapes[task.shape]:
                del self._shapes[task.shape]

    def note_solve_rate(self, task: Task, rate: float | None) -> None:
        if rate is not None and _identity(task) in self._tasks:
            self._rows[_identity(task)] = self._rows[_identity(task)] | {"solve_rate": rate}

    def up_to(self, step: int) -> list[Task]:
        """The tasks that were proposed no later than this step."""
        tasks = list(self)
        while tasks and tasks[-1].step > step:
            tasks.pop()
        return tasks or list(self)

    def state_dict(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def load_state_dict(self, rows: list[dict[str, Any]]) -> None:
        self._tasks.clear()
        self._shapes.clear()
        self._rows.clear()
        self.history.clear()
        for row in rows:
            self.add(task := Task.from_row(row))
            self.note_solve_rate(task, row.get("solve_rate"))


def _identity(task: Task) -> _Identity:
    return task.program, task.inputs
