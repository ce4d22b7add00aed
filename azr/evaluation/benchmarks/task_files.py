"""Tasks as a benchmark: a seed file, a run's buffers, or what `azr share` exported of them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from azr.config.schema import SandboxConfig, SelfPlayConfig
from azr.data.records import Record
from azr.errors import RejectedError, raise_if_ours
from azr.evaluation.benchmarks.held_out import task_problem
from azr.graders.problem import Problem
from azr.graders.verifier import start_verifier
from azr.tasks.kind import DomainKind
from azr.tasks.registry import KINDS, make_kinds
from azr.tasks.seeds import read_seed
from azr.tasks.task import Task


def is_task(record: Record, kinds: Sequence[DomainKind]) -> bool:
    """Whether a row is a task. An exported one has a prompt too, but a question has an answer."""
    if any(kind.name == record.get("kind") for kind in kinds):
        return True
    is_program = None not in (
        record.get("snippet", "program"),
        record.get("kind", "input", "inputs"),
    )
    return is_program and record.get("question", "problem", "answer", "reward_model") is None


def problems(
    records: Sequence[Record], kinds: Sequence[DomainKind], sandbox: SandboxConfig, prefix: str
) -> list[Problem]:
    """Run each row's task again, and make a problem of it. `kinds` precede the built-in ones."""
    drafts = _drafts(records, {kind.name: kind for kind in kinds}, prefix)
    is_ambiguous = len({record.id for record, _, _ in drafts}) < len(drafts)  # as across kinds

    def problem(record: Record, kind: DomainKind, draft: Task) -> Problem:
        try:
            task = kind.verify(replace(draft, outputs=()), verifier)
        except RejectedError as rejection:
            raise_if_ours(rejection)
            raise record.error(rejection.verdict.reason) from None
        id = f"{kind.name}/{record.id}" if is_ambiguous else record.id
        return task_problem(id, record.place, kind, task)

    with closing(start_verifier(sandbox)) as verifier, ThreadPoolExecutor(verifier.workers) as pool:
        return list(pool.map(problem, *zip(*drafts, strict=True)))


def _drafts(
    records: Sequence[Record], kinds: dict[str, DomainKind], prefix: str
) -> list[tuple[Record, DomainKind, Task]]:
    """Pair each row with its kind. A row that names none serves every kind with its layout."""
    drafts: list[tuple[Record, DomainKind, Task]] = []
    kinds = {kind.name: kind for kind in make_kinds(SelfPlayConfig(list(KINDS)))} | kinds
    for record in records:
        seed = read_seed(record, list(kinds.values()))
        if seed.written is None:
            raise record.error(str(seed.problem))
        if not kinds.keys() & seed.meant.keys():
            raise record.error(
                f"there is no kind {record.get('kind')!r:.40}. Name its class in "
                f"{'selfplay.' if prefix else ''}kinds"
            )
        drafts += ((record, kinds[name], draft) for name, draft in seed.meant.items())
    if not (gradable := [(r, kind, draft) for r, kind, draft in drafts if kind.can_grade(draft)]):
        raise records[0].error("only a vote could answer this task, or any other in the file")
    return gradable
