"""What every task kind provides, whatever its domain."""

import json
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from random import Random
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from azr.config.schema import SelfPlayConfig
from azr.errors import RejectedError, raise_if_ours
from azr.graders.code import BrokenTestsError, CodeGrader, Tests
from azr.graders.math import MathGrader
from azr.prompts.question import Question, comment
from azr.tasks.brief import Brief, mentions
from azr.tasks.profile import Profile
from azr.tasks.reserved import Reserve
from azr.tasks.task import Answer, Task
from azr.types import derive_seed
from azr_sandbox import Verdict, Verifier

RESERVED_SETS = ("heldout", "validation")  # never trained on: one for results, one for tuning
_RESERVED_TASKS = 200  # in each
_PATIENCE = 1000  # useless drafts in a row
_MOST_VARIANTS = 40  # that are tried for one task


@dataclass(frozen=True)
class KindLimits:
    """How much of a step one kind gets. Each field starts as the key in its comment."""

    prompts: int  # selfplay.proposer.prompts
    examples: int  # selfplay.proposer.examples, or 1 if the kind borrows its programs
    proposer_tokens: int  # selfplay.proposer.max_tokens
    solver_tokens: int  # selfplay.solver.max_tokens
    samples: int  # selfplay.solver.samples
    variants: int  # selfplay.labels.variants
    per_shape: int | None  # selfplay.buffer.max_per_shape
    tasks: int | None = None  # the most that the solver gets in a step
    inputs: int = 0  # further ones that `draft` needs with another kind's program


class Score(NamedTuple):
    """What an answer earns: its verdict, and a credit from 0 to 1."""

    verdict: Verdict
    credit: float


class DomainKind(ABC):
    """A kind of self-play task: what each role is asked, and how its reply is judged.

    Set `name`, and define `ask_proposer`, `verify`, `ask_solver` and `grade`. The other methods are
    optional. They run on several threads, and model text must not run in them: pass it to
    `verifier.run_script`. For tasks that are Python functions, subclass `azr.TaskKind` instead.

    List the class in `selfplay.kinds`, as `file.py:Class` or `package.module:Class`.
    `self.options` holds the run's `options.NAME` keys.
    """

    name: ClassVar[str]  # one word, for the metrics and the buffer's file
    builds_on: ClassVar[str] = ""  # another kind, whose seeds it takes too
    domain: ClassVar[str] = ""  # give several kinds one word, and they share their programs
    # For `selfplay.proposer.topics=builtins`: names, or the weight of each.
    topics: Sequence[str] | Mapping[str, float] = ()
    left_out: Mapping[str, str] = MappingProxyType({})  # what could not be a topic, and why
    scored_as: ClassVar[Sequence[str]] = ()  # kinds whose held-out tasks stand in for its own
    roles: ClassVar[Sequence[str]] = ()  # that reply after the solver: see `ask_role`
    # Whether only one answer is right, so that a label can teach all that a sample could.
    has_one_answer: ClassVar[bool] = False
    # Whether a valid proposal may still be badly posed. If nobody solves it, it then earns nothing,
    # and gets no label.
    may_be_unfair: ClassVar[bool] = False
    lends_programs: ClassVar[bool] = True  # to the other kinds of its domain
    # Whether its proposer is shown one of their programs, and writes only the rest of a task.
    borrows_programs: ClassVar[bool] = False

    def __init__(
        self,
        config: SelfPlayConfig,
        options: Mapping[str, str] | None = None,
        seed: int = 0,
        words: Sequence[str] = (),
    ) -> None:
        self.config, self.options, self._run_seed = config, options or {}, seed
        self.words = tuple(words)  # that the model's tokenizer knows, for making up data

    def prepare(self, verifier: Verifier) -> None:  # noqa: B027
        """Find out in the sandbox what the kind needs, such as its topics. It may be repeated."""

    def limits(self) -> KindLimits:
        """Return this kind's sizes. To change one: `replace(super().limits(), samples=16)`."""
        config = self.config
        return KindLimits(
            config.proposer.prompts,
            1 if self.borrows_programs else config.proposer.examples,
            config.proposer.max_tokens,
            config.solver.max_tokens,
            config.solver.samples,
            config.labels.variants,
            config.buffer.max_per_shape,
        )

    # The proposer

    @abstractmethod
    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        """Ask for a new task, showing `examples`. The reply is read as a task without outputs."""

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

    def count_parents(self, step: int, random: Random) -> int:
        """Draw how many earlier tasks a prompt builds on. They come as `brief.parents`."""
        return 0

    @abstractmethod
    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Run a draft and return it with its outputs. Raise RejectedError to refuse it."""

    def verify_proposal(self, draft: Task, brief: Brief, verifier: Verifier) -> Task:
        """Verify what the proposer wrote for this brief."""
        return self.verify(draft, verifier)

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        """Make a draft from another kind's program and inputs. It also gets that task's `data`."""
        return Task(program, tuple(inputs[:1]))

    # What a task is worth

    def shape_of(self, task: Task) -> str:
        """Return a text that is equal for tasks that count as the same. It gets drafts too.

        By default that is the program, whatever its spacing.
        """
        return " ".join(task.program.split())

    def is_trivial(self, task: Task) -> bool:
        """Whether a verified task is too easy to be worth keeping. By default none is."""
        return False

    def profile(self, task: Task, verifier: Verifier, known: Profile | None = None) -> Profile:
        """Examine a verified task. `known` is its program's profile as a seed or another kind's."""
        shape = self.shape_of(task)
        is_reserved = shape in self._reserve.shapes
        return Profile(shape, is_trivial=self.is_trivial(task), is_reserved=is_reserved)

    def topics_in(self, task: Task) -> list[str]:
        """Return the kind's topics that a task really uses. By default, its program names them."""
        return [topic for topic in self.topics if mentions(task.program, topic)]

    # The solver

    @abstractmethod
    def ask_solver(self, task: Task) -> Question[str]:
        """Ask the solver about a task. The reply is read as the answer that `grade` takes."""

    @abstractmethod
    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        """Return `correct` or `wrong`. The verdict `error` leaves the answer out of training."""

    def score(self, task: Task, answers: Sequence[str], verifier: Verifier) -> list[Score]:
        """Score all the answers to a task that could be read. By default each is graded alone."""
        verdicts = {}
        for answer in dict.fromkeys(answers):
            try:
                verdicts[answer] = self.grade(task, answer, verifier)
            except RejectedError as rejection:
                verdicts[answer] = rejection.verdict
        return [Score(verdicts[a], float(verdicts[a].verdict == "correct")) for a in answers]

    def can_grade(self, task: Task) -> bool:
        """Whether an answer can be judged alone. If not, no export or benchmark takes the task."""
        return True

    def measure(self, task: Task, answers: Sequence[str]) -> dict[str, float]:
        """Return figures about a task's answers. Their means become `solve/KIND/NAME`."""
        return {}

    def ask_role(self, role: str, task: Task, answers: Sequence[Answer]) -> Question[str] | None:
        """Ask one of `roles` about a task and the solver's answers, or return None to skip it."""
        return None

    def score_role(
        self,
        role: str,
        task: Task,
        answers: Sequence[Answer],
        replies: Sequence[str],
        verifier: Verifier,
    ) -> list[Score]:
        """Score that role's replies, as `score` does the solver's."""
        raise NotImplementedError(f"the kind {self.name} has a role {role}, but no score_role")

    # Labels and hints

    def variants(self, task: Task, random: Random) -> Iterable[Task]:
        """Yield drafts that ask the same about other data. Each gives a further label."""
        return ()

    def vary(self, task: Task, count: int, verifier: Verifier) -> list[Task]:
        """Return up to `count` verified variants, which are others for each `task.step`."""
        drafts = islice(self.variants(task, self.seeded_random(task.id, task.step)), _MOST_VARIANTS)
        return list(islice(self.worthwhile(drafts, verifier), count))

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """Return the draft of a task for which this wrong answer would be right, or None."""
        return None

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        """Return the lines before the answer in a label. If they are too long, there is none."""
        return []

    def prepare_reasoning(self, tasks: Sequence[Task], verifier: Verifier) -> None:  # noqa: B027
        """Run at once what `reasoning` will for a task and its variants. The verdicts are kept."""

    def rationale(self, task: Task, verifier: Verifier) -> list[str]:
        """Return the steps to the answer, of which a hint reveals the first few."""
        return []

    # Seeds, held-out tasks and records

    def generate(self, random: Random) -> Task | None:
        """Draw a draft from `random` alone. Seeds and held-out tasks come from here."""
        return None

    def first_task(self, random: Random, verifier: Verifier) -> Task | None:
        """Return the one example from which the model writes its own seeds, if there is one."""
        drafts = islice(self.generated(random), _PATIENCE)
        free = (draft for draft in drafts if self.shape_of(draft) not in self._reserve.shapes)
        return next(self.worthwhile(free, verifier), None)

    def read_seed(self, row: Mapping[str, Any], task: Task) -> Task | None:
        """Return a row's task if it is meant for this kind. Raises ValueError if malformed."""
        if named := row.get("kind"):
            return task if named in (self.name, self.builds_on) else None
        return None if re.search(r"\b(def|lambda)\b", task.program) else task  # that is Python's

    def verify_seed(self, written: Task, verifier: Verifier) -> tuple[Task, list[str]]:
        """Verify a seed, and say what had to be repaired."""
        task = self.verify(replace(written, outputs=()), verifier)
        is_same = task.outputs == written.outputs
        return task, [] if is_same else ["a stored output was missing, or not the verifier's"]

    def held_out(self, name: str, verifier: Verifier) -> list[Task]:
        """Return the tasks of one of `RESERVED_SETS`."""
        drafts = self._reserve.drafts[name].values()
        return list(islice(self.worthwhile(drafts, verifier), _RESERVED_TASKS))

    def row_of(self, task: Task) -> dict[str, Any]:
        """Return the task's row for a seed file or a buffer."""
        return task.to_row(self.name) | {"imports": []}

    def describe(self, task: Task) -> str:
        """Return the task as the terminal and the report show it."""
        data = [json.dumps(task.data, ensure_ascii=False)] if task.data else []
        return "\n".join([task.program, *task.inputs, *task.outputs, *data])

    # For the methods above to call

    def seeded_random(self, *keys: object) -> Random:
        """Return a random source that depends only on `run.seed`, the kind and these keys.

        Pass what the draw is for, such as `task.id` or `brief.seed`. A resumed run then repeats it.
        """
        return Random(derive_seed(self._run_seed, self.name, *keys))

    def is_same_math(self, gold: str, answer: str) -> bool:
        """Whether two math answers are equal, by the grader of the math benchmarks."""
        return bool(self._math.equal(gold, answer))

    def passes_tests(self, program: str, tests: str, function: str, verifier: Verifier) -> bool:
        """Whether the program's `function` passes the tests, as in the code benchmarks.

        Raises RejectedError for tests that do not run, never call it, or cannot fail.
        """
        try:
            return CodeGrader(verifier).passes(program, Tests(tests, function))
        except BrokenTestsError as error:
            raise RejectedError.invalid("tests", str(error)) from None

    def shares_with(self, other: "DomainKind") -> bool:
        """Whether the two kinds can use each other's programs."""
        return self is other or (bool(self.domain) and self.domain == other.domain)

    def generated(self, random: Random) -> Iterator[Task]:
        return iter(lambda: self.generate(random), None)

    def worthwhile(self, drafts: Iterable[Task], verifier: Verifier) -> Iterator[Task]:
        """Verify drafts, and yield those that are valid and not trivial."""
        misses = 0
        for draft in drafts:
            try:
                task = self.verify(replace(draft, outputs=()), verifier)
            except RejectedError as rejection:
                raise_if_ours(rejection)
                task = None
            if task and not self.is_trivial(task):
                misses = 0
                yield task
            elif (misses := misses + 1) > _PATIENCE:
                return

    @cached_property
    def _math(self) -> MathGrader:
        grader = MathGrader()
        weakref.finalize(self, grader.close)
        return grader

    @cached_property
    def _reserve(self) -> Reserve:
        return Reserve(RESERVED_SETS, self.generated(Random(0)), self.shape_of)
