"""Labels: the sandbox's own answers, as tokens for the model to imitate.

In the plain style a label is the answer alone. In the others, the kind's reasoning comes before it.
"""

import re
from collections.abc import Iterator, Sequence

from azr.errors import RejectedError
from azr.prompts.builder import PromptBuilder
from azr.prompts.question import Question
from azr.prompts.styles import Style
from azr.selfplay.played import Label
from azr.tasks.kind import DomainKind
from azr.tasks.questions import ask_solver
from azr.tasks.task import Task
from azr.types import Tokens
from azr_sandbox import Verifier

# A long number, or a long repeat. Drawn inputs give many, and they teach a model never to stop.
_SPRAWL = re.compile(r"\d{9}|(.{1,4})\1{6}")


def label_of(
    kind: DomainKind, task: Task, prompts: PromptBuilder, verifier: Verifier
) -> Label | None:
    """Return None if the kind has no right reply for this style, or it is too long."""
    style, question = prompts.style, ask_solver(kind, task)
    if len(prompt := style.encode(question)) > prompts.max_prompt_tokens:
        return None
    if style.reasons:
        reply = _worked_reply(kind, task, question, style, verifier)
    else:
        reply = _bare_reply(kind, task, question, style)
    fits = len(prompt) + len(reply) <= prompts.context_tokens
    return Label(prompt, reply) if reply and fits else None


def bare_program(kind: DomainKind, task: Task, style: Style) -> Label | None:
    """Return the program after its first line, if the solver's prompts start with it.

    The learner has to compute those tokens anyway, so imitating them costs next to nothing.
    """
    if style.reasons or not kind.ask_solver(task).completion.text.startswith(task.program):
        return None
    first_line = style.encoder.text(task.program.partition("\n")[0])
    # Followed by a statement, its last tokens are the same as in those prompts.
    whole = style.encoder.text(f"{task.program}\n\nx")[:-1]
    cut = min(len(first_line), len(whole) - 1)
    return Label(whole[:cut], whole[cut:]) if cut > 0 else None


def _bare_reply(kind: DomainKind, task: Task, question: Question[str], style: Style) -> Tokens:
    if any(map(_SPRAWL.search, (*task.inputs, *task.outputs))):
        return ()
    tokens = style.encoder.continuation(question.completion.answer or "")
    return tokens if len(tokens) <= 2 * kind.limits().solver_tokens else ()


def _worked_reply(
    kind: DomainKind, task: Task, question: Question[str], style: Style, verifier: Verifier
) -> Tokens:
    if not (answer := question.instruction.answer):
        return ()
    max_tokens = kind.limits().solver_tokens
    # The reasoning must end before the cold start would end it.
    thinking_tokens = kind.config.cold_start.solver_budget or max_tokens
    for reasoning in _ever_shorter(kind.reasoning(task, verifier)):
        text = style.worked_answer(reasoning, answer)
        tokens = style.encode_reply(text)
        if len(style.encode_part(reasoning)) < thinking_tokens and len(tokens) <= max_tokens:
            return tokens if _reads_back(style, question, text, answer) else ()
    return ()


def _reads_back(style: Style, question: Question[str], text: str, answer: str) -> bool:
    """Whether the label parses to its answer. A tag or a fence in a value can break it."""
    try:
        return style.read(question, text) == question.instruction.read(answer)
    except RejectedError:
        return False


def _ever_shorter(lines: Sequence[str]) -> Iterator[str]:
    """Yield the whole reasoning, then versions that omit ever more lines before the last."""
    if lines:
        yield "\n".join(lines)
    for kept in range(len(lines) - 3, 0, -1):
        yield "\n".join([*lines[:kept], "...", lines[-1]])
