"""What every task kind provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import ClassVar

from azr.config.schema import SelfPlayConfig
from azr.errors import RejectedError, UserError
from azr.prompts.question import Question, comment
from azr.tasks.brief import Brief
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import Verdict
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import ParseError

PYTHON = "python"
PROGRAM_RULES = """\
The program defines a function `f`, which takes at least one parameter and returns plain data. It \
is quick and deterministic, and needs nothing from outside but Python's standard library."""


@dataclass
class KindConfig(SelfPlayConfig):
    """The `selfplay` section, with what else a kind is told about its run."""

    options: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0


class TaskKind(ABC):
    """A kind of self-play task: what each role is asked, and how its reply is judged.

    A proposal goes through `ask_proposer` and `verify`, and an answer through `ask_solver` and
    `grade`. `verify`, `grade` and the questions' readers run on several threads.

    To write a kind, subclass this and define the four abstract methods and two attributes: `name`,
    one word for the metrics and the buffer's file, and `builds_on`, the built-in kind whose seeds
    and grading it uses. To change only a part, subclass `InputPrediction` or `OutputPrediction`.
    For tasks that are not Python, subclass `DomainKind`. List the class in `selfplay.kinds`, as
    `file.py:Class` or `package.module:Class`. `self.options` holds the run's `options.NAME` keys.
    """

    name: ClassVar[str]
    # The kind of ours whose seeds it takes and by whose rule it is graded. Subclasses inherit it.
    builds_on: ClassVar[str]
    # Kinds of one domain take each other's programs.
    domain: ClassVar[str] = PYTHON
    # Whether its proposer writes a program. If not, it is lent one from the other buffers.
    writes_programs: ClassVar[bool] = True
    lends_programs: ClassVar[bool] = True
    # Whether only one answer is right, so that the task is hopeless if that one is too long.
    has_one_answer: ClassVar[bool] = False
    # Whether the answer is an input, so that others than the task's own may be right.
    asks_for_input: ClassVar[bool] = False
    # The diversity terms that apply, each with the pool of answers that it counts in.
    surprises: ClassVar[tuple[tuple[str, str], ...]] = ()

    def __init__(self, config: SelfPlayConfig) -> None:
        self.config = config
        told = config if isinstance(config, KindConfig) else KindConfig()
        self.options, self._run_seed = told.options, told.seed

    @property
    def writes_python(self) -> bool:
        """Whether its proposer writes a Python function, which can be run on other inputs."""
        return self.writes_programs and self.domain == PYTHON

    def seeded_random(self, *keys: object) -> Random:
        """Return a random source that depends only on `run.seed`, the kind and these keys.

        Pass what the draw is for, such as `task.id` or `brief.seed`. A resumed run then repeats it.
        """
        return Random(derive_seed(self._run_seed, self.name, *keys))

    def shape_of(self, task: Task) -> str:
        """Return a text that is equal for tasks that count as the same. It gets drafts too."""
        try:
            return task.shape
        except ParseError:
            raise UserError(
                f"The kind {self.name} made a task whose program is not Python: "
                f"{task.program!r:.80}. For such tasks, subclass azr.DomainKind."
            ) from None

    def shares_with(self, other: "TaskKind") -> bool:
        """Whether the two kinds can use each other's programs."""
        return self is other or (bool(self.domain) and self.domain == other.domain)

    @classmethod
    def fits_seed(cls, task: Task) -> bool:
        """Whether a seed row that names no kind is meant for this one."""
        return cls.writes_programs == (task.message is None)

    @abstractmethod
    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        """Ask for a new task, showing `examples`. The reply is read as a task without outputs."""

    @abstractmethod
    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        """Make a task without outputs from a known program and more than enough inputs for it."""

    @abstractmethod
    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Run a draft and return it with its outputs. Raise RejectedError to refuse it."""

    @abstractmethod
    def ask_solver(self, task: Task) -> Question[str]:
        """Ask the solver about a task. The reply is read as the answer that `grade` takes."""

    def solver_question(self, task: Task) -> Question[str]:
        """Return `ask_solver`'s question, under the name by which `prompt.wording` replaces it."""
        return replace(self.ask_solver(task), name=f"solve/{self.name}")

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        """Ask for a task on the brief's topic, passage or target. By default they come first."""
        question = self.ask_proposer(brief.examples)
        rates = [
            f"Example {number}: {brief.rate_of(example)}"
            for number, example in enumerate(brief.examples, 1)
            if brief.rate_of(example)
        ]
        worded, plain = question.instruction, question.completion
        request = "\n\n".join(filter(None, [brief.request, *rates, worded.text]))
        script = brief.heading + "".join(map(comment, rates)) + plain.text
        return replace(
            question,
            instruction=replace(worded, text=request),
            completion=replace(plain, text=script),
        )

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """Return the draft of a task for which this wrong answer would be right, or None."""
        return None

    def rationale(self, task: Task, verifier: Verifier) -> list[str]:
        """Return the steps to the answer, of which a hint reveals the first few."""
        return []

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        """Return the lines before the answer in a label. The middle ones may be left out."""
        return self.rationale(task, verifier)

    def output_of(self, outcome: str) -> str | None:
        """Map a trial's outcome to a stand-in for the task's output, or None if it is no task.

        An outcome is `=` and a digest of the value, `!` and an exception's name, or `?`.
        """
        return outcome if outcome.startswith("=") else None

    def guess_rate(self, own: str, others: Sequence[str]) -> float:
        """Estimate how often a blind guess is right, from the outputs that other inputs give."""
        return max(others.count(own) / len(others), 1 / len({own, *others}))

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        """Check an answer in the sandbox, by the rule of the kind that `builds_on` names."""
        return verifier.grade(Row(self.builds_on, task.program, task.inputs, task.outputs, answer))

    def judge(self, task: Task, answer: str, verifier: Verifier) -> tuple[Verdict, float]:
        """Return the verdict, and the credit from 0 to 1 that the answer earns in training."""
        verdict = self.grade(task, answer, verifier)
        return verdict, float(verdict.verdict == "correct")


def run_valid(program: str, given: str, verifier: Verifier) -> tuple[str, str | None]:
    """Return a program's output, and its input as a literal or None. Raises RejectedError."""
    verdict = verifier.grade(Row("run", program, (given,)))
    if verdict.output is None:
        raise RejectedError(verdict)
    return verdict.output, verdict.literal_input
