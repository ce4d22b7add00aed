"""Python's tasks that are never trained on: `heldout` for results, `validation` for tuning."""

from functools import cache

from azr.data.bundled import bundled
from azr.data.files import read_json, read_lines
from azr.domains.python.behaviour import signature_in
from azr.domains.python.shape import shape_of
from azr.tasks.kind import RESERVED_SETS
from azr.tasks.profile import Profile
from azr.tasks.task import Task

BEHAVIOURS_FILE = "seeds/behaviours.json"


@cache
def reserved_tasks(name: str) -> dict[str, list[Task]]:
    """Load a set's tasks by kind. Their order is random, so the first few are a fair sample."""
    files = [bundled(f"seeds/{name}/{kind}.jsonl") for kind in ("code_i", "code_o", "code_f")]
    return {file.stem: [Task.from_row(line.fields) for line in read_lines(file)] for file in files}


@cache
def reserved_shapes() -> frozenset[str]:
    sets = (reserved_tasks(name).values() for name in RESERVED_SETS)
    return frozenset(shape_of(task.program) for kinds in sets for tasks in kinds for task in tasks)


def is_reserved(shape: str, profile: Profile) -> bool:
    """Whether a program matches a held-out one in shape, padded or not, or on the shared inputs.

    What it does on rare inputs, and what a task asks about it, make no difference.
    """
    is_shaped_alike = not reserved_shapes().isdisjoint((shape, profile.shape))
    return is_shaped_alike or signature_in(profile.behaviour) in _reserved_signatures()


@cache
def _reserved_signatures() -> frozenset[str]:
    return frozenset(read_json(bundled(BEHAVIOURS_FILE))["behaviours"].split())
