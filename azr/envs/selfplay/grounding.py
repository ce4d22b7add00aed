"""What the proposer is grounded in: topics, a corpus, and tasks that the solver fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any

from azr.config.schema import ProposerConfig
from azr.envs.selfplay.buffer import Buffer
from azr.data.corpus import read_corpus
from azr.envs.selfplay.proposal import Proposal
from azr.tasks.seeds import read_sound_seeds, seed_files
from azr.domains.python.starts import draw_start
from azr.domains.python.topics import Topics
from azr.envs.selfplay.variants import InputMutator
from azr.errors import UserError
from azr.rl.groups import indices_by
from azr.tasks.brief import Brief
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task

_TRIED_INPUTS = 4  # on a function whose start was given


class Grounding:
    """Adds one source to each brief. Where several are set, each prompt draws one at random."""

    def __init__(self, config: ProposerConfig, buffers: Sequence[Buffer] = ()) -> None:
        self._config, self._buffers = config, buffers
        self._topics = Topics(config.topics) if config.topics else None
        self.corpus = read_corpus(config.corpus) if config.corpus else None
        self._takes_failures = (config.targets or "").lower() == "true"
        is_off = (config.targets or "false").lower() == "false"
        self._targets = [] if is_off or self._takes_failures else _read_targets(str(config.targets))

    def for_step(self, kind: TaskKind, mutator: InputMutator) -> Callable[[Brief, Random], Brief]:
        """Return the function that grounds this step's briefs for one kind."""
        targets, topics = self._targets, self._topics.of(kind) if self._topics else []
        if self._takes_failures:
            kindred = [buffer for buffer in self._buffers if buffer.kind.shares_with(kind)]
            targets = [task for b in kindred for task in b if b.solve_rate(task) == 0]

        def with_topic(brief: Brief, random: Random) -> Brief:
            assert self._topics
            topic = self._topics.draw(topics, random)
            brief = replace(brief, source=f"topic:{topic.name}", topic=topic.name)
            if not topic.types:
                return brief
            start, models = draw_start(topic, random)
            inputs = mutator.fresh(models, _TRIED_INPUTS, random)
            return replace(brief, start=start, inputs=inputs)

        def with_passage(brief: Brief, random: Random) -> Brief:
            assert self.corpus
            place, text = random.choice(self.corpus.passages)
            return replace(brief, source=f"corpus:{place}", passage=text)

        def with_target(brief: Brief, random: Random) -> Brief:
            target = random.choice(targets)
            return replace(brief, source=f"target:{target.id}", target=target)

        ways = {with_topic: topics, with_passage: self.corpus, with_target: targets}
        usable = [way for way, material in ways.items() if material]
        return lambda brief, random: random.choice(usable)(brief, random) if usable else brief

    def learn(self, proposals: Sequence[Proposal]) -> None:
        """Credit each topic with its share of new tasks that the solver has yet to master."""
        for members in indices_by([proposal.group for proposal in proposals]):
            replies = [proposals[index] for index in members]
            if self._topics and (topic := replies[0].brief.topic):
                worth = fmean(p.is_new * (1 - (p.solve_rate or 0)) for p in replies)
                self._topics.learn(topic, worth)

    def state_dict(self) -> dict[str, Any]:
        return {"topic_worths": dict(self._topics.worths) if self._topics else {}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._topics:
            self._topics.worths = dict(state["topic_worths"])


def _read_targets(source: str) -> list[Task]:
    try:
        seeds = [seed for file in seed_files([source]) for seed in read_sound_seeds(file)]
    except UserError as error:
        cause = str(error).removeprefix("selfplay.seeds: ")
        raise UserError(f"selfplay.proposer.targets must be true or a seed file: {cause}") from None
    if not seeds:
        raise UserError(f"selfplay.proposer.targets: {source} holds no task.")
    return [seed.written for seed in seeds if seed.written]
