"""Labels: the sandbox's own answers, as tokens for the model to imitate.

In the plain style a label is the answer alone. In the others, the kind's reasoning comes before it.
The trace style teaches both.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from azr.errors import RejectedError
from azr.prompts.builder import PromptBuilder
from azr.prompts.question import Question
from azr.prompts.styles import Style, TraceStyle
from azr.selfplay.played import Label, Labels
from azr.tasks.kind import DomainKind
from azr.tasks.questions import ask_solver
from azr.tasks.task import Task
from azr.types import Tokens
from azr_sandbox import SandboxError, Verifier

# A long number, or a long repeat. Drawn inputs give many, and they teach a model never to stop.
_SPRAWL = re.compile(r"\d{9}|(.{1,4})\1{6}")


def labels_of(
    kind: DomainKind, tasks: Sequence[Task], prompts: PromptBuilder, verifier: Verifier
) -> Labels:
    """Label a task and its variants, but for those with no right reply that is short enough."""
    style, made, direct = prompts.style, [], []
    if not style.reasons:
        tasks = [t for t in tasks if not any(map(_SPRAWL.search, (*t.inputs, *t.outputs)))]
    questions = [ask_solver(kind, task) for task in tasks]
    try:
        if style.reasons or any(map(style.traces, questions)):
            kind.prepare_reasoning(tasks, verifier)
        for task, question in zip(tasks, questions, strict=True):
            made += _label(kind, task, question, prompts, verifier)
            if style.traces(question):
                at_once = replace(question.completion, before_trace=None)
                direct += _label(
                    kind, task, replace(question, completion=at_once), prompts, verifier
                )
    except SandboxError:
        return Labels(made, direct, has_fault=True)
    return Labels(made, direct)


def bare_program(kind: DomainKind, task: Task, style: Style) -> Label | None:
    """Return the program after its first line, if the solver's prompts start with it.

    A model that plays both roles has to compute those tokens anyway, so imitating them is cheap.
    """
    if style.reasons or not kind.config.proposer.is_shared:
        return None
    if not kind.ask_solver(task).completion.text.startswith(task.program):
        return None
    first_line = style.encoder.text(task.program.partition("\n")[0])
    # Followed by a statement, its last tokens are the same as in those prompts.
    whole = style.encoder.text(f"{task.program}\n\nx")[:-1]
    cut = min(len(first_line), len(whole) - 1)
    return Label(whole[:cut], whole[cut:]) if cut > 0 else None


def _label(
    kind: DomainKind,
    task: Task,
    question: Question[str],
    prompts: PromptBuilder,
    verifier: Verifier,
) -> list[Label]:
    style, most = prompts.style, kind.limits().solver_tokens
    if len(prompt := style.encode(question)) > prompts.max_prompt_tokens:
        return []
    if style.reasons:
        reply = _worked_reply(kind, task, question, style, verifier)
    elif isinstance(style, TraceStyle) and style.traces(question):
        lines = kind.reasoning(task, verifier)
        reply, most = style.encode_trace(lines) if lines else (), kind.config.solver.trace_tokens
    else:
        reply, most = style.encoder.continuation(question.completion.answer or ""), 2 * most
    fits = 0 < len(reply) <= min(most, prompts.context_tokens - len(prompt))
    return [Label(prompt, reply)] if fits else []


def _worked_reply(
    kind: DomainKind, task: Task, question: Question[str], style: Style, verifier: Verifier
) -> Tokens:
    answer = question.instruction.answer
    if not (answer and (reasoning := "\n".join(kind.reasoning(task, verifier)))):
        return ()
    # The reasoning must end before the cold start would end it.
    budget = kind.config.cold_start.solver_budget or kind.limits().solver_tokens
    text = style.worked_answer(reasoning, answer)
    is_sound = len(style.encode_part(reasoning)) < budget and _reads_back(
        style, question, text, answer
    )
    return style.encode_reply(text) if is_sound else ()


def _reads_back(style: Style, question: Question[str], text: str, answer: str) -> bool:
    """Whether the label parses to its answer. A tag or a fence in a value can break it."""
    try:
        return style.read(question, text) == question.instruction.read(answer)
    except RejectedError:
        return False
