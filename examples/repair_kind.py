"""Bug and repair: the proposer breaks a stored program, and the solver mends it.

azr train experiment=smoke selfplay.kinds=[code_o,examples/repair_kind.py:Repair]
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import unified_diff
from typing import TypeVar

import azr
from azr_sandbox import Verifier, fenced

T = TypeVar("T")


class Repair(azr.TaskKind):
    """A task's program is the right one. Its `data` holds the broken one, and a test that fails."""

    name = "repair"
    builds_on = "code_f"  # for its seeds, and its rule: an answer must give all of the outputs
    lends_programs, borrows_programs = False, True

    def ask_proposer(self, examples: Sequence[azr.Task]) -> azr.Question[azr.Task]:
        (right,) = examples
        return ask_to_rewrite(
            right.program,
            "Change a few characters, so that it still runs but gives wrong results.",
            lambda bug: azr.Task(right.program, right.inputs[:1], data={"bug": bug}),
        )

    def verify_proposal(self, draft: azr.Task, brief: azr.Brief, verifier: Verifier) -> azr.Task:
        """Draw the other inputs here, so that the proposer cannot aim its bug at them."""
        calls = azr.OutputPrediction(self.config).vary(draft, self.limits().inputs - 1, verifier)
        inputs = tuple(call.inputs[0] for call in (draft, *calls))
        return self.verify(replace(draft, inputs=inputs), verifier)

    def draft(self, program: str, inputs: Sequence[str]) -> azr.Task:
        return azr.Task(program, tuple(inputs[: self.limits().inputs]))

    def verify(self, draft: azr.Task, verifier: Verifier) -> azr.Task:
        program, runner = draft.program, azr.OutputPrediction(self.config)
        bug = draft.data.get("bug", off_by_one(program))  # seeds and other kinds bring none
        if len(edit(program, bug)) > len(tokens(program)) / 4:
            raise azr.RejectedError.invalid("rewrite", "a bug must leave most of the program")
        calls = [runner.verify(azr.Task(program, (given,)), verifier) for given in draft.inputs]
        tests = {}
        for call in calls:
            verdict = self.grade(call, bug, verifier)
            if verdict.verdict == "error":  # the sandbox failed, so the reply gets no reward
                raise azr.RejectedError(verdict)
            if verdict.cause == "mismatch":
                tests[call.outputs] = f"assert f({call.inputs[0]}) == {call.outputs[0]}"
        # One is shown. The hidden one defeats a constant, and a special case for the shown one.
        if len(tests) < 2:
            raise azr.RejectedError.invalid("harmless", "a bug must spoil two different outputs")
        outputs = tuple(call.outputs[0] for call in calls)
        data = {"bug": bug, "test": min(tests.values(), key=len)}
        return azr.Task(program, draft.inputs, outputs, data=data)

    def shape_of(self, task: azr.Task) -> str:
        """The same edit is a repeat, whichever program it breaks."""
        return " ".join(edit(task.program, task.data.get("bug", task.program)))

    def ask_solver(self, task: azr.Task) -> azr.Question[str]:
        request = f"It has a bug, so this fails: {task.data['test']}. Repair it."
        return ask_to_rewrite(task.data["bug"], request, str, answer=task.program)


def ask_to_rewrite(
    program: str, request: str, read: Callable[[str], T], answer: str = ""
) -> azr.Question[T]:
    """Show a program and ask for another version. With an `answer`, the question gets a label."""

    def read_block(reply: str) -> T:
        if not (blocks := fenced(reply, "python")):
            raise azr.RejectedError.invalid("format", "the reply needs a python block")
        return read(blocks[-1])

    return azr.Question(
        azr.Instruction(
            f"```python\n{program}\n```\n\n{request} Give the whole program in a `python` block.",
            read_block,
            answer=f"```python\n{answer}\n```" if answer else None,
        ),
        azr.Completion(
            f"# A function:\n{program}\n\n# {request}\ndef f",
            ("\n\n",),
            lambda rest: read(f"def f{rest}"),
            lead="def f",
            answer=f"{answer.removeprefix('def f')}\n\n" if answer.startswith("def f(") else None,
        ),
    )


def off_by_one(program: str) -> str:
    return re.sub(r"\b\d{1,6}\b", lambda number: str(int(number[0]) + 1), program, count=1)


def edit(program: str, bug: str) -> list[str]:
    """Return the tokens that were removed and added, such as `['-<', '+>']`."""
    changes = list(unified_diff(tokens(program), tokens(bug), n=0))[2:]  # after its two headings
    return [change for change in changes if change[0] in "-+"]


def tokens(program: str) -> list[str]:
    return re.findall(r"\w+|\S", program)
