"""The proposer's side of the kinds whose task is a program, one input and its output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from tokenize import TokenError
from typing import ClassVar

from azr.config.schema import ProposerConfig
from azr.domains.python.composite import composed, count_parts, part_names, parts_listing
from azr.domains.python.growth import draw_growth
from azr.domains.python.kind import PROGRAM_RULES, TaskKind, run_valid
from azr.domains.python.shape import ingredients_hint
from azr.domains.python.source import (
    count_functions,
    holds_its_own_test,
    with_entry_named_f,
    without_comments,
    without_extra_results,
    without_prints,
    without_top_level_statements,
)
from azr.domains.python.starts import Start, draw_start
from azr.domains.python.topics import TOPICS
from azr.domains.python.trace import trace_together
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
)
from azr.tasks.brief import Brief
from azr.tasks.kind import KindLimits
from azr.tasks.task import Task
from azr_sandbox.programs import imported_modules
from azr_sandbox.replies.layout import PYTHON_LABELS, fenced
from azr_sandbox.replies.values import arguments_in
from azr_sandbox.rows import Verifier
from azr_sandbox.syntax import ParseError, parse_program

# The proposer's prompt in the plain style: a script of earlier tasks, which the model continues.
_COMPLETION = "# {heading}\n\n{examples}{ending}"

# The proposer's prompt in the think and direct styles.
# Models copy a finished example and recite a list that comes last, so the layout has no puzzle of
# its own, and the request follows the rules.
_INSTRUCTION = """\
You write Python puzzles. A puzzle is a program and one input for it. {challenge}

{rules}{examples}

Now invent one new puzzle, on an idea of your own. It runs without an error, and passes its data \
through a few steps that have to be followed with care. Say in a sentence what `f` will do. Then \
give the program in a `python` block, and after it one call of `f` in an `input` block."""

_COMPOSITE = """

This time, build on the functions below. Your `f` must call {names}, with values made from its own \
parameters and variables. They will be put in front of your program, so do not write them again.

{parts}"""

_CALL = "\nprint(f"
_REMOVALS = {
    "comments": without_comments,
    "top_level": without_top_level_statements,
    "prints": without_prints,
    "extra_results": without_extra_results,
}


class ProgramKind(TaskKind):
    """The base of the kinds whose proposer writes a program and one input for it."""

    challenge: ClassVar[str]  # tells the proposer what the solver will have to find
    heading: ClassVar[str]  # the same in a comment, so that the plain style can tell kinds apart
    needs_literal_input: ClassVar[bool] = False

    def limits(self) -> KindLimits:
        return replace(super().limits(), inputs=0)

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self._ask_for_program(Brief(examples))

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        has_own_wording = type(self).ask_proposer is not ProgramKind.ask_proposer
        if has_own_wording and not brief.parents:
            return super().ask_grounded(brief)
        return self._ask_for_program(brief)

    def count_parents(self, step: int, random: Random) -> int:
        """A composite task's program calls the functions of its parents."""
        return count_parts(self.config.composite, step, random)

    def verify_proposal(self, draft: Task, brief: Brief, verifier: Verifier) -> Task:
        """A function whose start was given gets the first of the start's inputs that it runs on."""
        start = self._start(brief)
        if start and draft.inputs == start.inputs[:1]:
            verdicts = verifier.validate(draft.program, start.inputs, 1)
            ran = (given for given, verdict in verdicts.items() if verdict.verdict == "valid")
            draft = replace(draft, inputs=(next(ran, start.inputs[0]),))
        return self.verify(draft, verifier)

    def prepare_reasoning(self, tasks: Sequence[Task], verifier: Verifier) -> None:
        trace_together(tasks, verifier)

    def _start(self, brief: Brief) -> Start | None:
        if brief.base:
            return draw_growth(brief.base, self.words, Random(brief.seed))
        if brief.topic not in TOPICS:
            return None
        return draw_start(TOPICS[brief.topic], self.words, Random(brief.seed))

    def _ask_for_program(self, brief: Brief) -> Question[Task]:
        parts = brief.parents
        if start := self._start(brief):
            completion = self._script_of_functions(brief, start)
        else:
            completion = self._script_with_calls(brief, parts)
        examples = [
            f"{t.program}\n{_CALL}({t.inputs[0]}))  # {t.outputs[0]}" for t in brief.examples
        ]
        fields = {"examples": "\n\n".join(examples), "rules": " ".join(self.rules())}
        fields |= {"request": brief.request, "heading": brief.heading}
        return Question(self._instruction(brief, parts), completion, fields=fields)

    def _instruction(self, brief: Brief, parts: Sequence[Task]) -> Instruction[Task]:
        shown = "".join(
            f"\n\nEarlier puzzle {number}:\n{fence('python', task.program)}\n"
            f"{call_block(task.inputs[0])}\n"
            f"It returns {task.outputs[0]}. {brief.rate_of(task)}".rstrip()
            for number, task in enumerate(brief.examples, 1)
        )
        if parts:
            names = " and ".join(part_names(parts))
            shown += _COMPOSITE.format(names=names, parts=fence("python", parts_listing(parts)))
        if brief.request:
            shown += f"\n\n{brief.request}"
        text = _INSTRUCTION.format(
            challenge=self.challenge, rules=" ".join(self.rules()), examples=shown
        )
        openings = (PROGRAM_OPENING, CALL_OPENING)
        return Instruction(text, partial(self._read_fences, parts), openings=openings)

    def _script_with_calls(self, brief: Brief, parts: Sequence[Task]) -> Completion[Task]:
        """Word the plain prompt in which the model writes a function and then a call of it."""
        examples = "".join(
            f"{comment(brief.rate_of(t))}{t.program}\n{_CALL}({t.inputs[0]}))  # {t.outputs[0]}\n\n"
            for t in brief.examples
        )
        heading = brief.heading
        if parts:
            names = " and ".join(part_names(parts))
            heading = f"{parts_listing(parts)}\n# f is built from {names}, and calls {names}\n"
        text = _COMPLETION.format(heading=self.heading, examples=examples, ending=f"{heading}def f")
        # It stops before the comment, which would hold the output. That is for the sandbox to find.
        return Completion(text, (")  #", "\ndef "), partial(self._read_script, parts), "def f")

    def _script_of_functions(self, brief: Brief, start: Start) -> Completion[Task]:
        """Word the plain prompt in which the model finishes a function, and writes no input."""
        examples = "".join(
            f"{comment(ingredients_hint(t.program))}{comment(brief.rate_of(t))}{t.program}\n\n"
            for t in brief.examples
        )

        def read(body: str) -> Task:
            return self.checked(start.program(body), start.inputs[0])

        return Completion(
            f"{examples}{comment(f'Uses {start.topic}')}{start.text}",
            NEXT_STATEMENT,
            read,
            start.text,
        )

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        return Task(program, (inputs[0],))

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        output, literal_input = run_valid(draft.program, draft.inputs[0], verifier)
        if self.needs_literal_input and literal_input is None:
            raise RejectedError.invalid("input", "no literal input could stand for the task's own")
        return replace(draft, outputs=(output,))

    def rules(self) -> list[str]:
        """Return the sentences that tell the proposer what its program may hold."""
        proposer = self.config.proposer
        banned = ", ".join(proposer.banned_imports)
        optional = {
            "It defines no function other than `f`.": proposer.single_function,
            f"It imports none of these: {banned}.": banned,
            "It has no variables outside its functions.": "top_level" in proposer.remove,
            "It does not hold its input, or a call that tries it out.": proposer.own_tests
            != "allow",
        }
        return [PROGRAM_RULES, *(rule for rule, applies in optional.items() if applies)]

    def _read_fences(self, parts: Sequence[Task], answer: str) -> Task:
        programs, inputs = fenced(answer, *PYTHON_LABELS), fenced(answer, "input")
        if not (programs and inputs):
            raise malformed("the answer needs a python block and an input block")
        return self.checked(programs[0], arguments_in(inputs[0]), parts)

    def _read_script(self, parts: Sequence[Task], continuation: str) -> Task:
        body, called, call = continuation.partition(_CALL)
        if not called:
            raise malformed("the reply never prints a call of f")
        return self.checked(f"def f{body}".rstrip(), leading_arguments(call), parts)

    def checked(self, program: str, given: str, parts: Sequence[Task] = ()) -> Task:
        draft = Task(held_to_rules(program, self.config.proposer), (given,))
        return composed(draft, parts) if parts else draft


def held_to_rules(program: str, proposer: ProposerConfig) -> str:
    """Apply the recipe's own rules. They bind the model's programs, but not seeds."""
    try:
        program = with_entry_named_f(program, proposer.entry)
        if proposer.own_tests == "reject" and holds_its_own_test(program):
            raise RejectedError.invalid("own_test", "the program holds a test of itself")
        for name, remove in _REMOVALS.items():
            if name in proposer.remove:
                program = remove(program)
        modules = imported_modules(parse_program(program))
    except (ParseError, SyntaxError, TokenError) as error:
        raise RejectedError.invalid("syntax", f"the program does not parse: {error}") from None
    if proposer.single_function and count_functions(program) > 1:
        raise RejectedError.invalid("several_functions", "the program has more than one def")
    for module in modules:
        if any(f"{module}.".startswith(f"{name}.") for name in proposer.banned_imports):
            raise RejectedError.invalid("forbidden", f"the recipe bans importing {module}")
    return program
