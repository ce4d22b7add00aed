"""Reading seed files. Every row is run again, and then kept, repaired or dropped."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from azr.data.records import ENDINGS, Record, read_records
from azr.errors import RejectedError, UserError, raise_if_ours
from azr.tasks.kind import DomainKind
from azr.tasks.profile import Profile
from azr.tasks.remembering import remembering
from azr.tasks.task import ROW_LISTS, ROW_TEXTS, Task
from azr_sandbox import Verifier


@dataclass
class Seed:
    """One row of a seed file, with what reading and rerunning it have found."""

    line: int
    written: Task | None = None
    named: str | None = None  # the kind, if the row names one
    drafts: dict[DomainKind, Task] = field(default_factory=dict)  # of the kinds that take the row
    stored_profile: Profile | None = None
    tasks: dict[DomainKind, Task] = field(default_factory=dict)  # verified
    profiles: dict[DomainKind, Profile] = field(default_factory=dict)
    repairs: list[str] = field(default_factory=list)
    problem: str | None = None  # why it is dropped

    @property
    def meant(self) -> dict[str, Task]:
        """The task of the kind that the row names, or else of each base kind that it fits."""
        fitting = {kind.name: draft for kind, draft in self.drafts.items()}
        if self.named and self.written:
            return {self.named: fitting.get(self.named, self.written)}
        return {
            kind.name: fitting[kind.name] for kind in self.drafts if kind.name == kind.builds_on
        }

    def to_row(self) -> dict[str, Any]:
        (kind, task), *others = self.tasks.items()
        return kind.row_of(task) | ({"kind": None} if others and not task.data else {})


def seed_files(sources: Iterable[str]) -> list[Path]:
    files = []
    for source in (Path(source).expanduser() for source in sources):
        inside = (file for end in ENDINGS for file in source.glob(f"[!.]*{end}"))
        found = sorted(inside) if source.is_dir() else [source]
        if not found or not source.exists():
            raise UserError(
                f"selfplay.seeds: there is no seed file at {source}. `azr seed` makes some."
            )
        files += found
    return files


def read_seeds(path: str | Path, kinds: Sequence[DomainKind] = ()) -> list[Seed]:
    return [read_seed(record, kinds) for record in read_records(path)]


def read_sound_seeds(path: Path, kinds: Sequence[DomainKind] = ()) -> list[Seed]:
    """Read a seed file, and raise UserError at the first line that is not a seed row."""
    seeds = read_seeds(path, kinds)
    for seed in seeds:
        if seed.problem:
            raise UserError(
                f"{path}, line {seed.line}: {seed.problem}. Mend or remove the line, "
                "or write a clean copy with `azr check FILE --output NEW`."
            )
    return seeds


def read_seed(record: Record, kinds: Sequence[DomainKind] = ()) -> Seed:
    if record.problem:
        return Seed(record.line, problem=record.problem)
    try:
        row = record.select((*ROW_TEXTS, "behaviour"), ROW_LISTS)
        task, named = Task.from_row(row), row.get("kind")
        if not isinstance(named, str | None):
            raise ValueError(f"the field 'kind' must be a kind's name, not {named!r:.40}")
        drafts = {kind: draft for kind in kinds if (draft := kind.read_seed(row, task))}
    except (ValueError, UserError) as error:
        return Seed(record.line, problem=str(error).removeprefix(f"{record.place}: ").rstrip("."))
    return Seed(record.line, task, named, drafts, Profile.from_text(row.get("behaviour"), task))


def rerun(seeds: Sequence[Seed], verifier: Verifier) -> None:
    """Fill in each seed's tasks, profiles and repairs, or its problem."""
    with ThreadPoolExecutor(verifier.workers) as threads:
        list(threads.map(lambda seed: _rerun(seed, remembering(verifier)), seeds))


def _rerun(seed: Seed, verifier: Verifier) -> None:
    if seed.written is None:
        return
    seed.problem = f"there is no kind {seed.named!r:.40}" if seed.named else "no kind takes it"
    for kind, draft in seed.drafts.items():
        try:
            task, repairs = kind.verify_seed(draft, verifier)
        except RejectedError as rejection:
            raise_if_ours(rejection)
            seed.problem = rejection.verdict.reason
            continue
        seed.repairs = seed.repairs if seed.tasks else repairs
        known = seed.stored_profile if task == seed.written else None
        seed.tasks[kind], seed.profiles[kind] = task, kind.profile(task, verifier, known)
    if seed.tasks:
        seed.problem = None
