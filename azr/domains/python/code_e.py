"""Error prediction: given a program and an input, name the exception that it raises, if any."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

from azr.domains.python.program_kind import ProgramKind
from azr.domains.python.trace import trace_of
from azr.errors import RejectedError
from azr.prompts.question import Completion, Instruction, Question, fence, opening
from azr.tasks.brief import Brief
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox.literals import are_literal_arguments
from azr_sandbox.replies import extract_answer
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import parse_program

# The solver's prompt in the think and direct styles. For the plain style, see `Completion` below.
_INSTRUCTION = """\
Predict whether `f` raises an exception when it is called with the arguments below.

{program}
{input}

Follow the program step by step. Then give the name of the exception's class in an `output` block, \
or NoError if the call returns."""

_WORKED_EXAMPLES = """\
def f(a):
    return a[2]

f([1])  # raises IndexError

def f(s):
    return s + '!'

f('hi')  # raises NoError
"""

_STATEMENTS = {
    "raise": ast.Raise,
    "assert": ast.Assert,
    "try": ast.Try,
    "except": ast.ExceptHandler,
}
_MISFITS = ("''", "[]", "{}", "0", "None", "'ab'", "[1, 'a']")


class ErrorPrediction(ProgramKind):
    """The `code_e` kind: the solver names the exception that a call raises, or NoError."""

    name = builds_on = "code_e"
    challenge = (
        "The call may raise an exception or return. The solver will see the program and the "
        "input, and must name the exception, or say that there is none."
    )
    heading = "Guess the error"
    lends_programs = False
    surprises = MappingProxyType({"diversity": "errors"})

    def verify_proposal(self, draft: Task, brief: Brief, verifier: Verifier) -> Task:
        """Keep the first input, even if it raises."""
        return self.verify(draft, verifier)

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        """Make a draft, mostly with an input that may not suit it: suitable ones never raise."""
        choices = (*_MISFITS, *[inputs[0]] * 3)
        return Task(program, (choices[derive_seed(program, inputs[0]) % len(choices)],))

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        if not are_literal_arguments(draft.inputs[0]):  # else the input itself could be what raises
            raise RejectedError.invalid("input", "an error task's input must be literal")
        verdict = verifier.grade(Row("run_e", draft.program, draft.inputs))
        if verdict.output is None:
            raise RejectedError(verdict)
        nodes = list(ast.walk(parse_program(draft.program)))
        for word in self.config.proposer.banned_error_statements:
            if any(isinstance(node, _STATEMENTS[word]) for node in nodes):
                raise RejectedError.invalid("forbidden", f"an error task may not use {word}")
        return replace(draft, outputs=(verdict.output,))

    def ask_solver(self, task: Task) -> Question[str]:
        instruction = _INSTRUCTION.format(
            program=fence("python", task.program), input=fence("input", task.inputs[0])
        )
        script = f"{_WORKED_EXAMPLES}\n{task.program}\n\nf({task.inputs[0]})  # raises"
        return Question(
            Instruction(
                instruction,
                lambda answer: extract_answer(answer, "code_e"),
                openings=(opening("output"),),
                answer=fence("output", task.outputs[0]),
            ),
            Completion(script, ("\n",), str.strip, answer=f" {task.outputs[0]}\n"),
        )

    def output_of(self, outcome: str) -> str | None:
        return {"=": "NoError", "!": outcome[1:]}.get(outcome[:1])

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        return trace_of(task, verifier)

    def rules(self) -> list[str]:
        banned = self.config.proposer.banned_error_statements
        rules = super().rules()
        if banned:
            rules.append(f"It uses none of these: {', '.join(banned)}.")
        return rules
