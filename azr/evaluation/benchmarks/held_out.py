"""Our own `heldout` and `validation` sets, judged by the training verifier."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from azr.config.schema import SandboxConfig, SelfPlayConfig
from azr.errors import RejectedError, UserError
from azr.graders.problem import Graders, Problem
from azr.graders.verifier import start_verifier
from azr.prompts.question import Question
from azr.tasks.kind import DomainKind
from azr.tasks.questions import ask_solver
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox import SandboxError
from azr_sandbox.replies import find_answer
from azr_sandbox.replies.layout import conclusion
from azr_sandbox.rows import KINDS

_PLAIN_TOKENS, _LEAD_CHARACTERS = 96, 20


def problems(
    name: str, kinds: Sequence[DomainKind], sandbox: SandboxConfig, prefix: str
) -> list[Problem]:
    """Return the set's problems for a model that was trained on these kinds, or on the usual."""
    stand_ins = [name for kind in kinds for name in kind.scored_as]
    own = [kind for kind in kinds if not kind.scored_as]
    if any(kind.scored_as and any(map(kind.shares_with, own)) for kind in kinds):
        # It only supplies a game's programs, so kinds that are not played would dilute the score.
        stand_ins = [kind.name for kind in kinds if kind.name in stand_ins]
    names = list(dict.fromkeys(stand_ins)) if kinds else SelfPlayConfig().kinds
    scored = [*make_kinds(SelfPlayConfig(names)), *own]
    with closing(start_verifier(sandbox)) as verifier:
        for kind in scored:
            kind.prepare(verifier)
        tasks = {kind: kind.held_out(name, verifier) for kind in scored}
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


def task_problem(id: str, place: str, kind: DomainKind, task: Task) -> Problem:
    question = ask_solver(kind, task)
    if not (plain := question.completion).lead:  # it tells a plain response from the others
        question = replace(question, completion=replace(plain, lead=plain.text[-_LEAD_CHARACTERS:]))

    def judge(response: str, graders: Graders) -> bool | None:
        is_known = kind.name in KINDS  # to the lenient reader that all benchmarks use
        answer = find_answer(response, kind.name) if is_known else read_response(question, response)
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
        task=_identity(task),
    )


def _identity(task: Task) -> tuple[str, ...]:
    """Return what a result's digest is made of. Stored results need it to stay as it is."""
    data = [replace(task, message=None).id] if task.data else []
    return task.program, *task.inputs, *data


def read_response(question: Question[str], response: str) -> str | None:
    """Read a response in any prompt style with the kind's own readers."""
    plain = question.completion
    try:
        if response.startswith(plain.lead):
            return plain.read(response.removeprefix(plain.lead))
        if plain.before_trace and f"\n{plain.lead}" in response:  # below its trace
            return plain.read(response.rpartition(f"\n{plain.lead}")[2])
        return question.instruction.read(conclusion(response))
    except RejectedError:
        return None
