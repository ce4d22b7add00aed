"""Our own `heldout` and `validation` sets, judged by the training verifier."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from azr.config.schema import SandboxConfig, SelfPlayConfig
from azr.errors import RejectedError, UserError
from azr.graders.problem import Graders, Problem
from azr.graders.verifier import start_verifier
from azr.prompts.question import Question
from azr.tasks.domain import DomainKind
from azr.domains.python.held_out import domain_tasks, reserved_tasks
from azr.tasks.kind import TaskKind
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox import SandboxError
from azr_sandbox.replies import find_answer
from azr_sandbox.replies.layout import conclusion

_PLAIN_TOKENS, _LEAD_CHARACTERS = 96, 20


def problems(
    name: str, kinds: Sequence[TaskKind], sandbox: SandboxConfig, prefix: str
) -> list[Problem]:
    """Return the set's problems for a model that was trained on these kinds.

    Any Python kind brings in all three, so that runs compare.
    """
    tasks: dict[TaskKind, list[Task]] = {}
    domains = [kind for kind in kinds if isinstance(kind, DomainKind)]
    if len(domains) < len(kinds) or not kinds:
        for kind in make_kinds(SelfPlayConfig(list(reserved_tasks(name)))):
            tasks[kind] = reserved_tasks(name)[kind.name]
    if domains:
        with closing(start_verifier(sandbox)) as verifier:
            tasks |= {kind: domain_tasks(kind, name, verifier) for kind in domains}
    if lacking := [kind.name for kind in tasks if not tasks[kind]]:
        raise UserError(
            f"The kind {lacking[0]} has no {name} tasks, which come from its `generate` method. "
            f"Or score a seed file: {prefix}benchmarks=[mine] {prefix}data.mine=FILE."
        )
    return [
        task_problem(f"{kind.name}/{number}", f"{name} {kind.name}/{number}", kind, task)
        for kind in tasks
        for number, task in enumerate(tasks[kind])
    ]


def task_problem(id: str, place: str, kind: TaskKind, task: Task) -> Problem:
    question = kind.solver_question(task)
    if not (plain := question.completion).lead:  # it tells a plain response from the others
        question = replace(question, completion=replace(plain, lead=plain.text[-_LEAD_CHARACTERS:]))

    def judge(response: str, graders: Graders) -> bool | None:
        is_domain = isinstance(kind, DomainKind)
        answer = _read(question, response) if is_domain else find_answer(response, kind.name)
        if answer is None:
            return None
        verdict = kind.grade(task, answer, graders.verifier)
        if verdict.verdict == "error":
            raise SandboxError(f"{place}: {verdict.reason}")
        return verdict.verdict == "correct"

    return Problem(
        id,
        place,
        question,
        judge,
        kind.name,
        plain_tokens=_PLAIN_TOKENS,
        survives_cut=lambda _: False,
        task=(task.program, *task.inputs, task.id) if task.data else (task.program, *task.inputs),
    )


def _read(question: Question[str], response: str) -> str | None:
    """Read a response in any prompt style with the kind's own readers."""
    plain = question.completion
    try:
        if response.startswith(plain.lead):
            return plain.read(response.removeprefix(plain.lead))
        return question.instruction.read(conclusion(response))
    except RejectedError:
        return None
