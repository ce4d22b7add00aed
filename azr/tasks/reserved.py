"""Setting aside some of a generator's tasks, so that they are never trained on."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from azr.tasks.task import Task
from azr.types import derive_seed

_DRAWS, _PARTS = 4000, 10


class Reserve:
    """Gives each set the drafts of a tenth of the shapes, so that most are free for training."""

    def __init__(
        self, sets: Sequence[str], drafts: Iterable[Task], shape_of: Callable[[Task], str]
    ) -> None:
        self.drafts: dict[str, dict[str, Task]] = {name: {} for name in sets}  # by id
        self.shapes: set[str] = set()
        for draft in islice(drafts, _DRAWS):
            shape = shape_of(draft)
            if (part := derive_seed(shape) % _PARTS) < len(sets):
                self.drafts[sets[part]][draft.id] = draft
                self.shapes.add(shape)
