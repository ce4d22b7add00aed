"""Deduction: given a program and an input, predict the output."""

from types import MappingProxyType

from azr.domains.python.program_kind import ProgramKind
from azr.domains.python.trace import trace_of
from azr.prompts.question import Completion, Instruction, Question, fence, opening
from azr.tasks.task import Task
from azr_sandbox.replies import extract_answer
from azr_sandbox.rows import Verifier

# The solver's prompt in the plain style. The model continues `lead`, which is `assert f(...) ==`.
_COMPLETION = "{program}\n\n{lead}"

# The solver's prompt in the think and direct styles.
_INSTRUCTION = """\
{program}

What does the call f({input}) return?

Run the program in your head, line by line, and keep it short. Then give only the returned value \
in an `output` block, as a Python literal, with strings in quotes."""


class OutputPrediction(ProgramKind):
    """The `code_o` kind (deduction): the solver predicts what a program returns for an input.

    To change a part, subclass it, set a new `name`, and override a method of `TaskKind`:

        class Terse(azr.OutputPrediction):
            name = "terse"

            def verify(self, draft, verifier):
                if len(draft.program.splitlines()) > 2:
                    raise azr.RejectedError.invalid("long", "the program has more than two lines")
                return super().verify(draft, verifier)

    List the class in `selfplay.kinds`, as `file.py:Terse`.
    """

    name = builds_on = "code_o"
    surprises = MappingProxyType({"diversity": "outputs"})
    challenge = "The solver will see the program and the input, and must predict the output."
    heading = "Guess the output"
    has_one_answer = True

    def ask_solver(self, task: Task) -> Question[str]:
        """Show the program and its input, and ask for the output."""
        return ask_for_output(task.program, task.inputs[0], task.outputs[0])

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        """Return the call's trace."""
        return trace_of(task, verifier)

    def rationale(self, task: Task, verifier: Verifier) -> list[str]:
        """A hint is the start of the trace."""
        return trace_of(task, verifier)


def ask_for_output(program: str, given: str, output: str | None = None) -> Question[str]:
    instruction = _INSTRUCTION.format(program=fence("python", program), input=given)
    lead = f"assert f({given}) =="
    return Question(
        Instruction(
            instruction,
            lambda answer: extract_answer(answer, "code_o"),
            openings=(opening("output"),),
            answer=output and fence("output", output),
        ),
        Completion(
            _COMPLETION.format(program=program, lead=lead),
            ("\n",),
            lambda continuation: extract_answer(lead + continuation, "code_o"),
            lead,
            output and f" {output}\n",
            before_trace=f"{program}\n\n# trace f({given})\n",
        ),
        name="solve/code_o",
        fields={"program": program, "input": given},
    )
