"""The proposer's side of the kinds whose task is a program, one input and its output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from azr.tasks.kind import PROGRAM_RULES, TaskKind, run_valid
from azr.tasks.question import (
    Completion,
    Instruction,
    Question,
    fence,
    leading_arguments,
    malformed,
)
from azr.tasks.source import count_functions, with_entry_named_f
from azr.tasks.task import RejectedError, Task
from azr_sandbox.answers import PYTHON_LABELS, fenced
from azr_sandbox.programs import imported_modules
from azr_sandbox.rows import Verifier
from azr_sandbox.syntax import ParseError, parse_program

_INSTRUCTION = """\
Invent a puzzle: a new Python program, and one input for it. {challenge}

Rules for the program:
{rules}

A good puzzle runs without an error, passes its data through several steps that have to be \
followed with care, and is unlike the earlier ones. Plan it before you write it.

Give the program in a `python` block, and the arguments for one call of `f` in an `input` block: \
separated by commas, with strings in quotes. The layout, on a puzzle that is far too easy:

```python
def f(word, times):
    return word * times
```
```input
'ab', 3
```{examples}"""

_CALL = "\nprint(f"


class TripleKind(TaskKind):
    challenge: ClassVar[str]  # tells the proposer what the solver will have to find
    heading: ClassVar[str]  # the same in a comment, so that the plain style can tell kinds apart
    needs_literal_input: ClassVar[bool] = False

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        shown = "".join(
            f"\n\nEarlier puzzle {number}:\n{fence('python', task.program)}\n"
            f"{fence('input', task.inputs[0])}\n{fence('output', task.outputs[0])}"
            for number, task in enumerate(examples, 1)
        )
        instruction = _INSTRUCTION.format(
            challenge=self.challenge, rules=self._rules(), examples=shown
        )
        script = "".join(
            f"{t.program}\n{_CALL}({t.inputs[0]}))  # {t.outputs[0]}\n\n" for t in examples
        )
        return Question(
            Instruction(instruction, self._read_fences),
            # The comment would hold the output, which is for the sandbox to find.
            Completion(f"# {self.heading}\n\n{script}def f", (")  #", "\ndef "), self._read_script),
        )

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        return Task(program, (inputs[0],))

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        output, literal_input = run_valid(draft.program, draft.inputs[0], verifier)
        if self.needs_literal_input and literal_input is None:
            raise RejectedError.invalid("input", "no literal input could stand for the task's own")
        return replace(draft, outputs=(output,))

    def _rules(self) -> str:
        rules = [PROGRAM_RULES]
        if self.config.single_function:
            rules.append("- It defines no function other than `f`.")
        if self.config.banned_imports:
            rules.append(f"- It imports none of these: {', '.join(self.config.banned_imports)}.")
        return "\n".join(rules)

    def _read_fences(self, answer: str) -> Task:
        programs, inputs = fenced(answer, *PYTHON_LABELS), fenced(answer, "input")
        if not (programs and inputs):
            raise malformed("the answer needs a python block and an input block")
        return self._checked(programs[0], inputs[0])

    def _read_script(self, continuation: str) -> Task:
        body, called, call = continuation.partition(_CALL)
        if not called:
            raise malformed("the reply never prints a call of f")
        return self._checked(f"def f{body}".rstrip(), leading_arguments(call))

    def _checked(self, program: str, given: str) -> Task:
        """Apply the recipe's own rules. They bind proposals, but not seeds or the verifier."""
        try:
            program = with_entry_named_f(program)
            modules = imported_modules(parse_program(program))
        except ParseError as error:
            raise RejectedError.invalid("syntax", f"the program does not parse: {error}") from None
        if self.config.single_function and count_functions(program) > 1:
            raise RejectedError.invalid("several_functions", "the program has more than one def")
        for module in modules:
            if any(f"{module}.".startswith(f"{name}.") for name in self.config.banned_imports):
                raise RejectedError.invalid("forbidden", f"the recipe bans importing {module}")
        return Task(program, (given,))
