"""What the proposer is grounded in: topics, a corpus, and tasks that the solver fails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from random import Random
from statistics import fmean

from azr.config.schema import ProposerConfig
from azr.data.corpus import read_corpus
from azr.data.files import read_text
from azr.errors import UserError
from azr.rl.groups import indices_by
from azr.selfplay.archive import Buffer
from azr.selfplay.played import Proposal
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind
from azr.tasks.seeds import read_sound_seeds, seed_files
from azr.tasks.task import Task

_LONGEST_TOPIC = 300  # characters
_FIRST_WORTH, _LEAST_WORTH, _AVERAGING_RATE = 0.5, 0.05, 0.3


class Grounding:
    """Adds one source to each brief. Where several are set, each prompt draws one at random."""

    def __init__(self, config: ProposerConfig, kinds: Sequence[DomainKind] = ()) -> None:
        self._config = config
        self._topics = [] if config.topics in (None, "builtins") else _read_topics(config.topics)
        self.worths: dict[str, float] = {}  # of topics: how much they have lately taught, up to 1
        self.corpus = read_corpus(config.corpus) if config.corpus else None
        self._takes_failures = (config.targets or "").lower() == "true"
        is_off = (config.targets or "false").lower() == "false"
        has_file = not (is_off or self._takes_failures)
        self._targets = _read_targets(str(config.targets), kinds) if has_file else []

    def for_step(
        self, kind: DomainKind, kindred: Sequence[Buffer]
    ) -> Callable[[Brief, Random], Brief]:
        """Return the function that grounds this step's briefs for one kind."""
        weights = self._topic_weights(kind)
        topics, sums = list(weights), list(accumulate(weights.values()))
        failures = [len(buffer.failed) for buffer in kindred if self._takes_failures]

        def with_topic(brief: Brief, random: Random) -> Brief:
            (topic,) = random.choices(topics, cum_weights=sums)
            return replace(brief, source=f"topic:{topic}", topic=topic)

        def with_passage(brief: Brief, random: Random) -> Brief:
            assert self.corpus
            place, text = random.choice(self.corpus.passages)
            return replace(brief, source=f"corpus:{place}", passage=text)

        def with_target(brief: Brief, random: Random) -> Brief:
            if self._targets:
                target = random.choice(self._targets)
            else:
                (buffer,) = random.choices(kindred, failures)
                target = buffer.entries[random.choice(buffer.failed)].task
            return replace(brief, source=f"target:{target.id}", target=target)

        has_targets = self._targets or any(failures)
        ways = {with_topic: topics, with_passage: self.corpus, with_target: has_targets}
        usable = [way for way, material in ways.items() if material]
        return lambda brief, random: random.choice(usable)(brief, random) if usable else brief

    def learn(self, proposals: Sequence[Proposal]) -> None:
        """Credit each topic with its share of new tasks that the solver has yet to master."""
        for members in indices_by([proposal.commission.group for proposal in proposals]):
            replies = [proposals[index] for index in members]
            if topic := replies[0].commission.brief.topic:
                worth = fmean(1 - (p.solve_rate or 0) if p.is_new else 0 for p in replies)
                before = self.worths.get(topic, _FIRST_WORTH)
                self.worths[topic] = before + _AVERAGING_RATE * (worth - before)

    def _topic_weights(self, kind: DomainKind) -> dict[str, float]:
        topics = kind.topics if self._config.topics == "builtins" else self._topics
        weights = topics if isinstance(topics, Mapping) else dict.fromkeys(topics, 1.0)
        return {
            topic: weight * (_LEAST_WORTH + self.worths.get(topic, _FIRST_WORTH))
            for topic, weight in weights.items()
        }


def _read_topics(source: str | None) -> list[str]:
    file = Path(source or "")
    if not file.expanduser().is_file():
        raise UserError(f"selfplay.proposer.topics: {file} is neither `builtins` nor a file.")
    lines = [line.strip() for line in read_text(file.expanduser()).splitlines()]
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_TOPIC:
            raise UserError(
                f"{file}, line {number}: a topic may have {_LONGEST_TOPIC} characters. For longer "
                "texts, use selfplay.proposer.corpus."
            )
    if not any(lines):
        raise UserError(f"selfplay.proposer.topics: {file} holds no topic.")
    return list(filter(None, lines))


def _read_targets(source: str, kinds: Sequence[DomainKind]) -> list[Task]:
    try:
        seeds = [seed for file in seed_files([source]) for seed in read_sound_seeds(file, kinds)]
    except UserError as error:
        cause = str(error).removeprefix("selfplay.seeds: ")
        raise UserError(f"selfplay.proposer.targets must be true or a seed file: {cause}") from None
    if not seeds:
        raise UserError(f"selfplay.proposer.targets: {source} holds no task.")
    return [next(iter(seed.drafts.values()), seed.written) for seed in seeds if seed.written]
