"""The work between the model's turns: wording prompts, reading replies, and running the sandbox.

No method changes any state, and each takes and returns plain data, so any process can run it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from azr.config.schema import Config
from azr.errors import RejectedError, UserError
from azr.prompts.builder import PromptBuilder
from azr.prompts.hints import revealed
from azr.prompts.question import Question
from azr.prompts.styles import TraceStyle
from azr.selfplay.archive import Entry
from azr.selfplay.examiner import Examiner
from azr.selfplay.labels import bare_program, labels_of
from azr.selfplay.played import (
    REFUSED,
    Assignment,
    Commission,
    Grade,
    Label,
    Labels,
    Turn,
    group_of,
)
from azr.selfplay.samples import notes_on
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind, Score
from azr.tasks.profile import Profile
from azr.tasks.questions import ask_proposer, ask_solver
from azr.tasks.registry import make_kinds
from azr.tasks.remembering import remembering
from azr.tasks.task import Task
from azr.types import Reply, Request, derive_seed
from azr_sandbox import SandboxError, Verdict, Verifier
from azr_sandbox.rows import Row

T = TypeVar("T")

_VALID = Verdict("valid", "runs")
_CUT_OFF = Verdict("invalid", "the reply was cut off at the token limit", "cut_off")


class Posed(NamedTuple):
    """A question, ready for the sampler."""

    request: Request
    openings: tuple[str, ...]  # of the answer's blocks, for the cold start
    hint: str | None = None  # None if the kind had no steps to reveal


class Referee:
    """Stands between the kinds, the prompt styles and the sandbox."""

    def __init__(
        self,
        config: Config,
        prompts: PromptBuilder,
        proposer_prompts: PromptBuilder,
        verifier: Verifier,
    ) -> None:
        self._config, self._verifier = config, verifier
        self.prompts, self.proposer_prompts = prompts, proposer_prompts
        self._label_prompts = prompts
        if prompts.style.reasons and not config.selfplay.labels.as_reasoning:
            apart = TraceStyle(prompts.style.encoder, None, worked_examples=False)
            self._label_prompts = replace(prompts, style=apart)
        words = prompts.style.encoder.words
        kinds = make_kinds(config.selfplay, config.options, config.run.seed, words)
        for kind in kinds:
            kind.prepare(verifier)
        self.kinds = {kind.name: kind for kind in kinds}
        self._examiner = Examiner(config.selfplay, kinds, prompts)

    def word(self, commission: Commission) -> tuple[Commission, Posed]:
        """Word a proposer's prompt, with as much of its brief as fits."""
        kind, prompts = self.kinds[commission.kind], self.proposer_prompts
        sizes = self._config.selfplay.proposer.samples, kind.limits().proposer_tokens
        for brief in _ever_smaller(kind, commission):
            if prompts.fits(question := ask_proposer(kind, brief)):
                posed = self._pose(prompts, question, commission.group, *sizes)
                return commission._replace(brief=brief, spares=()), posed
        raise UserError(
            f"No {kind.name} proposer prompt fits in {prompts.max_prompt_tokens} tokens. "
            "Raise prompt.max_tokens, or use prompt.style=plain or a model with a longer context."
        )

    def check(
        self, commission: Commission, replies: Sequence[Reply], step: int
    ) -> tuple[list[tuple[Grade, str]], dict[Row, Verdict]]:
        """Verify proposals. Return each one's grade and shape, and the verdicts for `examine`."""
        verdicts: dict[Row, Verdict] = {}
        kind, brief = self.kinds[commission.kind], commission.brief
        question, verifier = ask_proposer(kind, brief), remembering(self._verifier, verdicts)

        def verify(draft: Task) -> Grade:
            try:
                task = kind.verify_proposal(draft, brief, verifier)
            except (RejectedError, SandboxError) as error:
                return failure(error)
            return Grade(_VALID, task=replace(task, step=step, source=brief.source))

        def verify_all(drafts: Sequence[Task]) -> list[Grade]:
            grades = {draft: verify(draft) for draft in dict.fromkeys(drafts)}
            return [grades[draft] for draft in drafts]

        grades = _grade(self.proposer_prompts, kind, question, replies, verify_all)
        for place, grade in enumerate(grades):
            if grade.task:
                on_topic = brief.is_followed_by(grade.task, kind.topics_in(grade.task))
                grades[place] = replace(grade, notes={**grade.notes, "on_topic": on_topic})
        return [(g, kind.shape_of(g.task) if g.task else "") for g in grades], verdicts

    def examine(
        self, commission: Commission, tasks: Sequence[Task], verdicts: dict[Row, Verdict]
    ) -> dict[Task, tuple[list[Entry], Label | None] | SandboxError]:
        """Return each valid proposal's entries, its own first, and its program for imitation."""
        kind, brief = self.kinds[commission.kind], commission.brief
        parents = [*brief.parents, *filter(None, [brief.target, brief.base])]
        parents += brief.examples if kind.borrows_programs else ()
        verifier = remembering(self._verifier, verdicts)

        def examine(task: Task) -> tuple[list[Entry], Label | None] | SandboxError:
            try:
                entries = self._examiner.entries(kind, task, parents, verifier)
            except SandboxError as fault:
                return fault
            if entries[0].flaw or not self._config.selfplay.trains("proposer_imitation"):
                return entries, None
            return entries, bare_program(kind, task, self.proposer_prompts.style)

        return {task: examine(task) for task in tasks}

    def pose(self, assignment: Assignment) -> Posed:
        kind, task = self.kinds[assignment.entry.kind], assignment.entry.task
        question, hint = ask_solver(kind, task), None
        steps: list[str] = []
        with suppress(SandboxError):  # it is then asked without a hint
            steps = kind.rationale(task, self._verifier) if assignment.hint else []
        if assignment.hint and steps:
            start = "\n".join(revealed(steps, assignment.hint.portion))
            question = self.prompts.with_hint(question, start)
            hint = question.hint
        is_trace = self.prompts.style.traces(question)
        tokens = kind.config.solver.trace_tokens if is_trace else kind.limits().solver_tokens
        sizes = assignment.samples + assignment.estimates, tokens
        return self._pose(self.prompts, question, assignment.group, *sizes)._replace(hint=hint)

    def grade(self, name: str, task: Task, hint: str, replies: Sequence[Reply]) -> list[Grade]:
        kind = self.kinds[name]

        def score(answers: Sequence[str]) -> list[Grade]:
            return _as_grades(kind, answers, kind.score(task, answers, self._verifier))

        question = replace(ask_solver(kind, task), hint=hint)
        grades = _grade(self.prompts, kind, question, replies, score, task)
        notes: dict[str, Any] = {}
        if figures := kind.measure(task, [g.answer for g in grades if g.answer is not None]):
            notes["figures"] = figures
        if self.prompts.style.traces(question) and not all(g.credit >= 1 for g in grades):
            with suppress(SandboxError):  # it is only for people to read
                notes["right_trace"] = "\n".join(kind.reasoning(task, self._verifier))
        return [replace(grade, notes={**grade.notes, **notes}) for grade in grades]

    def pose_role(self, turn: Turn) -> Posed | None:
        kind, group = self.kinds[turn.kind], group_of(turn.role, turn.after)
        question, limits = kind.ask_role(turn.role, turn.task, turn.answers), kind.limits()
        if question is None or not self.prompts.fits(question):
            return None
        return self._pose(self.prompts, question, group, limits.samples, limits.solver_tokens)

    def grade_role(self, turn: Turn, replies: Sequence[Reply]) -> list[Grade]:
        kind, about = self.kinds[turn.kind], (turn.role, turn.task, turn.answers)

        def score(read: Sequence[str]) -> list[Grade]:
            return _as_grades(kind, read, kind.score_role(*about, read, self._verifier))

        question = kind.ask_role(*about)
        assert question
        return _grade(self.prompts, kind, question, replies, score, turn.task)

    def label(self, about: tuple[str, Task, Sequence[Task] | None]) -> Labels:
        """Label a task of the named kind, and its variants. If those are None, find some."""
        name, task, variants = about
        kind, verifier = self.kinds[name], remembering(self._verifier)
        prompts = self._label_prompts
        try:
            if variants is None:
                variants = kind.vary(task, kind.limits().variants, verifier)
        except SandboxError:
            return labels_of(kind, [task], prompts, verifier)._replace(has_fault=True)
        return labels_of(kind, [task, *variants], prompts, verifier)

    def recover(
        self, name: str, task: Task, answers: Sequence[str], count: int, step: int
    ) -> tuple[list[Entry], list[list[Entry]]]:
        """Make tasks of `count` wrong answers: those on the same program, and other programs."""
        kind, verifier = self.kinds[name], remembering(self._verifier)
        writers = [k for k in self.kinds.values() if k.shares_with(kind) and not k.borrows_programs]
        drafts = [draft for answer in answers if (draft := kind.hindsight(task, answer))]
        pairs, programs = [], []
        for draft in drafts[:count]:
            is_same = draft.program == task.program
            for writer in writers if is_same else writers[:1]:
                with suppress(RejectedError, SandboxError):
                    found = writer.verify(draft, verifier)
                    found = replace(found, step=step, source=f"hindsight:{task.id}")
                    if is_same:
                        pairs.append(Entry(writer.name, found, Profile(""), variants=()))
                    else:
                        programs.append(self._examiner.entries(writer, found, [task], verifier))
        return pairs, programs

    def _pose(
        self, prompts: PromptBuilder, question: Question[Any], group: str, samples: int, tokens: int
    ) -> Posed:
        seed, sampling = derive_seed(self._config.run.seed, group), self._config.sampler
        request = prompts.request(
            question, samples, tokens, seed, sampling.temperature, sampling.top_p
        )
        return Posed(request, question.instruction.openings)


def failure(error: RejectedError | SandboxError) -> Grade:
    """A fault of the sandbox is no fault of the model's, so its verdict earns no reward."""
    if isinstance(error, RejectedError):
        return Grade(error.verdict)
    return Grade(Verdict("error", str(error), "sandbox"))


def _ever_smaller(kind: DomainKind, commission: Commission) -> Iterator[Brief]:
    """Yield the brief, then with ever shorter and fewer examples, then all again ungrounded."""
    whole = commission.brief
    for brief in (whole, Brief(whole.examples, whole.solve_rates, seed=whole.seed)):
        examples, spares = brief.examples, commission.spares
        while examples:
            yield replace(brief, examples=examples)
            shorter = sorted(examples, key=lambda task: len(repr(task)))[:-1]
            examples, spares = [*shorter, *spares[:1]], spares[1:]
        if not kind.borrows_programs:
            yield replace(brief, examples=())


def _grade(
    prompts: PromptBuilder,
    kind: DomainKind,
    question: Question[T],
    replies: Sequence[Reply],
    judge: Callable[[Sequence[T]], list[Grade]],
    task: Task | None = None,
) -> list[Grade]:
    """Read the replies, and judge together those that could be read."""
    grades: dict[int, Grade] = {}
    read: dict[int, T] = {}
    for place, reply in enumerate(replies):
        if reply.fault:
            grades[place] = Grade(Verdict("error", reply.fault, REFUSED))
        elif reply.truncated:
            grades[place] = Grade(_CUT_OFF)
        else:
            try:
                read[place] = prompts.style.read(question, reply.text)
            except RejectedError as rejection:
                grades[place] = Grade(rejection.verdict)
    try:
        grades.update(zip(read, judge(list(read.values())) if read else (), strict=True))
    except (RejectedError, SandboxError) as error:
        grades |= dict.fromkeys(read, failure(error))
    tasks = [task or grades[place].task for place in range(len(replies))]
    notes = notes_on(prompts.style, kind, question, replies, tasks, is_answer=task is not None)
    return [replace(grades[place], notes=note) for place, note in enumerate(notes)]


def _as_grades(kind: DomainKind, answers: Sequence[str], scores: Sequence[Score]) -> list[Grade]:
    if len(scores) != len(answers) or not all(0 <= credit <= 1 for _, credit in scores):
        raise UserError(
            f"The kind {kind.name} must give each of {len(answers)} replies a score, with a credit "
            f"from 0 to 1. It gave {scores!r:.200}."
        )
    return [Grade(v, credit, answer) for answer, (v, credit) in zip(answers, scores, strict=True)]
