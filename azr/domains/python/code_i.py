"""Abduction: given a program and its output, find an input."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import MappingProxyType

from azr.domains.python.program_kind import ProgramKind
from azr.domains.python.trace import trace_of
from azr.prompts.question import (
    CALL_OPENING,
    Completion,
    Instruction,
    Question,
    call_block,
    fence,
    malformed,
)
from azr.tasks.kind import KindLimits
from azr.tasks.task import Task
from azr_sandbox.literals import are_literal_arguments
from azr_sandbox.replies import extract_answer, find_answer
from azr_sandbox.rows import Verifier
from azr_sandbox.study import Findings

# The solver's prompt in the think and direct styles. For the plain style, see `Completion` below.
_INSTRUCTION = """\
{program}

With which arguments does `f` return {output}? Any that do will count.

Work backwards from that output, and keep it short. Then give only the call of `f` in an `input` \
block, with Python literals as its arguments."""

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
    """The `code_i` kind (abduction): the solver finds an input that gives a program's output.

    Any input that gives the output is right. To change a part, subclass it, set a new `name`,
    override a method of `TaskKind`, and list the class in `selfplay.kinds` as `file.py:Class`.
    """

    name = builds_on = "code_i"
    surprises = MappingProxyType({"diversity": "inputs"})
    challenge = (
        "The solver will see the program and its output, and must find an input that gives it."
    )
    heading = "Guess the input"
    needs_literal_input = True

    def limits(self) -> KindLimits:
        variants = self.config.labels.input_variants
        limits = super().limits()
        return limits if variants is None else replace(limits, variants=variants)

    def is_trivial(self, task: Task) -> bool:
        """Whether `f` is called with no argument, so that there is nothing to find."""
        return not task.inputs[0].strip()

    def telling_inputs(self, findings: Findings) -> Iterable[str]:
        """Yield one input for each other output, or the question would be asked twice."""
        asked = {findings.own.outcome}
        for trial in findings.others:
            if trial.returned and trial.outcome not in asked:
                asked.add(trial.outcome)
                yield trial.input

    def ask_solver(self, task: Task) -> Question[str]:
        """Show the program and its output, and ask for an input."""
        given = task.inputs[0] if are_literal_arguments(task.inputs[0]) else None
        return ask_for_input(task.program, task.outputs[0], given)

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """A wrong input is right for the output that it does give."""
        return (
            replace(task, inputs=(answer,), outputs=()) if are_literal_arguments(answer) else None
        )

    def guess_rate(self, own: str, others: Sequence[str]) -> float:
        """Estimate how often a guessed input is right: never, if no other gave this output."""
        return super().guess_rate(own, others) if own in others else 0.0

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        """Return a label's reasoning, which tries the task's input line by line."""
        lines = trace_of(task, verifier)
        return [f"Try f({task.inputs[0]}).", *lines, "That is the output."] if lines else []


def ask_for_input(program: str, output: str, given: str | None = None) -> Question[str]:
    instruction = _INSTRUCTION.format(program=fence("python", program), output=output)
    lead = f"assert {output} == f"
    return Question(
        Instruction(
            instruction,
            lambda answer: extract_answer(answer, "code_i"),
            openings=(CALL_OPENING,),
            answer=given and call_block(given),
        ),
        Completion(
            f"{_WORKED_EXAMPLES}{program}\n\n{lead}",
            ("\n",),
            lambda continuation: _called_with(lead + continuation),
            lead,
            given and f"({given})\n",
            _WORKED_EXAMPLES,
        ),
        name="solve/code_i",
        fields={"program": program, "output": output},
    )


def _called_with(assertion: str) -> str:
    if (arguments := find_answer(assertion, "code_i")) is None:
        raise malformed("the reply holds no complete call of f")
    return arguments
