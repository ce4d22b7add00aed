"""The two task sets that are never trained on: `heldout` for results, `validation` for tuning."""

from functools import cache, lru_cache
from itertools import islice
from random import Random

from azr.data.bundled import bundled
from azr.data.files import read_json, read_lines
from azr.tasks.behaviour import Behaviour, Catalogue
from azr.tasks.domain import DomainKind, generated_drafts, worthwhile
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox.rows import Verifier

RESERVED_SETS = ("heldout", "validation")
BEHAVIOURS_FILE = "seeds/behaviours.json"
_DRAWS, _PARTS, _DOMAIN_TASKS = 4000, 10, 200


@cache
def reserved_tasks(name: str) -> dict[str, list[Task]]:
    """Load a set's tasks by kind. Their order is random, so the first few are a fair sample."""
    files = [bundled(f"seeds/{name}/{kind}.jsonl") for kind in ("code_i", "code_o", "code_f")]
    return {file.stem: [Task.from_row(line.fields) for line in read_lines(file)] for file in files}


@cache
def reserved_shapes() -> frozenset[str]:
    sets = (reserved_tasks(name).values() for name in RESERVED_SETS)
    return frozenset(task.shape for kinds in sets for tasks in kinds for task in tasks)


def domain_tasks(kind: DomainKind, name: str, verifier: Verifier) -> list[Task]:
    """Make a set's tasks for a kind that is not Python, from its own generator."""
    return list(islice(worthwhile(kind, _reserved_drafts(kind)[name], verifier), _DOMAIN_TASKS))


def is_reserved_for(
    kind: TaskKind, task: Task, behaviour: Behaviour | None, verifier: Verifier
) -> bool:
    if isinstance(kind, DomainKind):
        return kind.shape_of(task) in _reserved_domain_shapes(kind)
    return is_reserved(task, behaviour, verifier)


def is_reserved(task: Task, behaviour: Behaviour | None, verifier: Verifier) -> bool:
    """Whether the program matches a held-out one in shape, padded or not, or in behaviour."""
    if task.shape in reserved_shapes():
        return True
    return behaviour is not None and (
        behaviour.core_shape in reserved_shapes()
        or _reserved_programs().holds(task, behaviour, verifier)
    )


@cache
def _reserved_programs() -> Catalogue:
    catalogue, stored = Catalogue(), read_json(bundled(BEHAVIOURS_FILE))
    for name in RESERVED_SETS:
        for kind, tasks in reserved_tasks(name).items():
            for task, text in zip(tasks, stored[f"{name}/{kind}"].split(), strict=True):
                behaviour = Behaviour.from_text(text, task)
                assert behaviour, f"{BEHAVIOURS_FILE} is out of date"
                catalogue.add(task, behaviour)
    return catalogue


@lru_cache(16)
def _reserved_drafts(kind: DomainKind) -> dict[str, list[Task]]:
    """Give each set the drafts of a tenth of the shapes, so that most stay free for training."""
    parts: list[dict[str, Task]] = [{} for _ in range(_PARTS)]
    for draft in islice(generated_drafts(kind, Random(0)), _DRAWS):
        parts[derive_seed(kind.shape_of(draft)) % _PARTS][draft.id] = draft
    return {name: list(part.values()) for name, part in zip(RESERVED_SETS, parts, strict=False)}


@lru_cache(16)
def _reserved_domain_shapes(kind: DomainKind) -> frozenset[str]:
    return frozenset(kind.shape_of(d) for drafts in _reserved_drafts(kind).values() for d in drafts)
