"""The curriculum: what the proposer is asked for, and what happens to each task."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any

from azr.config.schema import Config
from azr.prompts.hints import HintCurriculum
from azr.selfplay.archive import Archive, Buffer, Entry
from azr.selfplay.drawing import Pool
from azr.selfplay.grounding import Grounding
from azr.selfplay.played import (
    PROPOSE,
    SOLVE,
    Assignment,
    Attempt,
    Commission,
    LabelRule,
    Played,
    Proposal,
)
from azr.selfplay.rewards import needs_solve_rate
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind
from azr.tasks.task import GROWN_FROM, Task
from azr.types import Metrics, derive_seed

_SPARE_EXAMPLES, _SPARE_PROGRAMS = 4, 24  # a prompt can do without examples, but not its program
_SAMPLED_BESIDE_LABELS = 8  # tasks of a kind that needs no samples, to know how the solver does
_MASTERED, _RIVALS = 0.5, 4  # the solve rate of a task that may grow, and how many compete
_PROMPTS_A_FAMILY = 2  # in a step
_AVERAGING_RATE = 0.2  # of the solve rate, so that one lucky step does not end the labels


class Curriculum:
    """Makes a step's briefs and its plan. Only `observe` changes it."""

    def __init__(self, config: Config, archive: Archive, solver_reasons: bool) -> None:
        self._config, self._rules, self._archive = config, config.selfplay, archive
        self._solver_reasons = solver_reasons
        self._labels_reason = solver_reasons and self._rules.labels.as_reasoning
        self.grounding = Grounding(self._rules.proposer, [b.kind for b in archive.buffers.values()])
        self._hints = HintCurriculum(config, memory=self._rules.buffer.size)
        self._mean_rate: float | None = None
        self._best_rate = 0.0

    @property
    def proposed_kinds(self) -> list[DomainKind]:
        """All kinds, but for those in `proposer.skip` that another one gives its programs to."""
        kinds = [buffer.kind for buffer in self._archive.buffers.values()]
        skipped = self._rules.proposer.skip if self._rules.share_programs else []
        lenders = [kind for kind in kinds if kind.lends_programs and kind.name not in skipped]
        return [
            kind
            for kind in kinds
            if kind.name not in skipped or not any(map(kind.shares_with, lenders))
        ]

    @property
    def label_weight(self) -> float:
        """A label would replace a model's own reasoning, so there it fades with success."""
        labels = self._rules.labels
        if not self._labels_reason:
            return labels.weight
        if self._best_rate >= labels.fade_at:
            return 0.0
        return labels.weight * (1 - self._best_rate / labels.fade_at)

    def commissions(
        self, kinds: Sequence[DomainKind], step: int, wave: str | None = None
    ) -> list[Commission]:
        """Draw the proposer's prompts. `wave` names a round of seeding, in place of its step."""
        return [c for kind in kinds for c in self._commissions(kind, step, wave or str(step))]

    def plan(self, proposals: Sequence[Proposal], step: int) -> list[Assignment]:
        """Decide which tasks are answered, how often, and which get labels."""
        posed = [p for p in proposals if needs_solve_rate(p, self._rules.rewards)]
        own = [p.entry for p in posed if p.entry]
        lent = [entry for proposal in proposals for entry in proposal.new_entries[1:]]
        return [
            assignment
            for name, buffer in self._archive.buffers.items()
            for assignment in self._assign(buffer, _of_kind(name, own), _of_kind(name, lent), step)
        ]

    def plan_hindsight(self, entries: Sequence[Entry], step: int) -> list[Assignment]:
        """Label the tasks that wrong answers made."""
        return [
            Assignment(entry, f"{SOLVE}/{entry.kind}/{step}/{entry.task.id}", label="always")
            for entry in entries
            if self.label_weight and _takes_hindsight(self._archive.buffers[entry.kind].kind)
        ]

    def is_rated_by_labels(self, attempt: Attempt) -> bool:
        """Where several answers are right, the likelihood of one says little."""
        has_labels = attempt.labels is not None and not attempt.labels.has_fault
        return has_labels and self._archive.buffers[attempt.entry.kind].kind.has_one_answer

    def observe(self, played: Played) -> Metrics:
        """Adapt the topics, the hints and the labels to how the solver did."""
        self.grounding.learn(played.proposals)
        answered = [(a, rate) for a in played.attempts if (rate := a.sampled_rate) is not None]
        metrics = self._hints.learn([(a.hint, rate) for a, rate in answered if a.hint])
        if self._labels_reason and self._rules.trains("labels"):
            metrics["solve/label_weight"] = played.label_weight
            self._fade([r for a, r in answered if a.answers and not a.is_hinted])
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "hints": self._hints.state_dict(),
            "labels": {"mean_rate": self._mean_rate, "best_rate": self._best_rate},
            "grounding": {"topic_worths": dict(self.grounding.worths)},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._hints.load_state_dict(state["hints"])
        labels = state.get("labels", {})  # the first release stored neither these nor topics
        self._mean_rate, self._best_rate = labels.get("mean_rate"), labels.get("best_rate", 0.0)
        self.grounding.worths = dict(state.get("grounding", {}).get("topic_worths", {}))

    def _commissions(self, kind: DomainKind, step: int, wave: str) -> Iterator[Commission]:
        limits, rules = kind.limits(), self._rules.proposer
        kindred = [b for b in self._archive.buffers.values() if b.kind.shares_with(kind)]
        lenders = [b for b in kindred if b.kind.lends_programs and kind.borrows_programs]
        pool = Pool(lenders or [self._archive.buffers[kind.name]], self._refreshed(step))
        ground = self.grounding.for_step(kind, kindred)
        spares = _SPARE_PROGRAMS if kind.borrows_programs else _SPARE_EXAMPLES
        growing: Counter[str] = Counter()  # this step's prompts, by family
        for number in range(limits.prompts):
            group = f"{PROPOSE}/{kind.name}/{wave}/{number}"
            random = Random(derive_seed(self._config.run.seed, group))
            drawn = pool.draw(limits.examples + spares, rules.choice, random)
            tasks, known = [e.task for e in drawn], drawn if rules.show_solve_rates else []
            rates = {e.task: e.solve_rate for e in known if e.solve_rate is not None}
            brief = Brief(tasks[: limits.examples], rates, seed=random.getrandbits(56))
            if parents := pool.draw_where(kind.count_parents(step, random), _is_simple, random):
                brief = replace(brief, parents=[parent.task for parent in parents])
            elif not kind.borrows_programs:
                base = self._draw_base(pool, self._archive.buffers[kind.name], growing, random)
                brief = (
                    replace(brief, base=base, source=f"{GROWN_FROM}{base.id}")
                    if base
                    else ground(brief, random)
                )
            yield Commission(kind.name, group, brief, tasks[limits.examples :])

    def _draw_base(
        self, pool: Pool, buffer: Buffer, growing: Counter[str], random: Random
    ) -> Task | None:
        """Draw a task to be grown: the largest of a few that are mastered, and not padded.

        A family gets only a few prompts, or the first one to be mastered would fill the archive.
        """
        share = self._rules.proposer.grow
        if not share or random.random() >= share:
            return None
        is_blind = self._rules.solve_rate == "none"

        def is_ripe(entry: Entry) -> bool:
            is_mastered = is_blind or (entry.solve_rate or 0) >= _MASTERED
            is_ready = is_mastered and entry.profile.is_lean
            return is_ready and growing[buffer.founder(entry.task)] < _PROMPTS_A_FAMILY

        ripe = pool.draw_where(_RIVALS, is_ripe, random)
        if not ripe:
            return None
        base = max(ripe, key=lambda entry: entry.profile.size).task
        growing[buffer.founder(base)] += 1
        return base

    def _assign(
        self, buffer: Buffer, own: dict[str, Entry], lent: dict[str, Entry], step: int
    ) -> Iterator[Assignment]:
        kind, rules = buffer.kind, self._rules
        prefix, label, limits = f"{SOLVE}/{kind.name}/{step}", self._label_rule(), kind.limits()
        random = Random(derive_seed(self._config.run.seed, prefix))
        fresh = own | lent
        trained = self._choose(buffer, list(fresh.values()), step, random)
        measured = own if rules.measures_proposals or kind.may_be_unfair else {}
        sampled = self._sampled(kind, trained)
        for number, (id, entry) in enumerate((trained | measured).items()):
            group, samples = f"{prefix}/{number}", limits.samples if id in sampled else 0
            # With `estimates=0`, the answers that are trained on give the solve rate.
            estimates = rules.solver.estimates or (0 if samples else limits.samples)
            # A hint would change a measured proposal's reward.
            is_hinted = self._hints and samples and id not in measured
            yield Assignment(
                entry,
                group,
                samples,
                estimates if id in measured else 0,
                _if_fair(label, kind, entry) if id in trained else "never",
                self._hints.draw(id, group, step) if is_hinted else None,
                rules.hindsight if rules.trains("hindsight") else 0,
            )

    def _label_rule(self) -> LabelRule:
        """A model that reasons gets no label if it was right even once, since RL can teach it."""
        if not (self._rules.trains("labels") and self.label_weight):
            return "never"
        return "if_failed" if self._labels_reason else "always"

    def _sampled(self, kind: DomainKind, trained: dict[str, Entry]) -> Collection[str]:
        """Return the ids of the tasks that the solver answers."""
        label, rules = self._label_rule(), self._rules
        if not (rules.trains("solver_rl") or rules.trains("hindsight")):
            return trained if label == "if_failed" else ()
        if label != "always" or not kind.has_one_answer or self._hints or self._solver_reasons:
            return trained
        # A sample teaches more than the label only if the solver is sometimes right.
        ids = [
            id for id, e in trained.items() if rules.solve_rate == "samples" or _is_half_learned(e)
        ]
        return ids[:_SAMPLED_BESIDE_LABELS]

    def _choose(
        self, buffer: Buffer, fresh: list[Entry], step: int, random: Random
    ) -> dict[str, Entry]:
        """Choose the tasks that the solver trains on, in a random order."""
        solver, settled = self._rules.solver, self._refreshed(step)
        if solver.choice in ("uniform", "recent"):
            chosen = Pool([buffer], settled, fresh).draw(solver.tasks, solver.choice, random)
        else:
            is_half = solver.choice == "half_new"
            room = solver.tasks // 2 if is_half else max(solver.tasks, len(fresh))
            chosen = random.sample(fresh, min(room, len(fresh)))
            since = buffer.count_up_to(max(0, step - solver.new_steps - 1))
            lately = range(since, buffer.count_up_to(settled))
            places = random.sample(lately, min(room - len(chosen), len(lately)))
            chosen += (buffer.entries[buffer.ids[place]] for place in places)
            how = "half_learned" if solver.choice == "half_learned" else "uniform"
            older = Pool([buffer], settled).draw(solver.tasks, how, random)
            distinct = _of_kind(buffer.kind.name, [*chosen, *older])
            chosen = list(distinct.values())[: max(solver.tasks, len(chosen))]
        random.shuffle(chosen)
        return _of_kind(buffer.kind.name, chosen[: buffer.kind.limits().tasks])

    def _refreshed(self, step: int) -> int:
        """Return the last step whose tasks this one may draw."""
        every = self._rules.buffer.refresh_every
        return max(0, step - 1) // every * every

    def _fade(self, solve_rates: Sequence[float]) -> None:
        """The highest running mean counts, since harder tasks lower a better solver's rate too."""
        if solve_rates:
            rate = fmean(solve_rates)
            mean = rate if self._mean_rate is None else self._mean_rate
            self._mean_rate = mean + _AVERAGING_RATE * (rate - mean)
            self._best_rate = max(self._best_rate, self._mean_rate)


def _if_fair(label: LabelRule, kind: DomainKind, entry: Entry) -> LabelRule:
    """The label of a proposal that nobody has solved may not follow from its question."""
    if not kind.may_be_unfair or not entry.task.step or entry.row.get("successes"):
        return label
    return "if_solved" if label == "always" else "never"


def _takes_hindsight(kind: DomainKind) -> bool:
    return not (kind.borrows_programs or kind.may_be_unfair)


def _is_half_learned(entry: Entry) -> bool:
    return 0.2 < (entry.solve_rate or 0) < 0.8


def _is_simple(entry: Entry) -> bool:
    return not entry.task.own_part


def _of_kind(kind: str, entries: Sequence[Entry]) -> dict[str, Entry]:
    return {entry.task.id: entry for entry in entries if entry.kind == kind}
