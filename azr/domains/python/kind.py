"""What the games on a Python function have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any, ClassVar

from azr.domains.python import behaviour, held_out, seed_rows
from azr.domains.python.fresh_inputs import other_inputs
from azr.domains.python.induction import distinct_inputs
from azr.domains.python.shape import shape_of
from azr.domains.python.topics import TOPIC_WEIGHTS, topics_in
from azr.errors import RejectedError, UserError, raise_if_ours
from azr.tasks.kind import DomainKind, KindLimits
from azr.tasks.profile import Profile
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import Verdict
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.study import Findings, Study
from azr_sandbox.syntax import ParseError

PYTHON = "python"
PROGRAM_RULES = """\
The program defines a function `f`, which takes at least one parameter and returns plain data. It \
is quick and deterministic, and needs nothing from outside but Python's standard library."""

_INPUTS = 24  # that a program is tried on
_SPARE_VARIANTS = 2  # for those that the kind refuses after all
_LEAST_EVIDENCE_OF_CHANCE = 6  # inputs


class TaskKind(DomainKind):
    """A kind of self-play task whose program is a Python function `f`.

    It brings Python's shapes, behaviours, variants, topics and held-out tasks. Subclass it, define
    the four abstract methods, and set `name` and `builds_on`: the built-in kind whose seeds and
    grading it uses. To change only a part, subclass `InputPrediction` or `OutputPrediction`. See
    `DomainKind` for the optional methods, and for tasks that are not Python.
    """

    domain = PYTHON
    topics = TOPIC_WEIGHTS
    scored_as: ClassVar[Sequence[str]] = ("code_i", "code_o", "code_f")  # so that runs compare
    # The diversity terms that apply, each with the pool of answers that it counts in.
    surprises: ClassVar[Mapping[str, str]] = {}

    def limits(self) -> KindLimits:
        return replace(super().limits(), inputs=self.config.proposer.inputs)

    @abstractmethod
    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        """Make a task without outputs from a known program and more than enough inputs for it."""

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        """Check an answer in the sandbox, by the rule of the kind that `builds_on` names."""
        if not self.builds_on:
            raise UserError(f"The kind {self.name} must set builds_on, or define grade.")
        return verifier.grade(Row(self.builds_on, task.program, task.inputs, task.outputs, answer))

    def shape_of(self, task: Task) -> str:
        """Return a digest of the program's structure, without its names and constants.

        If you override it, your text alone decides which tasks are repeats.
        """
        return self._program_shape(task)

    def profile(self, task: Task, verifier: Verifier, known: Profile | None = None) -> Profile:
        """Find what the program does, by running it on many inputs."""
        shape = self._program_shape(task)
        if known and known.behaviour:
            profile = replace(known, guess_rate=0.0)
        elif task.inputs:
            findings = self._study(task, verifier, self._most_variants(), profile=True)
            own, others = self._outputs(findings)
            profile = behaviour.profile_of(task, findings, own, others)
            if own and len(task.inputs) == 1 and len(others) >= _LEAST_EVIDENCE_OF_CHANCE:
                profile = replace(profile, guess_rate=self.guess_rate(own, others))
        else:
            profile = Profile(shape)
        profile = replace(
            profile,
            is_trivial=profile.is_trivial or self.is_trivial(task),
            is_reserved=held_out.is_reserved(shape, profile)
            or self._is_own_reserve(shape, profile),
        )
        if (own_shape := self.shape_of(task)) != shape:
            return replace(profile, shape=own_shape, behaviour="", family="")
        return profile

    def topics_in(self, task: Task) -> list[str]:
        return topics_in(task.program) if self.topics is TOPIC_WEIGHTS else super().topics_in(task)

    def output_of(self, outcome: str) -> str | None:
        """Map a trial's outcome to a stand-in for the task's output, or None if it is no task."""
        return outcome if outcome.startswith("=") else None

    def guess_rate(self, own: str, others: Sequence[str]) -> float:
        """Estimate how often a blind guess is right, from the outputs that other inputs give."""
        return max(others.count(own) / len(others), 1 / len({own, *others}))

    def vary(self, task: Task, count: int, verifier: Verifier) -> list[Task]:
        """Return tasks with other inputs, each the least like those before it."""
        if own := super().vary(task, count, verifier):
            return own
        if not count or len(task.inputs) != 1:
            return []
        inputs = self.telling_inputs(self._study(task, verifier, count, profile=False))
        found: list[Task] = []
        for given in islice(inputs, count + _SPARE_VARIANTS):
            try:
                found.append(self.verify(replace(task, inputs=(given,), outputs=()), verifier))
            except RejectedError as rejection:
                raise_if_ours(rejection)
            if len(found) == count:
                break
        return found

    def telling_inputs(self, findings: Findings) -> Iterable[str]:
        """Yield the inputs that make a variant, the best first."""
        return (trial.input for trial in findings.others if self.output_of(trial.outcome))

    def first_task(self, random: Random, verifier: Verifier) -> Task | None:
        numbers = map(str, range(self.config.proposer.inputs))
        inputs = ["'Hello world'", "[3, 1, 2]", "{'a': 1}", *numbers]
        try:
            return self.verify(self.draft("def f(a):\n    return a", inputs), verifier)
        except RejectedError as rejection:
            raise_if_ours(rejection)
            return super().first_task(random, verifier)

    def read_seed(self, row: Mapping[str, Any], task: Task) -> Task | None:
        if {self.name, self.builds_on}.isdisjoint(seed_rows.kinds_meant(row, task)):
            return None
        return seed_rows.with_listed_imports(task, row)

    def verify_seed(self, written: Task, verifier: Verifier) -> tuple[Task, list[str]]:
        if not written.inputs:
            raise RejectedError.invalid("input", "the field 'input' is missing")
        inputs = distinct_inputs(written.program, written.inputs)
        draft = replace(written, inputs=inputs, outputs=())
        task = self.verify(draft, verifier)
        return task, seed_rows.repairs(written, draft, task)

    def held_out(self, name: str, verifier: Verifier) -> list[Task]:
        if not self.scored_as:
            return super().held_out(name, verifier)
        return held_out.reserved_tasks(name).get(self.name, [])

    def row_of(self, task: Task) -> dict[str, Any]:
        return super().row_of(task) | {"imports": seed_rows.imports_of(task.program)}

    def describe(self, task: Task) -> str:
        """Return nothing, since the terminal and the report lay out Python tasks themselves."""
        return ""

    def _is_own_reserve(self, shape: str, profile: Profile) -> bool:
        return not (self.scored_as or self._reserve.shapes.isdisjoint((shape, profile.shape)))

    def _program_shape(self, task: Task) -> str:
        try:
            return shape_of(task.program)
        except ParseError:
            raise UserError(
                f"The kind {self.name} made a task whose program is not Python: "
                f"{task.program!r:.80}. For such tasks, subclass azr.DomainKind."
            ) from None

    def _most_variants(self) -> int:
        """Return how many a new task may need, so that one study can serve for all."""
        config = self.config
        for_labels = self.limits().variants if config.trains("labels") else 0
        return max(for_labels, config.proposer.inputs if config.share_programs else 0)

    def _study(self, task: Task, verifier: Verifier, variants: int, profile: bool) -> Findings:
        # Not by the kind's name, so that the kinds of one program share a study.
        seed = derive_seed(self._run_seed, task.program, task.inputs[0], task.step)
        count = max(_INPUTS, 2 * variants)
        others = other_inputs(task.program, task.inputs[0], count, self.words, seed)
        return verifier.study(Study(task.program, task.inputs[0], others, variants, profile))

    def _outputs(self, findings: Findings) -> tuple[str | None, list[str]]:
        others = (self.output_of(trial.outcome) for trial in findings.others)
        return self.output_of(findings.own.outcome), [output for output in others if output]


def run_valid(program: str, given: str, verifier: Verifier) -> tuple[str, str | None]:
    """Return a program's output, and its input as a literal or None. Raises RejectedError."""
    verdict = verifier.grade(Row("run", program, (given,)))
    if verdict.output is None:
        raise RejectedError(verdict)
    return verdict.output, verdict.literal_input
