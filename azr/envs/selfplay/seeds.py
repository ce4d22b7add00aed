"""Reading seed files. Every row is run again, and then kept, repaired or dropped."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from azr.config.schema import SelfPlayConfig
from azr.data.records import ENDINGS, Record, read_records
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.sampling import RoleSampler
from azr.envs.selfplay.variants import InputMutator
from azr.errors import RejectedError, UserError, raise_if_ours
from azr.tasks.behaviour import Behaviour, Trials
from azr.tasks.domain import ANY_DOMAIN, DomainKind, generated_drafts, worthwhile
from azr.tasks.held_out import is_reserved_for
from azr.tasks.induction import distinct_inputs
from azr.tasks.kind import TaskKind
from azr.tasks.registry import KINDS
from azr.tasks.task import ROW_LISTS, ROW_TEXTS, Task
from azr.types import Progress, derive_seed
from azr_sandbox.literals import read_value
from azr_sandbox.programs import import_statements
from azr_sandbox.rows import Verifier
from azr_sandbox.syntax import ParseError, parse_program
from azr_sandbox.values import same

_GENERATED_SEEDS, _DRAWS_PER_SEED = 256, 50


@dataclass
class Seed:
    """One row of a seed file, with what reading and rerunning it have found."""

    line: int
    written: Task | None = None
    kinds: list[str] = field(default_factory=list)  # that the row is meant for
    tasks: dict[str, Task] = field(default_factory=dict)  # verified, by kind
    repairs: list[str] = field(default_factory=list)
    problem: str | None = None  # why it is dropped
    behaviour: Behaviour | None = None  # as the row stores it, or else as measured
    trials: Trials | None = None  # if it was measured
    is_reserved: bool = False

    def to_row(self) -> dict[str, Any]:
        (kind, task), *others = self.tasks.items()
        return task.to_row(None if others and not task.data else kind)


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


def read_seeds(path: str | Path) -> list[Seed]:
    return [read_seed(record) for record in read_records(path)]


def read_sound_seeds(path: Path) -> list[Seed]:
    """Read a seed file, and raise UserError at the first line that is not a seed row."""
    seeds = read_seeds(path)
    for seed in seeds:
        if seed.problem:
            raise UserError(
                f"{path}, line {seed.line}: {seed.problem}. Mend or remove the line, "
                "or write a clean copy with `azr check FILE --output NEW`."
            )
    return seeds


def rerun(
    seeds: Sequence[Seed], kinds: Sequence[TaskKind], verifier: Verifier, examine_all: bool = False
) -> None:
    """Fill in each seed's tasks, repairs and behaviour, or its problem."""
    mutator = InputMutator([], verifier, seed=0)

    def check(seed: Seed) -> None:
        _rerun(seed, kinds, verifier)
        if kind := next((kind for kind in kinds if kind.name in seed.tasks), None):
            task, is_unknown = seed.tasks[kind.name], seed.behaviour is None or seed.repairs
            if (is_unknown or examine_all) and not isinstance(kind, DomainKind):
                kind.shape_of(task)  # which explains it, if the program is not Python
                seed.trials = mutator.examine(task)
                seed.behaviour = seed.trials.behaviour
            seed.is_reserved = is_reserved_for(kind, task, seed.behaviour, verifier)

    with ThreadPoolExecutor(verifier.workers) as threads:
        list(threads.map(check, seeds))


def fill_buffers(
    buffers: Sequence[Buffer],
    config: SelfPlayConfig,
    roles: RoleSampler,
    progress: Progress,
    run_seed: int = 0,
) -> None:
    by_kind = {buffer.kind.name: buffer for buffer in buffers}
    wanted = {name for buffer in buffers for name in (buffer.kind.name, buffer.kind.builds_on)}
    for path in seed_files(config.seeds):
        seeds = [seed for seed in read_sound_seeds(path) if wanted.intersection(seed.kinds)]
        seeds = seeds[: config.max_seeds]
        rerun(seeds, [buffer.kind for buffer in buffers], roles.verifier)
        notes: Counter[str] = Counter()
        for seed in seeds:
            changes = set()
            if seed.problem:
                changes.add("dropped")
            elif seed.repairs:
                changes.add("repaired")
            for kind, task in seed.tasks.items():
                # One whose answer is too long for a reply stays, as an example for the proposer.
                if not roles.prompts.fits(by_kind[kind].kind.solver_question(task)):
                    changes.add("too long for a prompt")
                elif seed.is_reserved:
                    changes.add("left out for a held-out shape or behaviour")
                else:
                    by_kind[kind].add(replace(task, step=0), seed.behaviour)
            notes.update(changes)
        if notes:
            counts = ", ".join(f"{count} {note}" for note, count in sorted(notes.items()))
            progress.say(
                f"{path}: of {len(seeds)} rows, {counts}. `azr check` explains repairs and drops."
            )
    for kind, buffer in by_kind.items():
        if isinstance(buffer.kind, DomainKind) and not (buffer or config.model_seeds):
            add_generated(buffer, config.max_seeds or _GENERATED_SEEDS, run_seed, roles.verifier)
        if not (buffer or config.model_seeds):
            raise UserError(
                f"selfplay.seeds holds no usable {kind} task. "
                "Add a file of them, set selfplay.model_seeds, raise prompt.max_tokens if they "
                f"are too long, or leave {kind} out of selfplay.kinds."
            )


def add_generated(buffer: Buffer, count: int, run_seed: int, verifier: Verifier) -> None:
    """Fill a buffer to `count` tasks from its kind's own generator, or as far as that goes."""
    kind = buffer.kind
    assert isinstance(kind, DomainKind)
    random = Random(derive_seed(run_seed, "seeds", kind.name))
    drafts = islice(generated_drafts(kind, random), max(_GENERATED_SEEDS, count * _DRAWS_PER_SEED))
    for task in worthwhile(kind, (d for d in drafts if not buffer.refusal(d)), verifier):
        buffer.add(task)
        if len(buffer) >= count:
            return


def read_seed(record: Record) -> Seed:
    if record.problem:
        return Seed(record.line, problem=record.problem)
    try:
        row = record.select((*ROW_TEXTS, "behaviour"), ROW_LISTS)
        task = Task.from_row(row)
    except (ValueError, UserError) as error:
        return Seed(record.line, problem=str(error).removeprefix(f"{record.place}: ").rstrip("."))
    # A row that names no kind serves every kind with its layout.
    fitting = [name for name, kind in KINDS.items() if kind.fits_seed(task)]
    fitting = ["code_e"] if "code_e" in fitting else fitting
    named, has_one_pair = row.get("kind"), task.message is None and len(task.inputs) == 1
    misnamed = named in list(KINDS) and KINDS[named].writes_programs != has_one_pair
    if misnamed or not isinstance(named, str | None):
        layout = " or ".join(fitting) if has_one_pair else "code_f"
        return Seed(record.line, problem=f"its fields are those of {layout}, not {named!r:.40}")
    if not re.search(r"\b(def|lambda)\b", task.program):
        fitting.append(ANY_DOMAIN)
    task, kinds = _with_listed_imports(task, row), [str(named)] if named else fitting
    return Seed(record.line, task, kinds, behaviour=Behaviour.from_text(row.get("behaviour"), task))


def _with_listed_imports(task: Task, row: Mapping[str, Any]) -> Task:
    """Add to the program any imports that the row lists and its source lacks."""
    listed = row.get("imports")
    try:
        present = import_statements(parse_program(task.program))
        wanted = (
            import_statements(parse_program("\n".join(map(str, listed))))
            if isinstance(listed, list)
            else []
        )
    except ParseError:
        return task
    return replace(
        task, program="\n".join([*(s for s in wanted if s not in present), task.program])
    )


def _rerun(seed: Seed, kinds: Sequence[TaskKind], verifier: Verifier) -> None:
    if (written := seed.written) is None:
        return
    seed.problem = f"there is no kind {seed.kinds[0]!r:.40}"
    for kind in kinds:
        if kind.name not in seed.kinds and kind.builds_on not in seed.kinds:
            continue
        try:
            seed.tasks[kind.name], repairs = _verified(written, kind, verifier)
            seed.repairs = repairs if len(seed.tasks) == 1 else seed.repairs
        except RejectedError as rejection:
            raise_if_ours(rejection)
            seed.problem = rejection.verdict.reason
    if seed.tasks:
        seed.problem = None


def _verified(written: Task, kind: TaskKind, verifier: Verifier) -> tuple[Task, list[str]]:
    """Verify a row as a task of this kind, and say what had to be repaired."""
    if isinstance(kind, DomainKind):
        task = kind.verify(replace(written, outputs=()), verifier)
        is_same = task.outputs == written.outputs
        return task, [] if is_same else ["a stored output was missing, or not the verifier's"]
    if not written.inputs:
        raise RejectedError.invalid("input", "the field 'input' is missing")
    draft = replace(written, inputs=distinct_inputs(written.program, written.inputs), outputs=())
    task = kind.verify(draft, verifier)
    return task, _repairs(written, draft, task)


def _repairs(written: Task, draft: Task, verified: Task) -> list[str]:
    repairs = []
    if len(draft.inputs) < len(written.inputs):
        repairs.append("repeated inputs were removed")
    if verified.inputs != draft.inputs:
        repairs.append("an input used the program, or a name that others lack, and was rewritten")
    stored = dict(zip(written.inputs, written.outputs, strict=False))
    for given, output in zip(draft.inputs, verified.outputs, strict=True):
        if stored.get(given) == output:
            continue
        try:
            if not same(read_value(stored.get(given, "")), read_value(output)):
                repairs.append("a stored output was not what the program returns")
        except ParseError:
            repairs.append("a stored output was empty, cut or not a literal")
    return list(dict.fromkeys(repairs))
