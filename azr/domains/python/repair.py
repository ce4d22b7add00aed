"""Repair: the proposer breaks a program, the solver mends it, and a tester exposes wrong ones."""

import ast
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from random import Random

from azr.domains.python.held_out import reserved_tasks
from azr.domains.python.induction import masked_tokens
from azr.domains.python.kind import TaskKind, run_valid
from azr.domains.python.mutants import hidden_tests, mutants_of, spoiled_by
from azr.errors import RejectedError, raise_if_ours
from azr.prompts.question import (
    CALL_OPENING,
    NEXT_STATEMENT,
    PROGRAM_OPENING,
    Completion,
    Instruction,
    Question,
    fence,
    leading_arguments,
    malformed,
)
from azr.tasks.brief import Brief
from azr.tasks.kind import KindLimits, Score
from azr.tasks.task import Answer, Task
from azr_sandbox import Verdict, Verifier
from azr_sandbox.literals import are_literal_arguments
from azr_sandbox.replies.layout import PYTHON_LABELS, fenced
from azr_sandbox.replies.values import arguments_in
from azr_sandbox.rows import Row
from azr_sandbox.study import Study
from azr_sandbox.syntax import parse_program

_PROPOSER_INSTRUCTION = """\
{program}

Put a bug into this program, of a kind that a person might write, and that is hard to spot. Change \
only a small part, so that it gives wrong results for some inputs. Give the whole program in a \
`python` block."""

_SOLVER_INSTRUCTION = """\
{bug}

This program has a bug, so this test fails:

{test}

Find the bug, and keep it short. Then give the whole repaired program in a `python` block. It will \
also be tested on inputs that you cannot see."""

_TESTER_INSTRUCTION = """\
This program is right:

{program}

This one is wrong:

{bug}

Find an input for which they differ, and on which the right one runs without an error. Keep it \
short. Then give only the call of `f` in an `input` block, with Python literals as its arguments."""

_CALL = "print(f"
_MUTANTS, _TESTS = 6, 6
_LARGEST_EDIT, _SMALL_EDIT = (
    0.34,
    6,
)  # a share of the tokens, and a number of them that always passes


class Repair(TaskKind):
    """The `repair` kind. A task's program is the right one, and its pairs are the tests.

    Its `data` has the `bug`. The first test fails and is shown, and at least one hidden one fails.
    """

    name, builds_on = "repair", "code_o"  # whose seeds get a bug from the mutator
    scored_as, roles = (), ("test",)
    lends_programs, borrows_programs = False, True

    def limits(self) -> KindLimits:
        return replace(super().limits(), inputs=0)

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self.ask_grounded(Brief(examples))

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        """A small model would copy a whole program. So it finishes a line whose end is hidden."""
        (source,) = brief.examples
        program = _normal(source.program)
        body = program.find("\n", program.find("def f"))
        cuts = [
            space.start() for space in re.finditer(r"(?<=\S) ", program) if space.start() > body
        ]
        cut = Random(brief.seed).choice(cuts or [len(program)])
        lead, tail = program[:cut], program[cut:].partition("\n")[2]

        def draft(bug: str) -> Task:
            return Task(program, source.inputs[:1], data={"bug": _normal(bug)})

        return Question(
            Instruction(
                _PROPOSER_INSTRUCTION.format(program=fence("python", program)),
                lambda reply: draft(_program_in(reply)),
                openings=(PROGRAM_OPENING,),
            ),
            Completion(lead, ("\n",), lambda rest: draft(f"{lead}{rest}\n{tail}"), lead),
            fields={"program": program},
        )

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        return Task(program, (inputs[0],))

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Given one input, choose the tests. Given no bug, take the first mutant that is one."""
        program, (given, *others) = _normal(draft.program), draft.inputs
        mutants = mutants_of(program, _MUTANTS, self.seeded_random(program))
        bugs = [_normal(str(draft.data["bug"]))] if "bug" in draft.data else mutants
        if not (bugs := [bug for bug in bugs if _is_small_edit(program, bug)]):
            raise RejectedError.invalid("rewrite", "a bug must be a small change to the program")
        run_valid(program, given, verifier)
        if others:
            findings = verifier.study(Study(program, given, tuple(others), profile=False))
        else:
            findings = self._study(replace(draft, program=program), verifier, 0, profile=False)
        outcomes = {trial.input: trial.outcome for trial in (findings.own, *findings.others)}
        for bug in bugs:
            spoiled = spoiled_by(bug, findings, verifier)
            # One is shown. The hidden one defeats a constant, and a special case for the shown one.
            failing = list({outcomes[each]: each for each in reversed(spoiled)}.values())[::-1][:2]
            if len(failing) == 2:
                tests = others or hidden_tests(findings, mutants, _TESTS, verifier)
                inputs = tuple(dict.fromkeys([*failing, *tests, *([given] if others else [])]))
                task = replace(draft, program=program, inputs=inputs, data={"bug": bug})
                return self._with_outputs(task, verifier)
        raise RejectedError.invalid("harmless", "a bug must spoil two different outputs")

    def shape_of(self, task: Task) -> str:
        """The same edit is a repeat, whichever program it breaks, and whatever its constants."""
        removed, added = _edit(task.program, task.data.get("bug", task.program))
        return re.sub(r"\d+", "0", f"{' '.join(removed)} -> {' '.join(added)}")

    def variants(self, task: Task, random: Random) -> Iterable[Task]:
        bugs = mutants_of(task.program, _MUTANTS, random)
        return (replace(task, data={"bug": bug}) for bug in bugs if bug != task.data["bug"])

    def ask_solver(self, task: Task) -> Question[str]:
        bug, test = task.data["bug"], "assert f({}) == {}".format(*task.pairs[0])
        # A reply ends at the next top-level line, so the prompt gives what comes before `f`.
        lead = f"{bug.rpartition('def f(')[0]}def f"
        rest = task.program.removeprefix(lead)
        instruction = _SOLVER_INSTRUCTION.format(
            bug=fence("python", bug), test=fence("python", test)
        )
        return Question(
            Instruction(
                instruction,
                _program_in,
                openings=(PROGRAM_OPENING,),
                answer=fence("python", task.program),
            ),
            Completion(
                f"{bug}\n\n# This fails:\n{test}\n\n# Repaired:\n{lead}",
                NEXT_STATEMENT,
                lambda reply: lead + reply,
                lead,
                f"{rest}\n\nassert" if re.fullmatch(r"\(.*(\n .*)*", rest) else None,
            ),
            fields={"bug": bug, "test": test},
        )

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        return verifier.grade(Row("code_f", task.program, task.inputs, task.outputs, answer))

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        right, wrong = task.program.splitlines(), task.data["bug"].splitlines()
        gone = [f"Wrong: {line.strip()}" for line in wrong if line not in right]
        return gone + [f"Needed: {line.strip()}" for line in right if line not in wrong]

    def ask_role(self, role: str, task: Task, answers: Sequence[Answer]) -> Question[str]:
        right, bug = task.program, task.data["bug"]
        instruction = _TESTER_INSTRUCTION.format(
            program=fence("python", right), bug=fence("python", bug)
        )
        script = f"# Right:\n{right}\n\n# Wrong:\n{bug}\n\n# They differ on this input:\n{_CALL}"
        return Question(
            Instruction(instruction, _input_in, openings=(CALL_OPENING,)),
            Completion(script, ("\n",), leading_arguments, _CALL),
        )

    def score_role(
        self,
        role: str,
        task: Task,
        answers: Sequence[Answer],
        replies: Sequence[str],
        verifier: Verifier,
    ) -> list[Score]:
        """A test earns the share of wrong programs that it catches: the bug, and failed repairs."""
        wrong = {task.data["bug"]: None}
        for answer in answers:
            with suppress(RejectedError):  # any test would catch one that does not parse
                wrong |= {_normal(answer.read): None} if answer.read and not answer.correct else {}
        scores = {given: self._test(task, given, [*wrong], verifier) for given in {*replies}}
        return [scores[given] for given in replies]

    def held_out(self, name: str, verifier: Verifier) -> list[Task]:
        """Break the held-out programs of `code_o`, which no kind trains on."""

        def broken(task: Task) -> list[Task]:
            return list(self.worthwhile([self.draft(task.program, task.inputs)], verifier))

        with ThreadPoolExecutor(verifier.workers) as threads:
            return [t for each in threads.map(broken, reserved_tasks(name)["code_o"]) for t in each]

    def describe(self, task: Task) -> str:
        return f"{task.data['bug']}\n\n# Repaired:\n{task.program}"

    def _with_outputs(self, task: Task, verifier: Verifier) -> Task:
        """A program can falsify its study, so the two failing tests are confirmed."""
        verifier.validate(task.program, task.inputs, len(task.inputs))  # all in one call
        outputs = tuple(run_valid(task.program, given, verifier)[0] for given in task.inputs)
        for given, output in zip(task.inputs[:2], outputs, strict=False):
            call = Task(task.program, (given,), (output,))
            verdict = self.grade(call, task.data["bug"], verifier)
            raise_if_ours(RejectedError(verdict))
            if verdict.cause not in ("mismatch", "raised"):
                raise RejectedError.invalid("harmless", "a bug must run, and fail the tests")
        return replace(task, outputs=outputs)

    def _test(self, task: Task, given: str, wrong: Sequence[str], verifier: Verifier) -> Score:
        if not are_literal_arguments(given):
            return Score(Verdict("wrong", "the arguments are not literals", "not_literal"), 0.0)
        right = verifier.grade(Row("run", task.program, (given,)))
        if right.output is None:
            return Score(
                right if right.verdict == "error" else replace(right, verdict="wrong"), 0.0
            )
        call = Task(task.program, (given,), (right.output,))
        verdicts = [self.grade(call, program, verifier) for program in wrong]
        if fault := next((verdict for verdict in verdicts if verdict.verdict == "error"), None):
            return Score(fault, 0.0)
        caught = sum(verdict.verdict == "wrong" for verdict in verdicts)
        reason = f"it catches {caught} of {len(wrong)} wrong programs"
        is_whole = caught == len(wrong)
        verdict = Verdict("correct", reason) if is_whole else Verdict("wrong", reason, "survivors")
        return Score(verdict, caught / len(wrong))


def _normal(program: str) -> str:
    """Write a program as Python does, so that no comment or spacing marks the bug."""
    try:
        return ast.unparse(parse_program(program))
    except (ValueError, RecursionError):
        raise RejectedError.invalid("syntax", "the program does not parse") from None


def _edit(program: str, bug: str) -> tuple[list[str], list[str]]:
    """Return the tokens that were removed, and those that were added."""
    old, new = (re.findall(r"\w+|\S", text.replace('"', "'")) for text in (program, bug))
    changes = [c for c in SequenceMatcher(None, old, new).get_opcodes() if c[0] != "equal"]
    old, new = masked_tokens(program), masked_tokens(bug)
    removed = [token for _, start, end, _, _ in changes for token in old[start:end]]
    return removed, [token for *_, start, end in changes for token in new[start:end]]


def _is_small_edit(program: str, bug: str) -> bool:
    """The first line of `f` is not counted, or a short body could be deleted whole."""
    body = len(masked_tokens(program.partition("def f")[2].partition("\n")[2]))
    removed, added = map(len, _edit(program, bug))
    most = max(_LARGEST_EDIT * body, min(_SMALL_EDIT, body / 2))
    return bug != program and removed <= most and added <= max(most, _SMALL_EDIT)


def _program_in(reply: str) -> str:
    if not (blocks := fenced(reply, *PYTHON_LABELS)):
        raise malformed("the answer needs a python block")
    return blocks[-1]


def _input_in(reply: str) -> str:
    if not (blocks := fenced(reply, "input")):
        raise malformed("the answer needs an input block")
    return arguments_in(blocks[-1])
