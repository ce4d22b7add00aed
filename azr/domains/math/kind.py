"""Maths by majority vote, as in R-Zero (Huang et al., 2025). A task's `program` is its question."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any

from azr.domains.math.stories import draw_story
from azr.domains.python.kind import run_valid
from azr.domains.python.trace import trace_of
from azr.errors import RejectedError
from azr.graders.math_answers import read_math
from azr.prompts.question import Completion, Instruction, Question, fence, malformed
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind, Score
from azr.tasks.profile import Profile
from azr.tasks.task import Task
from azr_sandbox import Verdict, Verifier, fenced
from azr_sandbox.syntax import parse_program

_PROPOSER_INSTRUCTION = """\
You write maths questions. A question stands on its own, takes a few steps, and has one number or \
short expression as its answer.{examples}

{request}Now invent one new question, and do not state its answer. Give it in a `question` block.\
{program}"""

_AND_A_PROGRAM = """ After it, give a `python` block with a function `f`, which has no parameters, \
and computes the answer from the question's numbers."""

_SOLVER_INSTRUCTION = (
    "{question}\n\nWork it out, and keep it short. Then put the answer in \\boxed{{}}."
)

_LEAD, _WITH_PROGRAM = "# Question:", 0.5  # the share of prompts that ask for a program too
_NUMBER = re.compile(r"(?<![\w.])\d{1,9}(?!\w|\.\d)")
_LONGEST_QUESTION, _TRIALS = 2000, 4


class Mathematics(DomainKind):
    """The `math` kind. If a task's `data` has a `program`, its result is the answer.

    Otherwise the answer is the one that most of the solver's samples agree on.
    """

    name = "math"
    may_be_unfair = True
    topics = (
        *("money", "prices", "ages", "speed", "hours", "area", "perimeter", "percent", "half"),
        *("average", "remainder", "difference", "product", "ratio", "prime", "triangle", "dozen"),
    )

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self.ask_grounded(Brief(examples))

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        wants_program = Random(brief.seed).random() < _WITH_PROGRAM
        shown = [(t.program, t.data.get("program", "") * wants_program) for t in brief.examples]
        instruction = _PROPOSER_INSTRUCTION.format(
            examples="".join(f"\n\nAn earlier one:\n{fence('question', q)}" for q, _ in shown),
            request=f"{brief.request}\n\n" if brief.request else "",
            program=_AND_A_PROGRAM * wants_program,
        )
        script = "".join(
            f"{_LEAD} {question}\n{code}".rstrip() + "\n\n" for question, code in shown
        )
        lead = _LEAD
        if brief.base:  # its story goes on where its question was
            lead += f" {brief.base.program.rpartition('. ')[0]}." * (". " in brief.base.program)
        heading = f"# About {brief.topic}\n" if brief.topic else "" if brief.base else brief.heading

        def read(rest: str) -> Task:
            question, _, program = (lead.removeprefix(_LEAD) + rest).partition("\n")
            return _draft(question, program)

        stop = ("\n\n", "\n#", "\nprint") if wants_program else ("\n",)
        return Question(
            Instruction(instruction, _read_fences, openings=("```question\n",)),
            Completion(f"{script}{heading}{lead}", stop, read, lead),
        )

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        if not 3 <= len(draft.program.split()) < len(draft.program) <= _LONGEST_QUESTION:
            raise malformed(
                f"a question has three words at least, and {_LONGEST_QUESTION} characters at most"
            )
        if not (program := draft.data.get("program")):
            return replace(draft, inputs=(), outputs=())
        output, _ = run_valid(str(program), "", verifier)
        if not re.fullmatch(r"-?\d{1,30}(\.\d+)?|'[^'\\\n]{1,80}'", output):
            raise RejectedError.invalid("not_a_number", "the program gives no number or formula")
        return replace(draft, inputs=(), outputs=(output,))

    def shape_of(self, task: Task) -> str:
        """A question with other numbers is the same question."""
        return " ".join(re.findall(r"[^\W\d]+|[-+*/^=<>]", task.program.lower()))

    def profile(self, task: Task, verifier: Verifier, known: Profile | None = None) -> Profile:
        """A program's answer is constant if it is written out, or stays when the numbers change."""
        profile = replace(super().profile(task, verifier), size=len(_NUMBER.findall(task.program)))
        if not (task.outputs and task.step):
            return profile
        others = islice(self._redrawn(task, self.seeded_random(task.id)), _TRIALS)
        results = [other.outputs for other in self.worthwhile(others, verifier)]
        is_constant = len(results) > 1 and set(results) == {task.outputs}
        return replace(profile, is_trivial=is_constant or _working(task) == _answer(task))

    def ask_solver(self, task: Task) -> Question[str]:
        answer, working = _answer(task), _working(task)
        return Question(
            Instruction(
                _SOLVER_INSTRUCTION.format(question=task.program),
                _read_answer,
                openings=("\\boxed",),
                answer=answer and f"\\boxed{{{answer}}}",
            ),
            Completion(
                f"Question: {task.program}\nAnswer:",
                ("\n",),
                lambda reply: _read_answer(reply.rpartition("=")[2]),
                "Answer:",
                answer and (f" {working} = {answer}\n" if working else f" {answer}\n"),
                before_trace=f"Question: {task.program}\n\n# trace\n",
            ),
            fields={"question": task.program},
        )

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        if (right := _answer(task)) is None:
            return Verdict("error", "the question has no program, so it needs a vote", "task")
        return self._compared(right, answer, "the program's")

    def can_grade(self, task: Task) -> bool:
        return "program" in task.data

    def score(self, task: Task, answers: Sequence[str], verifier: Verifier) -> list[Score]:
        if self.can_grade(task):
            return super().score(task, answers, verifier)
        if (majority := self._vote(answers)) is None:
            return [Score(Verdict("wrong", "no answer has a majority", "no_majority"), 0.0)] * len(
                answers
            )
        verdicts = [self._compared(majority, answer, "the majority's") for answer in answers]
        return [Score(verdict, float(verdict.verdict == "correct")) for verdict in verdicts]

    def measure(self, task: Task, answers: Sequence[str]) -> dict[str, float]:
        """Where the sandbox knows the answer, see whether a vote would have found it."""
        right, majority = _answer(task), self._vote(answers)
        figures = {"has_program": float(right is not None), "has_majority": float(bool(majority))}
        if right is not None and majority:
            figures["vote_right"] = float(self._equal(right, majority))
        return figures

    def variants(self, task: Task, random: Random) -> Iterator[Task]:
        return self._redrawn(task, random)

    def vary(self, task: Task, count: int, verifier: Verifier) -> list[Task]:
        """Other numbers can leave half an apple, or a debt of them."""
        is_count = "".join(task.outputs).isdigit() and "/" not in task.data["program"]
        others = super().vary(task, 2 * count, verifier) if is_count else []
        return [other for other in others if other.outputs[0].isdigit()][:count]

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        program = task.data.get("program")
        return trace_of(Task(program, ("",), task.outputs), verifier) if program else []

    def generate(self, random: Random) -> Task:
        return draw_story(random)

    def read_seed(self, row: Mapping[str, Any], task: Task) -> Task | None:
        return task if row.get("kind") == self.name else None

    def describe(self, task: Task) -> str:
        return "\n".join([task.program, task.data.get("program", "# by vote"), *task.outputs])

    def _vote(self, answers: Sequence[str]) -> str | None:
        """Return the answer that at least two samples give, and more than any other."""
        groups: list[list[str]] = []
        for answer in answers:
            if not (group := next((g for g in groups if self._equal(g[0], answer)), [])):
                groups.append(group)
            group.append(answer)
        groups.sort(key=len, reverse=True)
        rival = max([1, *map(len, groups[1:])])
        return groups[0][0] if groups and len(groups[0]) > rival else None

    def _equal(self, one: str, other: str) -> bool:
        are_whole = all(re.fullmatch(r"-?[1-9]\d*", text) for text in (one, other))
        return one == other or (not are_whole and self.is_same_math(one, other))

    def _compared(self, right: str, answer: str, whose: str) -> Verdict:
        if self._equal(right, answer):
            return Verdict("correct", f"it is {whose} answer")
        return Verdict("wrong", f"it is not {whose} answer", "mismatch")

    def _redrawn(self, task: Task, random: Random) -> Iterator[Task]:
        """Yield the task with other values for the numbers that its question and program share."""
        program = task.data.get("program", "")
        shared = sorted({*_NUMBER.findall(task.program)} & {*_NUMBER.findall(program)} - {"0"})
        while shared:
            new = {n: str(random.randint(2, max(6, int(n) * 3 // 2))) for n in shared}
            texts = [_NUMBER.sub(lambda m: new.get(m[0], m[0]), t) for t in (task.program, program)]  # noqa: B023
            yield replace(task, program=texts[0], outputs=(), data={"program": texts[1]})


def _draft(question: str, program: str) -> Task:
    return Task(
        " ".join(question.split()), data={"program": program.strip()} if program.strip() else {}
    )


def _read_fences(reply: str) -> Task:
    if not (questions := fenced(reply, "question")):
        raise malformed("the answer needs a question block")
    return _draft(questions[0], "".join(fenced(reply, "python")[:1]))


def _read_answer(reply: str) -> str:
    if not (answer := read_math(reply)):
        raise malformed("the reply states no answer")
    return answer


def _answer(task: Task) -> str | None:
    """Return the program's result as a person would write it."""
    return (
        task.outputs[0].strip("'").removesuffix(".0") if task.outputs and task.outputs[0] else None
    )


def _working(task: Task) -> str:
    """Return the expression that the program returns, if that is all that it does."""
    match parse_program(task.data.get("program", "")).body:
        case [ast.FunctionDef(body=[ast.Return(ast.expr() as value)])]:
            return ast.unparse(value).replace("//", "/").strip("'").removesuffix(".0")
    return ""
