"""The records of a step: what was asked for, what the model wrote, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple

from azr.prompts.hints import Hint
from azr.selfplay.archive import Entry
from azr.tasks.brief import Brief
from azr.tasks.task import Answer, Task
from azr.types import Reply, Tokens
from azr_sandbox import Verdict

PROPOSE, SOLVE = "propose", "solve"
REFUSED = "endpoint"  # the cause of a verdict, where an endpoint would not answer the prompt
LabelRule = Literal["never", "if_failed", "if_solved", "always"]


class Commission(NamedTuple):
    """One prompt for the proposer. A spare takes the place of an example that is too long."""

    kind: str
    group: str
    brief: Brief
    spares: Sequence[Task] = ()


class Turn(NamedTuple):
    """A further role's turn, after the solver's answers to a task."""

    kind: str
    role: str
    task: Task
    answers: Sequence[Answer]
    after: str  # the solver's group


class Label(NamedTuple):
    """Tokens to be imitated after a prompt."""

    prompt: Tokens
    tokens: Tokens


class Labels(NamedTuple):
    """Those of a task and its variants."""

    made: Sequence[Label]
    direct: Sequence[Label] = ()  # the answers alone, where those labels are traces
    has_fault: bool = False  # whether the sandbox failed, so that some are missing


@dataclass(frozen=True)
class Grade:
    """What a reply is worth. In any role, a malformed one is `invalid`."""

    verdict: Verdict
    credit: float = 0.0  # of an answer, from 0 to 1
    answer: str | None = None  # as it was read from the reply
    task: Task | None = None  # of a valid proposal
    notes: Mapping[str, Any] = field(default_factory=dict)  # for its row in `samples/`


class Sample(NamedTuple):
    """A graded reply."""

    prompt: Tokens
    reply: Reply
    grade: Grade


@dataclass(frozen=True)
class Proposal:
    """One reply of the proposer. Each stage of a step returns it with more fields filled in."""

    commission: Commission
    sample: Sample
    entry: Entry | None = None  # if it is valid, and was not known at once to be a repeat
    lent: Sequence[Entry] = ()  # its program as other kinds' tasks
    program: Label | None = None  # its program alone, if the solver's prompts start with that
    refusal: str | None = None  # why a valid one is not kept
    dropped: Sequence[Entry] = ()  # for their solve rate, by `selfplay.buffer.keep`
    answers: Sequence[Sample] = ()  # that gave the solve rate
    solve_rate: float | None = None
    intrinsic: Mapping[str, float] = field(default_factory=dict)  # the raw terms
    reward: float | None = None  # None if the sandbox failed, or the solver was not asked

    @property
    def kind(self) -> str:
        return self.commission.kind

    @property
    def task(self) -> Task | None:
        return self.sample.grade.task

    @property
    def is_new(self) -> bool:
        return self.task is not None and self.refusal is None

    @property
    def new_entries(self) -> list[Entry]:
        return [self.entry, *self.lent] if self.entry and self.is_new else []

    @property
    def guess_rate(self) -> float:
        return self.entry.profile.guess_rate if self.entry else 0.0

    @property
    def is_guessable(self) -> bool:
        """Whether a blind guess would solve it as often as the solver did."""
        return (
            self.solve_rate is not None
            and bool(self.answers)
            and 0 < self.solve_rate <= self.guess_rate + 1e-9
        )


@dataclass(frozen=True)
class Assignment:
    """All that happens to one task in a step."""

    entry: Entry
    group: str
    samples: int = 0  # answers that the solver learns from
    estimates: int = 0  # further answers, which only measure the solve rate
    label: LabelRule = "never"
    hint: Hint | None = None
    hindsight: int = 0  # how many of its wrong answers become tasks


@dataclass(frozen=True)
class Attempt:
    """What came of an assignment."""

    assignment: Assignment
    answers: Sequence[Sample] = ()
    estimates: Sequence[Sample] = ()
    hint: Hint | None = None  # if the kind had steps to reveal
    replies: Mapping[str, Sequence[Sample]] = field(default_factory=dict)  # of further roles
    labels: Labels | None = None  # None if none were due
    # From wrong answers: tasks on the same program, and the entries of each other program.
    pairs: Sequence[Entry] = ()
    programs: Sequence[Sequence[Entry]] = ()
    likelihood: float | None = None  # that the solver would have written one of the labels

    @property
    def entry(self) -> Entry:
        return self.assignment.entry

    @property
    def solve_rate(self) -> float | None:
        return self.sampled_rate if self.likelihood is None else self.likelihood

    @property
    def sampled_rate(self) -> float | None:
        return solve_rate(self.estimates or self.answers)

    @property
    def is_hinted(self) -> bool:
        return self.hint is not None and self.hint.portion > 0

    @property
    def by_role(self) -> dict[str, Sequence[Sample]]:
        return {SOLVE: self.answers, **self.replies}


@dataclass(frozen=True)
class Played:
    """A whole step. The objectives, the metrics and the commit read nothing else."""

    step: int
    proposals: Sequence[Proposal]
    attempts: Sequence[Attempt]
    hindsight: Sequence[Attempt]  # at the tasks that wrong answers made, which are only labelled
    found: Sequence[Sequence[Entry]]  # the entries of each new program among those
    label_weight: float


def group_of(role: str, solvers_group: str) -> str:
    return role + solvers_group.removeprefix(SOLVE)


def graded(samples: Sequence[Sample]) -> list[Sample]:
    """Leave out the replies on which the sandbox failed."""
    return [sample for sample in samples if sample.grade.verdict.verdict != "error"]


def solve_rate(samples: Sequence[Sample]) -> float | None:
    credits = [sample.grade.credit for sample in graded(samples)]
    return fmean(credits) if credits else None


def as_answers(samples: Sequence[Sample]) -> list[Answer]:
    return [Answer(s.reply.text, s.grade.credit >= 1, s.grade.answer) for s in graded(samples)]
