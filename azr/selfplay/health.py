"""Tells the user when self-play gets no valid proposal, or a kind gets no label."""

from collections import Counter
from collections.abc import Sequence

from azr.config.schema import Config
from azr.errors import UserError
from azr.selfplay.played import Attempt, Proposal
from azr.types import Progress

_PATIENCE = 3  # tasks without a label, before their kind is reported


class Health:
    """Counts the steps in a row with no valid proposal, and the labels that could not be made."""

    def __init__(self, config: Config, progress: Progress) -> None:
        self._config, self._progress = config, progress
        self.barren_steps = 0
        self._misses: Counter[str] = Counter()
        self._settled: set[str] = set()  # the kinds that have had a label, or been reported

    def check(self, proposals: Sequence[Proposal]) -> None:
        """Stop the run if this step ends its patience."""
        if not is_barren(proposals):
            return
        steps, why = self.barren_steps + 1, explain_barren(proposals, self._config)
        if steps >= self._config.selfplay.patience:
            raise UserError(f"The model made no valid proposal in {steps} steps: {why}")
        if steps == 1:
            self._progress.warn(f"The model made no valid proposal in this step: {why}")

    def observe(self, proposals: Sequence[Proposal], attempts: Sequence[Attempt]) -> None:
        self.barren_steps = self.barren_steps + 1 if is_barren(proposals) else 0
        due = [(a.entry.kind, a.labels.made or a.labels.direct) for a in attempts if a.labels]
        self._settled.update(kind for kind, made in due if made)
        self._misses.update(kind for kind, made in due if not made)
        for kind, misses in sorted(self._misses.items()):
            if misses >= _PATIENCE and kind not in self._settled:
                self._settled.add(kind)
                self._progress.warn(
                    f"{kind} gets no labels: the kind gives no right reply for this prompt style, "
                    "or its replies are longer than selfplay.solver.max_tokens."
                )


def is_barren(proposals: Sequence[Proposal]) -> bool:
    return bool(proposals) and not any(proposal.task for proposal in proposals)


def explain_barren(proposals: Sequence[Proposal], config: Config) -> str:
    """Say why a round of proposals held no valid one, and what to change."""
    verdicts = [proposal.sample.grade.verdict for proposal in proposals]
    ((cause, count),) = Counter(verdict.cause for verdict in verdicts).most_common(1)
    example = next(verdict.reason for verdict in verdicts if verdict.cause == cause)
    remedies = ["a stronger model.path", "a lower sampler.temperature"]
    if cause == "cut_off":
        remedies.insert(
            0, f"a higher selfplay.proposer.max_tokens (now {config.selfplay.proposer.max_tokens})"
        )
    if config.prompt.style == "think":
        remedies.insert(0, "prompt.style=plain, which small models can follow")
    return f"{count} of {len(proposals)} failed like this: {example}. Try {', or '.join(remedies)}."
