"""From a valid task to its entries: its profile, its variants, and its program in other kinds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from azr.config.schema import SelfPlayConfig
from azr.errors import RejectedError, raise_if_ours
from azr.prompts.builder import PromptBuilder
from azr.selfplay.archive import DIGEST, RESERVED, TOO_LONG, TRIVIAL, Entry
from azr.tasks.kind import DomainKind
from azr.tasks.profile import Profile
from azr.tasks.questions import ask_solver
from azr.tasks.task import Task
from azr_sandbox import Verifier


class Examiner:
    """Finds out all about a task that does not depend on the archive."""

    def __init__(
        self, rules: SelfPlayConfig, kinds: Sequence[DomainKind], prompts: PromptBuilder
    ) -> None:
        self._rules, self._kinds, self._prompts = rules, kinds, prompts

    def entries(
        self, kind: DomainKind, task: Task, parents: Sequence[Task], verifier: Verifier
    ) -> list[Entry]:
        """Return the task's entry, and then those of the kinds that it lends its program to."""
        own = self._entry(kind, task, kind.profile(task, verifier), parents, verifier)
        if own.flaw or not (self._rules.share_programs and kind.lends_programs):
            return [own]
        return [own, *self._lent(kind, own, parents, verifier)]

    def _lent(
        self, kind: DomainKind, own: Entry, parents: Sequence[Task], verifier: Verifier
    ) -> Iterator[Entry]:
        task = own.task
        others = [other for other in self._kinds if other is not kind and other.shares_with(kind)]
        needed = max((other.limits().inputs for other in others), default=0)
        inputs = [
            given for each in (task, *kind.vary(task, needed, verifier)) for given in each.inputs
        ]
        for other in others:
            try:
                draft = other.draft(task.program, inputs)
                lent = other.verify(replace(draft, data=draft.data or task.data), verifier)
            except RejectedError as rejection:
                raise_if_ours(rejection)
                continue
            lent = replace(lent, step=task.step, source=task.source, own_part=task.own_part)
            profile = other.profile(lent, verifier, own.profile)
            made_from = parents if lent.id == task.id else [task]
            yield self._entry(other, lent, profile, made_from, verifier)

    def _entry(
        self,
        kind: DomainKind,
        task: Task,
        profile: Profile,
        parents: Sequence[Task],
        verifier: Verifier,
    ) -> Entry:
        entry = Entry.of(kind, task, profile, [parent.id for parent in parents])
        if flaw := self._flaw(kind, task, profile):
            return replace(entry, flaw=flaw)
        if not self._rules.trains("labels"):
            return entry
        return replace(entry, variants=kind.vary(task, kind.limits().variants, verifier))

    def _flaw(self, kind: DomainKind, task: Task, profile: Profile) -> str | None:
        rewards = self._rules.rewards
        if profile.is_trivial and rewards.trivial is not None:
            return TRIVIAL
        if not self._can_pose(kind, task):
            return TOO_LONG
        if profile.is_noise and rewards.against_chance:
            return DIGEST  # its labels would be noise too
        return RESERVED if profile.is_reserved else None

    def _can_pose(self, kind: DomainKind, task: Task) -> bool:
        """Whether the task's question fits in a prompt, and its one answer in a reply."""
        style, question = self._prompts.style, ask_solver(kind, task)
        answer = (question.instruction if style.reasons else question.completion).answer
        tokens = style.encoder.continuation(answer) if kind.has_one_answer and answer else ()
        return len(tokens) <= kind.limits().solver_tokens and self._prompts.fits(question)
