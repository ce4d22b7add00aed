"""The tasks that self-play has kept, with where each came from and how the solver did on it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from azr.tasks.kind import DomainKind
from azr.tasks.profile import Profile, stored_profile
from azr.tasks.task import Task

# Why a valid task is not kept. The first three are repeats.
DUPLICATE, REPEATED_SHAPE, SAME_BEHAVIOUR = "duplicate", "repeated_shape", "same_behaviour"
REPEATS = (DUPLICATE, REPEATED_SHAPE, SAME_BEHAVIOUR)
RESERVED, TOO_LONG, TRIVIAL, DIGEST = "reserved_shape", "too_long", "trivial", "digest"


@dataclass(frozen=True)
class Entry:
    """A task of one kind. Its `row` is ready for a checkpoint, and holds its history."""

    kind: str
    task: Task
    profile: Profile
    row: dict[str, Any] = field(default_factory=dict)
    # These two come from examining it, and are not kept.
    flaw: str | None = None  # why it cannot be kept, whatever the archive holds
    variants: Sequence[Task] | None = None

    @classmethod
    def of(
        cls, kind: DomainKind, task: Task, profile: Profile, parents: Sequence[str] = ()
    ) -> Self:
        """`parents` are the ids of the tasks that it was made from."""
        row = kind.row_of(task) | {"id": task.id, "parent": task.parent, "size": profile.size}
        row |= {"topics": kind.topics_in(task), "behaviour": profile.to_text(task)}
        return cls(kind.name, task, profile, row | {"parents": list(parents)} if parents else row)

    @property
    def solve_rate(self) -> float | None:
        """How the solver did when it last tried this task, if it has."""
        return self.row.get("solve_rate")


class Buffer:
    """The entries of one kind, oldest first. It forgets a behaviour with its task, but no shape."""

    def __init__(self, kind: DomainKind) -> None:
        self.kind, self._per_shape = kind, kind.limits().per_shape
        self.entries: dict[str, Entry] = {}  # by id
        self.ids: list[str] = []
        # The ids that the solver failed when it last tried. Sorted, so a resumed run draws alike.
        self.failed: list[str] = []
        self.shapes_ever: Counter[str] = Counter()
        self.shapes: Counter[str] = Counter()
        self._behaviours: Counter[str] = Counter()
        self._rows: dict[str, dict[str, Any]] = {}  # apart, so that a snapshot is one quick copy

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Task]:
        return (entry.task for entry in self.entries.values())

    def repeat(self, id: str, profile: Profile, *others: "Buffer") -> str | None:
        """Return the way in which a task repeats one here or in `others`, or None."""
        buffers = (self, *others)
        if any(id in buffer.entries for buffer in buffers):
            return DUPLICATE
        if self._per_shape is None:
            return None
        if sum(buffer.shapes_ever[profile.shape] for buffer in buffers) >= self._per_shape:
            return REPEATED_SHAPE
        if any(key in buffer._behaviours for buffer in buffers for key in profile.keys):
            return SAME_BEHAVIOUR
        return None

    def founder(self, task: Task) -> str:
        """Return the id of the earliest task here that this one has grown from, or its own."""
        seen = {task.id}  # rows from a file may name any parent
        while task.parent in self.entries and task.parent not in seen:
            task = self.entries[task.parent].task
            seen.add(task.id)
        return task.id

    def count_up_to(self, step: int) -> int:
        """Count the entries that were proposed no later than this step. They come first."""
        return bisect_right(self.ids, step, key=lambda id: self.entries[id].task.step)

    def add(self, entry: Entry) -> None:
        """Keep an entry, unless it is here already. Asking about repeats is up to the caller."""
        if entry.task.id not in self.entries:
            self.ids.append(entry.task.id)
            self.shapes_ever[entry.profile.shape] += 1
            self.shapes[entry.profile.shape] += 1
            self._behaviours.update(entry.profile.keys)
            self._put(Entry(entry.kind, entry.task, entry.profile, entry.row))

    def note_attempts(self, id: str, attempts: int, successes: int, solve_rate: float) -> None:
        if entry := self.entries.get(id):
            history = {
                "solve_rate": solve_rate,
                "attempts": entry.row.get("attempts", 0) + attempts,
                "successes": entry.row.get("successes", 0) + successes,
            }
            self._put(replace(entry, row=entry.row | history))

    def keep_newest(self, count: int) -> None:
        excess = max(0, len(self) - count)
        for id in self.ids[:excess]:
            profile = self.entries.pop(id).profile
            del self._rows[id]
            self._set_failed(id, False)
            _count_down(self.shapes, profile.shape)
            for key in profile.keys:
                _count_down(self._behaviours, key)
        del self.ids[:excess]

    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def _put(self, entry: Entry) -> None:
        self.entries[entry.task.id], self._rows[entry.task.id] = entry, entry.row
        self._set_failed(entry.task.id, entry.solve_rate == 0)

    def _set_failed(self, id: str, is_failed: bool) -> None:
        start, end = bisect_left(self.failed, id), bisect_right(self.failed, id)
        self.failed[start:end] = [id] if is_failed else []


class Archive:
    """One buffer for each kind. A step only reads it, until its `commit`."""

    def __init__(self, kinds: Sequence[DomainKind], size: int) -> None:
        self.buffers, self._size = {kind.name: Buffer(kind) for kind in kinds}, size

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.buffers[entry.kind].add(entry)
        for buffer in self.buffers.values():
            buffer.keep_newest(self._size)

    def state_dict(self) -> dict[str, Any]:
        return {
            "buffers": {name: buffer.rows() for name, buffer in self.buffers.items()},
            "shapes": {name: dict(buffer.shapes_ever) for name, buffer in self.buffers.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, kind in [(name, buffer.kind) for name, buffer in self.buffers.items()]:
            buffer = self.buffers[name] = Buffer(kind)
            for row in state["buffers"].get(name, []):
                task = Task.from_row(row)
                profile = stored_profile(row.get("behaviour"), task, kind.shape_of)
                buffer.add(Entry(name, task, profile, row))
            buffer.keep_newest(self._size)
            buffer.shapes_ever |= Counter(state["shapes"].get(name))


class Admission:
    """Tells which of a step's tasks are new, both to the archive and to the step."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._admitted = {name: Buffer(buffer.kind) for name, buffer in archive.buffers.items()}

    def refusal(self, entry: Entry) -> str | None:
        buffer, admitted = self._archive.buffers[entry.kind], self._admitted[entry.kind]
        return entry.flaw or buffer.repeat(entry.task.id, entry.profile, admitted)

    def admit(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the new ones of a program's entries. If the first is refused, they all are."""
        if not entries or self.refusal(entries[0]):
            return []
        new = [entries[0], *(entry for entry in entries[1:] if not self.refusal(entry))]
        for entry in new:
            self._admitted[entry.kind].add(entry)
        return new


def _count_down(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
