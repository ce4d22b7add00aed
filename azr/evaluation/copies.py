"""Copies of a question within one benchmark. They are samples of one problem, and not many.

Some files repeat each question so that a trainer samples it several times. Counted as problems of
their own, the copies would make an interval far too narrow.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from azr.graders.problem import Problem

_GOLD_FIELDS = ("answer", "reward_model", "tests", "test", "output", "outputs")
_SAMPLE_FIELDS = ("responses", "correct", "parsed", "cut_off")


def with_copies_marked(problems: Sequence[Problem]) -> list[Problem]:
    """Set `copy_of` on each problem that has an earlier one's prompt, kind and gold answer."""
    originals: dict[tuple[object, ...], list[Problem]] = defaultdict(list)
    marked = []
    for problem in problems:
        alike = originals[problem.kind, problem.prompt_digest, problem.task]
        if original := next((other for other in alike if _gold(other) == _gold(problem)), None):
            marked.append(replace(problem, copy_of=original.id))
        else:
            alike.append(problem)
            marked.append(problem)
    return marked


def joined(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the graded rows of a problem's copies into one, under the original's id."""
    problems: dict[object, dict[str, Any]] = {}
    for row in rows:
        id = row.get("copy_of", row["id"])
        digest = row.get("digest") or row.get("task_digest")
        is_old = digest and "prompt_digest" not in row  # then its copies were not marked
        key = (row.get("kind"), digest) if is_old else id
        if first := problems.get(key):
            first |= {n: [*first.get(n, ()), *row[n]] for n in _SAMPLE_FIELDS if n in row}
        else:
            problems[key] = row | {"id": id}
    return list(problems.values())


def _gold(problem: Problem) -> object:
    if problem.math_golds or problem.answers or problem.record is None:
        return problem.math_golds, problem.answers
    return [problem.record.get(name) for name in _GOLD_FIELDS]
