"""The proposer's side of the kinds whose task is a program, one input and its output."""

import ast
import builtins
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from tokenize import TokenError
from typing import ClassVar

from azr.errors import RejectedError
from azr.prompts.question import (
    CALL_OPENING,
    PROGRAM_OPENING,
    Completion,
    Instruction,
    Question,
    call_block,
    fence,
    leading_arguments,
    malformed,
)
from azr.tasks.kind import PROGRAM_RULES, TaskKind, run_valid
from azr.tasks.source import (
    count_functions,
    holds_its_own_test,
    renamed,
    top_level_names,
    with_entry_named_f,
    without_comments,
    without_prints,
    without_top_level_statements,
)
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
}


class ProgramKind(TaskKind):
    """The base of the kinds whose proposer writes a program and one input for it."""

    challenge: ClassVar[str]  # tells the proposer what the solver will have to find
    heading: ClassVar[str]  # the same in a comment, so that the plain style can tell kinds apart
    needs_literal_input: ClassVar[bool] = False

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self._ask_for_program(examples, ())

    def ask_composer(self, examples: Sequence[Task], parts: Sequence[Task]) -> Question[Task]:
        """Ask the proposer for a composite task, whose program calls the functions of `parts`."""
        return self._ask_for_program(examples, parts)

    def _ask_for_program(self, examples: Sequence[Task], parts: Sequence[Task]) -> Question[Task]:
        shown = "".join(
            f"\n\nEarlier puzzle {number}:\n{fence('python', task.program)}\n"
            f"{call_block(task.inputs[0])}\nIt returns {task.outputs[0]}."
            for number, task in enumerate(examples, 1)
        )
        script = "".join(
            f"{t.program}\n{_CALL}({t.inputs[0]}))  # {t.outputs[0]}\n\n" for t in examples
        )
        ending = "def f"
        if parts:
            names = " and ".join(part_names(parts))
            calls = "\n".join(
                f"# {name}({part.inputs[0]}) gives {part.outputs[0]}".replace("\n", " ")
                for name, part in zip(part_names(parts), parts, strict=True)
            )
            listing = f"{parts_source(parts)}\n\n{calls}"
            shown += _COMPOSITE.format(names=names, parts=fence("python", listing))
            ending = f"{listing}\n# f is built from {names}, and calls {names}\ndef f"
        instruction = _INSTRUCTION.format(
            challenge=self.challenge, rules=" ".join(self.rules()), examples=shown
        )
        return Question(
            Instruction(
                instruction,
                partial(self._read_fences, parts),
                openings=(PROGRAM_OPENING, CALL_OPENING),
            ),
            # The comment would hold the output, which is for the sandbox to find.
            Completion(
                _COMPLETION.format(heading=self.heading, examples=script, ending=ending),
                (")  #", "\ndef "),
                partial(self._read_script, parts),
            ),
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
        return self._checked(programs[0], arguments_in(inputs[0]), parts)

    def _read_script(self, parts: Sequence[Task], continuation: str) -> Task:
        body, called, call = continuation.partition(_CALL)
        if not called:
            raise malformed("the reply never prints a call of f")
        return self._checked(f"def f{body}".rstrip(), leading_arguments(call), parts)

    def _checked(self, program: str, given: str, parts: Sequence[Task]) -> Task:
        """Apply the recipe's own rules. They bind proposals, but not seeds or the verifier."""
        proposer = self.config.proposer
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
        draft = Task(program, (given,))
        return composed(draft, parts) if parts else draft


def part_names(parts: Sequence[Task]) -> list[str]:
    return [f"g_{number}" for number in range(len(parts))]


def parts_source(parts: Sequence[Task]) -> str:
    named = zip(parts, part_names(parts), strict=True)
    return "\n\n".join(renamed(part.program, "f", name) for part, name in named)


def composed(draft: Task, parts: Sequence[Task]) -> Task:
    """Put the parts in front of the draft. Raises RejectedError if it does not use them all."""
    names = set(part_names(parts))
    if clash := names & top_level_names(draft.program):
        raise RejectedError.invalid("composite", f"the program defines {min(clash)} itself")
    entries = [n for n in parse_program(draft.program).body if getattr(n, "name", "") == "f"]
    nodes = [node for entry in entries for node in ast.walk(entry)]
    calls = [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in names]
    if unused := names - {ast.unparse(call.func) for call in calls}:
        raise RejectedError.invalid("composite", f"f never calls {min(unused)}")
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    if shadowed := names & own:
        raise RejectedError.invalid("composite", f"f has a {min(shadowed)} of its own")
    passed = {n.id for call in calls for n in ast.walk(call) if isinstance(n, ast.Name)}
    if foreign := passed - own - names - vars(builtins).keys():
        raise RejectedError.invalid(
            "composite", f"f passes on {min(foreign)}, which is not its own"
        )
    return Task(f"{parts_source(parts)}\n\n{draft.program}", draft.inputs, own_part=draft.program)
