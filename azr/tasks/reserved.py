"""The two task sets that are never trained on: `heldout` for results, `validation` for tuning."""

from functools import cache

from azr.bundled import bundled
from azr.jsonl import read_lines
from azr.tasks.task import Task

RESERVED_SETS = ("heldout", "validation")


@cache
def reserved_tasks(name: str) -> dict[str, list[Task]]:
    """A set's tasks by kind. They come in random order, so that the first few are a fair sample."""
    files = [bundled(f"seeds/{name}/{kind}.jsonl") for kind in ("code_i", "code_o", "code_f")]
    return {file.stem: [Task.from_row(line.fields) for line in read_lines(file)] for file in files}


@cache
def reserved_shapes() -> frozenset[str]:
    sets = (reserved_tasks(name).values() for name in RESERVED_SETS)
    return frozenset(task.shape for kinds in sets for tasks in kinds for task in tasks)
