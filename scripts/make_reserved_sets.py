"""Write the `heldout` and `validation` sets: python scripts/make_reserved_sets.py FOLDER

The shipped sets are frozen. This shows how they were made, though it gives other tasks, because
shapes ignore more than they did. Results compare only on the shipped files.
It takes about five minutes.
"""

import sys
from collections import Counter
from pathlib import Path
from random import Random

from azr.config.schema import ProposerConfig, SelfPlayConfig
from azr.data.files import write_lines
from azr.domains.python.generator import generate_tasks
from azr.domains.python.shape import shape_of
from azr.tasks.kind import DomainKind
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox import Sandbox

# A shape's digest, modulo 100, says which set may use it. The rest are left for training.
SHARES = {"heldout": range(18), "validation": range(18, 30)}
TASKS_BY_OPERATIONS = {1: 80, 2: 80, 3: 40}
MAX_PER_SHAPE = 6
PAIRS = 6
# The worked examples in prompts have these shapes.
SHOWN = {shape_of(f"def f(x): return {body}") for body in ("x + 1", "x[1:]", "x * x")}


def make_set(name: str, kind: DomainKind, sandbox: Sandbox) -> list[Task]:
    random = Random(f"{name} {kind.name}")
    tasks: list[Task] = []
    shapes: Counter[str] = Counter()
    for operations, count in TASKS_BY_OPERATIONS.items():
        wanted = len(tasks) + count
        for task in generate_tasks(kind, sandbox, random, range(operations, operations + 1)):
            shape = shape_of(task.program)
            ours = int(shape, 16) % 100 in SHARES[name] and shape not in SHOWN
            if ours and shapes[shape] < MAX_PER_SHAPE and task not in tasks:
                shapes[shape] += 1
                tasks.append(task)
            if len(tasks) == wanted:
                break
    random.shuffle(tasks)
    return tasks


def main(folder: Path) -> None:
    with Sandbox() as sandbox:
        for name in SHARES:
            for kind in make_kinds(SelfPlayConfig(proposer=ProposerConfig(inputs=PAIRS))):
                tasks = make_set(name, kind, sandbox)
                write_lines(folder / name / f"{kind.name}.jsonl", (kind.row_of(t) for t in tasks))
                print(
                    name,
                    kind.name,
                    len(tasks),
                    "tasks of",
                    len({shape_of(t.program) for t in tasks}),
                    "shapes",
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
