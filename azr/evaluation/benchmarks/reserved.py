"""Our own `heldout` and `validation` sets, judged by the training verifier."""

from collections.abc import Callable

from azr.config.schema import SelfPlayConfig
from azr.evaluation.benchmarks.predictions import arguments_of, read_call, read_output
from azr.problems.problem import Graders, Problem
from azr.problems.responses import read_function
from azr.tasks.kind import TaskKind
from azr.tasks.registry import make_kinds
from azr.tasks.reserved import reserved_tasks
from azr.tasks.task import Task
from azr_sandbox import SandboxError

_PLAIN_TOKENS = 96
_READERS: dict[str, Callable[[str], str | None]] = {
    "code_i": lambda response: (call := read_call(response)) and arguments_of(call),
    "code_o": read_output,
    "code_f": lambda response: read_function(response, "f"),
}


def problems(name: str) -> list[Problem]:
    """All three kinds, whichever are trained, so that runs compare."""
    return [
        task_problem(f"{kind.name}/{number}", f"{name} {kind.name}/{number}", kind, task)
        for kind in make_kinds(SelfPlayConfig(list(reserved_tasks(name))))
        for number, task in enumerate(reserved_tasks(name)[kind.name])
    ]


def task_problem(id: str, place: str, kind: TaskKind, task: Task) -> Problem:
    def judge(response: str, graders: Graders) -> bool | None:
        if (answer := _READERS[kind.name](response)) is None:
            return None
        verdict = kind.grade(task, answer, graders.verifier)
        if verdict.verdict == "error":
            raise SandboxError(f"{place}: {verdict.reason}")
        return verdict.verdict == "correct"

    question = kind.ask_solver(task)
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
