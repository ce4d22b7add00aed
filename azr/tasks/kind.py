"""What every task kind provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from azr.config.schema import SelfPlayConfig
from azr.errors import RejectedError
from azr.prompts.question import Question
from azr.tasks.task import Task
from azr_sandbox import Verdict
from azr_sandbox.rows import Row, Verifier

PROGRAM_RULES = """\
The program defines a function `f`, which takes at least one parameter and returns plain data. It \
is quick and deterministic, and needs nothing from outside but Python's standard library."""


class TaskKind(ABC):
    name: ClassVar[str]
    # The kind of ours whose seeds it takes and by whose rule it is graded. Subclasses inherit it.
    builds_on: ClassVar[str]
    # Whether its proposer writes a program. If not, it is lent one from the other buffers.
    writes_programs: ClassVar[bool] = True
    lends_programs: ClassVar[bool] = True
    # Whether only one answer is right, so that the task is hopeless if that one is too long.
    has_one_answer: ClassVar[bool] = False
    # The diversity terms that apply, each with the pool of answers that it counts in.
    surprises: ClassVar[tuple[tuple[str, str], ...]] = ()

    def __init__(self, config: SelfPlayConfig) -> None:
        self.config = config

    @classmethod
    def fits_seed(cls, task: Task) -> bool:
        """Whether a seed row that names no kind is meant for this one."""
        return cls.writes_programs == (task.message is None)

    @abstractmethod
    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        """The reply is read as a draft: a task without outputs."""

    @abstractmethod
    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        """A draft from a known program and more than enough inputs for it."""

    @abstractmethod
    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Run a draft to get its outputs. Raises RejectedError if it is no task of this kind."""

    @abstractmethod
    def ask_solver(self, task: Task) -> Question[str]:
        """The reply is read as the answer that `grade` takes."""

    def rationale(self, task: Task, verifier: Verifier) -> list[str]:
        """The steps to the answer, of which a hint reveals the first."""
        return []

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        """The lines that come before the answer in a label. The middle ones may be left out."""
        return self.rationale(task, verifier)

    def output_of(self, outcome: str) -> str | None:
        """A stand-in for the output of a task with this outcome. None if it would be no task."""
        return outcome if outcome.startswith("=") else None

    def guess_rate(self, own: str, others: Sequence[str]) -> float:
        """How often a blind guess is right, judged by the outputs that other inputs give."""
        return max(others.count(own) / len(others), 1 / len({own, *others}))

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        return verifier.grade(Row(self.builds_on, task.program, task.inputs, task.outputs, answer))

    def judge(self, task: Task, answer: str, verifier: Verifier) -> tuple[Verdict, float]:
        """The verdict, and the credit from 0 to 1 that the answer earns in training."""
        verdict = self.grade(task, answer, verifier)
        return verdict, float(verdict.verdict == "correct")


def run_valid(program: str, given: str, verifier: Verifier) -> tuple[str, str | None]:
    """The output, and the input as a literal if it has one. Raises RejectedError."""
    verdict = verifier.grade(Row("run", program, (given,)))
    if verdict.output is None:
        raise RejectedError(verdict)
    return verdict.output, verdict.literal_input
