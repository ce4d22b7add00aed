"""A kind's questions, under the names by which `prompt.wording` replaces them."""

from dataclasses import replace

from azr.prompts.question import Question
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind
from azr.tasks.task import Task


def ask_proposer(kind: DomainKind, brief: Brief) -> Question[Task]:
    return replace(kind.ask_grounded(brief), name=f"propose/{kind.name}")


def ask_solver(kind: DomainKind, task: Task) -> Question[str]:
    return replace(kind.ask_solver(task), name=f"solve/{kind.name}")
