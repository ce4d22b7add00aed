"""Abduction: given a program and its output, find an input."""

from azr.tasks.question import (
    Completion,
    Instruction,
    Question,
    fence,
    leading_arguments,
)
from azr.tasks.task import Task
from azr.tasks.triple import ProgramKind
from azr_sandbox.answers import final_answer
from azr_sandbox.literals import are_literal_arguments

_INSTRUCTION = """\
Find arguments for which `f` returns the output below. Any that do will count.

{program}
{output}

Work backwards from the output, step by step. Then give the arguments in an `input` block, as \
literals separated by commas, with strings in quotes. For the call `f('ab', 3)` that would be:

```input
'ab', 3
```"""

# Without these, a small model answers with the parameter's name.
_WORKED_EXAMPLES = """\
def f(s):
    return s + '!'

assert 'hi!' == f('hi')

def f(a):
    return a[1:]

assert [2, 3] == f([1, 2, 3])
"""


class InputPrediction(ProgramKind):
    name = builds_on = "code_i"
    surprises = (("diversity", "inputs"),)
    challenge = (
        "The solver will see the program and its output, and must find an input that gives it."
    )
    heading = "Guess the input"
    needs_literal_input = True

    def ask_solver(self, task: Task) -> Question[str]:
        given = task.inputs[0] if are_literal_arguments(task.inputs[0]) else None
        return ask_for_input(task.program, task.outputs[0], given)


def ask_for_input(program: str, output: str, given: str | None = None) -> Question[str]:
    instruction = _INSTRUCTION.format(
        program=fence("python", program), output=fence("output", output)
    )
    lead = f"assert {output} == f"
    return Question(
        Instruction(instruction, lambda answer: final_answer(answer, "code_i")),
        Completion(
            f"{_WORKED_EXAMPLES}\n{program}\n\n{lead}",
            ("\n",),
            leading_arguments,
            lead,
            given and f"({given})\n",
        ),
    )
