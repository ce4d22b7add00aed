"""Our own `heldout` and `validation` sets, judged by the training verifier."""

from azr.config.schema import SelfPlayConfig
from azr.graders.problem import Graders, Problem
from azr.tasks.held_out import reserved_tasks
from azr.tasks.kind import TaskKind
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox import SandboxError
from azr_sandbox.replies import find_answer

_PLAIN_TOKENS = 96


def problems(name: str) -> list[Problem]:
    """Return the set's problems of all three kinds, whichever are trained, so that runs compare."""
    return [
        task_problem(f"{kind.name}/{number}", f"{name} {kind.name}/{number}", kind, task)
        for kind in make_kinds(SelfPlayConfig(list(reserved_tasks(name))))
        for number, task in enumerate(reserved_tasks(name)[kind.name])
    ]


def task_problem(id: str, place: str, kind: TaskKind, task: Task) -> Problem:
    def judge(response: str, graders: Graders) -> bool | None:
        if (answer := find_answer(response, kind.name)) is None:
            return None
        verdict = kind.grade(task, answer, graders.verifier)
        if verdict.verdict == "error":
            raise SandboxError(f"{place}: {verdict.reason}")
        return verdict.verdict == "correct"

    question = kind.solver_question(task)
    return Problem(
        id,
        place,
        question,
        judge,
        kind.name,
        plain_tokens=_PLAIN_TOKENS,
        survives_cut=lambda _: False,
        task=(task.program, *task.inputs),
    )
