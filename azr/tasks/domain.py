"""The base of task kinds that are not Python programs."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import ClassVar

from azr.errors import RejectedError, raise_if_ours
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr_sandbox import Verdict, Verifier

ANY_DOMAIN = "a domain's"  # the kind of a seed row that names none, and is not Python
_PATIENCE = 1000  # useless drafts in a row


class DomainKind(TaskKind):
    """A kind whose tasks are not Python, so that it brings its own rules.

    Set `name`, and define `ask_proposer`, `verify`, `ask_solver` and `grade`. The other methods are
    optional. Model text must not run in them: pass it to `verifier.run_script`. The SQL kinds in
    `azr/domains/sql` are the example to copy.
    """

    builds_on = ANY_DOMAIN
    domain = ""  # give several kinds one word here, and each proposal becomes a task of them all
    topics: ClassVar[Sequence[str]] = ()  # for `selfplay.proposer.topics=builtins`

    @abstractmethod
    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        """Return `correct` or `wrong`. The verdict `error` leaves the answer out of training."""

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        """Make a draft from another kind's program and inputs. It also gets that task's `data`."""
        return Task(program, tuple(inputs[:1]))

    def shape_of(self, task: Task) -> str:
        """Return a text that is equal for tasks that count as the same. It gets drafts too.

        By default that is the program, whatever its spacing.
        """
        return " ".join(task.program.split())

    def is_trivial(self, task: Task) -> bool:
        """Whether a verified task is too easy to be worth keeping. By default none is."""
        return False

    def variants(self, task: Task, random: Random) -> Iterable[Task]:
        """Yield drafts that ask the same about other data. Each gives a further label."""
        return ()

    def generate(self, random: Random) -> Task | None:
        """Draw a draft from `random` alone. Seeds and held-out tasks come from here."""
        return None

    def describe(self, task: Task) -> str:
        """Return the task as the terminal and the report show it."""
        data = [json.dumps(task.data, ensure_ascii=False)] if task.data else []
        return "\n".join([task.program, *task.inputs, *task.outputs, *data])


def worthwhile(kind: DomainKind, drafts: Iterable[Task], verifier: Verifier) -> Iterator[Task]:
    """Verify drafts, and yield those that are valid and not trivial."""
    misses = 0
    for draft in drafts:
        try:
            task = kind.verify(replace(draft, outputs=()), verifier)
        except RejectedError as rejection:
            raise_if_ours(rejection)
            task = None
        if task and not kind.is_trivial(task):
            misses = 0
            yield task
        elif (misses := misses + 1) > _PATIENCE:
            return


def generated_drafts(kind: DomainKind, random: Random) -> Iterator[Task]:
    return iter(lambda: kind.generate(random), None)
