"""Induction: given some of a program's inputs and outputs and a hint, write the program."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from types import MappingProxyType

from azr.domains.python.behaviour import is_constant, returns_an_argument
from azr.domains.python.induction import distinct_inputs, leak_in, spelled_alike
from azr.domains.python.kind import PROGRAM_RULES, TaskKind, run_valid
from azr.domains.python.program_kind import held_to_rules
from azr.domains.python.shape import ingredients_hint
from azr.domains.python.source import top_level_names
from azr.errors import RejectedError
from azr.prompts.question import (
    CALL_OPENING,
    NEXT_STATEMENT,
    PROGRAM_OPENING,
    Completion,
    Instruction,
    Question,
    call_block,
    comment,
    fence,
    leading_arguments,
    malformed,
    names_in,
    opening,
)
from azr.tasks.kind import KindLimits, Score
from azr.tasks.profile import Profile
from azr.tasks.task import Task
from azr_sandbox.replies import extract_answer
from azr_sandbox.replies.layout import PYTHON_LABELS, fenced
from azr_sandbox.replies.programs import read_function
from azr_sandbox.replies.values import arguments_in
from azr_sandbox.rows import Verifier

# The prompts of the think and direct styles. For the plain style, see each `Completion` below.
_PROPOSER_INSTRUCTION = """\
Turn the program below into a puzzle. The solver will never see it. They will get half of your \
inputs with their outputs, and a hint from you, and must write a function that also gets the other \
half right.

{program}

Choose {count} different inputs on which `f` runs without an error, and which together show all \
that it does. Write a hint that makes the puzzle hard but fair, and that does not quote the code.

Give each input as a call of `f`, in an `input` block of its own, and then the hint in a `message` \
block. This input is known to run:

{known}"""

_SOLVER_INSTRUCTION = """\
Write the function `f` for which these hold. It will also be tested on inputs that you cannot see, \
so find the rule behind them.

{pairs}

The author's hint: {message}

{rules}

Look for the rule, and keep it short. Then give the whole program in a `python` block."""

_CALL = "print(f"


class FunctionInduction(TaskKind):
    """The `code_f` kind: the solver sees half of the pairs and a hint, and writes the program."""

    name = builds_on = "code_f"
    lends_programs, borrows_programs = False, True
    surprises = MappingProxyType({"input_diversity": "inputs", "output_diversity": "outputs"})

    def limits(self) -> KindLimits:
        """It is handed its program, and so cannot be blamed for repeating it."""
        tasks = self.config.solver.code_f_tasks
        return replace(super().limits(), per_shape=None, variants=0, tasks=tasks)

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        (source,) = examples
        program, known, count = source.program, source.inputs[0], self.config.proposer.inputs
        instruction = _PROPOSER_INSTRUCTION.format(
            program=fence("python", program), count=count, known=call_block(known)
        )
        script = f"{_worked_example(count)}\n\n{program}\n\n{_CALL}({known}))\n{_CALL}"
        return Question(
            Instruction(
                instruction,
                partial(self._read_fences, program),
                openings=(CALL_OPENING,) * count + (opening("message"),),
            ),
            Completion(script, ("\n\n",), partial(self._read_calls, source), _CALL),
            fields={"program": program, "input": known, "count": str(count)},
        )

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        chosen = distinct_inputs(program, inputs)[: self.config.proposer.inputs]
        if len(chosen) < self.config.proposer.inputs:
            raise RejectedError.invalid(
                "repeated_input", f"{self.config.proposer.inputs} different inputs are needed"
            )
        return Task(program, chosen, message=ingredients_hint(program))

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        if len(draft.inputs) < 2:
            raise RejectedError.invalid("input", "one input to show and one to hide are needed")
        verifier.validate(draft.program, draft.inputs, len(draft.inputs))  # all in one call
        runs = [(given, *run_valid(draft.program, given, verifier)) for given in draft.inputs]
        literals = [literal or given for given, _, literal in runs]
        if len(distinct_inputs(draft.program, literals)) < len(runs):
            raise RejectedError.invalid("repeated_input", "the inputs are not all different")
        inputs = [_independent(draft.program, given, literal) for given, _, literal in runs]
        outputs = tuple(output for _, output, _ in runs)
        task = replace(draft, inputs=spelled_alike(draft.program, inputs), outputs=outputs)
        if leaked := leak_in(task):
            raise RejectedError.invalid("leaked_program", f"the message holds {leaked}")
        return task

    def is_trivial(self, task: Task) -> bool:
        """Whether `f` echoes, or a table of the shown pairs and one constant would pass."""
        hidden = task.outputs[len(task.outputs) // 2 :]
        is_echo = all(returns_an_argument(*pair) for pair in task.pairs)
        return is_echo or is_constant(task.outputs) or is_constant(hidden)

    def profile(self, task: Task, verifier: Verifier, known: Profile | None = None) -> Profile:
        """Judge the program without the hint, and its triviality by the pairs alone."""
        profile = super().profile(replace(task, message=None), verifier, known)
        return replace(profile, is_trivial=self.is_trivial(task))

    def ask_solver(self, task: Task) -> Question[str]:
        visible = task.pairs[: len(task.inputs) // 2]
        lines = [f"assert f({given}) == {output}" for given, output in visible]
        instruction = _SOLVER_INSTRUCTION.format(
            pairs=fence("python", "\n".join(lines)), message=task.message or "", rules=PROGRAM_RULES
        )
        is_one_function = re.fullmatch(r"def f\(.*(\n([ \t].*)?)*", task.program)
        hint = comment(task.message or "")
        return Question(
            Instruction(
                instruction,
                _read_program,
                openings=(PROGRAM_OPENING,),
                answer=fence("python", task.program),
            ),
            Completion(
                "\n".join([*lines, "", f"{hint}def f"]),
                NEXT_STATEMENT,
                lambda body: extract_answer(f"def f{body}", "code_f"),
                "def f",
                f"{task.program.removeprefix('def f')}\n\nassert" if is_one_function else None,
            ),
            fields={"pairs": "\n".join(lines), "message": task.message or ""},
        )

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """A wrong program is a program all the same."""
        try:
            return Task(held_to_rules(answer, self.config.proposer), task.inputs[:1])
        except RejectedError:
            return None

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        """List only the visible pairs, since the sandbox cannot know how to find the rule."""
        visible = task.pairs[: len(task.inputs) // 2]
        return [f"f({given}) must return {output}." for given, output in visible]

    def score(self, task: Task, answers: Sequence[str], verifier: Verifier) -> list[Score]:
        scores = super().score(task, answers, verifier)
        if self.config.rewards.code_f == "binary":
            return scores
        distinct = dict(zip(answers, scores, strict=True))
        partly = {a: self._partly(task, a, score, verifier) for a, score in distinct.items()}
        return [partly[answer] for answer in answers]

    def _partly(self, task: Task, answer: str, whole: Score, verifier: Verifier) -> Score:
        """Give a wrong answer credit for hidden pairs only, since the others can be copied."""
        if whole.verdict.verdict != "wrong":
            return whole
        hidden = [
            self.grade(replace(task, inputs=(given,), outputs=(output,)), answer, verifier)
            for given, output in task.pairs[len(task.inputs) // 2 :]
        ]
        if fault := next((result for result in hidden if result.verdict == "error"), None):
            return Score(fault, 0.0)
        share = fmean(result.verdict == "correct" for result in hidden)
        is_share = self.config.rewards.code_f == "accuracy"
        return Score(whole.verdict, share if is_share else float(share > 0))

    def _read_fences(self, program: str, answer: str) -> Task:
        inputs, messages = fenced(answer, "input"), fenced(answer, "message")
        if len(inputs) < self.config.proposer.inputs or not messages:
            raise malformed(
                f"the answer needs {self.config.proposer.inputs} input blocks and a message block"
            )
        chosen = map(arguments_in, inputs[-self.config.proposer.inputs :])
        return Task(program, tuple(chosen), message=messages[0])

    def _read_calls(self, source: Task, continuation: str) -> Task:
        """Read a plain-style proposal. The known input counts as the first.

        A small model writes no hint, so one is derived from the program.
        """
        calls = [leading_arguments(call) for call in continuation.split(f"\n{_CALL}")]
        return self.draft(source.program, [source.inputs[0], *calls])


def _independent(program: str, given: str, literal: str | None) -> str:
    """Return the input in a form that needs none of the hidden program's names."""
    if not names_in(given) & top_level_names(program):
        return given
    if literal is None:
        raise RejectedError.invalid("input", "an input depends on the hidden program")
    return literal


def _read_program(answer: str) -> str:
    """Extract the program. A block with no `f` is a wrong answer; no block is a malformed one."""
    program = read_function(answer, "f") or next(iter(fenced(answer, *PYTHON_LABELS)), None)
    if program is None:
        raise malformed("the answer needs a python block")
    return program


def _worked_example(count: int) -> str:
    calls = "\n".join(f"{_CALL}({(7 * n) % 10 + 10 * (n // 10)}))" for n in range(1, count + 1))
    return f"def f(n):\n    return n + 1\n\n{calls}"
