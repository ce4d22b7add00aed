"""The learner: the policy, and the critic and the reference model where the algorithm has them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

import torch
from torch import Tensor

from azr.config.schema import Config
from azr.episode import Episode, Metrics
from azr.errors import StoppedError, UserError
from azr.learner.network import Network
from azr.learner.packing import Row, filler, pack
from azr.learner.ranks import Ranks
from azr.learner.readout import logprob_and_entropy, value
from azr.learner.scoring import Scores
from azr.learner.tally import Tally
from azr.model.lora import add_adapter
from azr.model.policy import Policy
from azr.rl.advantages import indices_by
from azr.rl.lesson import Lesson
from azr.rl.objective import (
    Targets,
    Terms,
    critic_loss,
    has_gradient,
    loss_weights,
    needs_old_logprobs,
    policy_loss,
)
from azr.rl.schedules import lr_factor

Loss = Callable[[Tensor, Targets], tuple[Tensor, Terms]]


class Learner:
    """With several ranks, each runs one of these and makes the same calls."""

    def __init__(
        self, config: Config, policy: Policy, ranks: Ranks | None = None, stop: Event | None = None
    ) -> None:
        """`stop` ends a step early, unless it has changed a weight. Only a lone rank takes it."""
        self._stop, self._updates_before = stop, 0
        self._config = config
        self._ranks = ranks or Ranks()
        if self._ranks.sequence_parallel > 1 and not policy.packs:
            raise UserError("learner.sequence_parallel needs a Llama, Qwen2 or Qwen3 model.")
        # `auto` is a measurement, and all ranks must come to one result.
        policy.precision = self._ranks.gather(policy.precision)[0]
        readout = logprob_and_entropy(config.algorithm.entropy_bonus > 0)
        add_adapter(policy.model, config.learner.lora, config.run.seed)
        self.policy = policy
        self._actor = Network(policy, readout, config.learner, self._ranks)
        self._critic = self._reference = None
        kl = config.algorithm.kl
        if config.algorithm.estimator == "gae":
            critic = self._load_peer(config.critic.path, config.critic.revision, "critic.path")
            add_adapter(critic.model, config.learner.lora, config.run.seed)
            self._critic = Network(critic.with_value_head(), value, config.learner, self._ranks)
        if kl.loss_coef or kl.reward_coef:
            reference = self._load_peer(kl.reference, kl.revision, "algorithm.kl.reference")
            reference.model.requires_grad_(False)
            self._reference = Network(reference, readout, config.learner, self._ranks)

    def assess(self, episodes: Sequence[Episode]) -> list[Lesson]:
        """What the models make of the sampled episodes, before this step changes them."""
        self._updates_before = self._updates
        actor = self._actor if needs_old_logprobs(self._config) else None
        lessons = [Lesson(episode) for episode in episodes]
        played = [lesson for lesson in lessons if not lesson.episode.imitated]
        replies = [lesson.episode for lesson in played]
        columns = [self._read(net, replies) for net in (actor, self._reference, self._critic)]
        for lesson, *readings in zip(played, *columns, strict=True):
            lesson.old_logprobs, lesson.reference_logprobs, lesson.values = readings
        return lessons

    def logprobs(self, episodes: Sequence[Episode]) -> Sequence[Tensor | None]:
        """The policy's, at each trained token."""
        return self._read(self._actor, episodes)

    def update(self, lessons: Sequence[Lesson], step: int) -> Metrics:
        config, self._updates_before = self._config, self._updates
        factor = lr_factor(config.learner.schedule, step, config.run.steps)
        metrics: Metrics = {}
        if self._critic:
            metrics |= self._train(
                "critic",
                self._critic,
                [lesson for lesson in lessons if lesson.returns is not None],
                lambda scores, targets: critic_loss(scores[:, 0], targets, config),
                lambda lesson: True,
                factor * config.critic.lr,
            )
        # The critic has nothing to learn from before RL begins, and a demonstration needs none.
        if 0 < step - config.mix.warmup_steps <= config.critic.warmup_steps:
            lessons = [lesson for lesson in lessons if lesson.episode.imitated]
        return metrics | self._train(
            "learner",
            self._actor,
            lessons,
            lambda scores, targets: policy_loss(scores[:, 0], scores[:, 1], targets, config),
            lambda lesson: has_gradient(lesson, config.algorithm),
            factor * config.learner.lr,
        )

    def save(self, folder: Path) -> None:
        for name, network in self._trained():
            network.save(folder / name)

    def load(self, folder: Path) -> None:
        for name, network in self._trained():
            network.load(folder / name)

    @property
    def _updates(self) -> int:
        return sum(network.updates for _, network in self._trained())

    def _trained(self) -> list[tuple[str, Network]]:
        return [("policy", self._actor), *([("critic", self._critic)] if self._critic else [])]

    def _load_peer(self, path: str | None, revision: str | None, key: str) -> Policy:
        own = self._config.model
        source = replace(
            own, path=path or own.path, revision=revision or (None if path else own.revision)
        )
        return self.policy.load_peer(source, key, with_weights=self._ranks.own == 0)

    def _train(
        self,
        name: str,
        network: Network,
        lessons: Sequence[Lesson],
        loss_of: Loss,
        teaches: Callable[[Lesson], bool],
        lr: float,
    ) -> Metrics:
        """One optimiser step for each mini-batch of each epoch."""
        tally, computed, skipped, trained = Tally(), 0, 0, dict[int, Episode]()
        for batch in self._mini_batches(lessons):
            # Lessons without a gradient are skipped, but have counted in the others' weights.
            weighted = zip(batch, loss_weights(batch, self._config), strict=True)
            teaching = [
                (lesson, weight) for lesson, weight in weighted if weight and teaches(lesson)
            ]
            if not teaching:
                continue
            episodes = [lesson.episode for lesson, _ in teaching]
            for row, scores in self._passes(network, episodes):
                members = [teaching[index] for index in row.episodes]
                targets = Targets.of([m for m, _ in members], [weight for _, weight in members])
                loss, terms = loss_of(
                    scores.values, targets.part(scores.own, network.policy.device)
                )
                network.backward(loss)
                tally.add_each(terms)
                tally.add("loss", loss.item(), 0)
                computed += row.size * (self._ranks.seat == 0)
            trained |= {id(episode): episode for episode in episodes}
            tally.add("grad_norm", norm := network.step(lr), 1)
            skipped += not norm < torch.inf
            tally.add("loss", 0, 1 / self._ranks.count)  # the ranks' losses are parts of one
        metrics = tally.means(self._ranks) | {
            "computed_tokens": sum(self._ranks.gather(computed)),
            "lr": lr,
            "skipped_updates": skipped,
            "trained_tokens": sum(e.trained_tokens for e in trained.values()),
            "sampled_tokens": sum(e.trained_tokens for e in trained.values() if not e.imitated),
        }
        return {f"{name}/{key}": figure for key, figure in metrics.items()}

    def _mini_batches(self, lessons: Sequence[Lesson]) -> Iterator[list[Lesson]]:
        """Groups are dealt out whole, so that a prompt is still computed once."""
        algorithm = self._config.algorithm
        groups = indices_by([lesson.episode.group for lesson in lessons])
        for _ in range(algorithm.epochs):
            for first in range(algorithm.mini_batches):
                yield [
                    lessons[i] for group in groups[first :: algorithm.mini_batches] for i in group
                ]

    def _passes(
        self, network: Network, episodes: Sequence[Episode]
    ) -> Iterator[tuple[Row, Scores]]:
        budget = self._config.learner.micro_batch_tokens * self._ranks.sequence_parallel
        rows = pack(episodes, budget if network.policy.packs else -1, self._ranks.teams)
        for row in self._ranks.deal(rows, [row.size for row in rows], filler()):
            if self._stop and self._stop.is_set() and self._updates == self._updates_before:
                raise StoppedError
            temperatures = [
                episode.scoring_temperature(self._config.sampler.temperature)
                for episode in (episodes[index] for index in row.episodes)
                for _ in range(episode.trained_tokens)
            ]
            yield row, network.score(row, torch.tensor(temperatures))

    @torch.no_grad()
    def _read(
        self, network: Network | None, episodes: Sequence[Episode]
    ) -> Sequence[Tensor | None]:
        """The network's first score at each trained token."""
        if network is None or not episodes:
            return [None] * len(episodes)
        sizes = [episode.trained_tokens for episode in episodes]
        whole = torch.zeros(sum(sizes))
        places = torch.arange(len(whole)).split(sizes)
        for row, scores in self._passes(network, episodes):
            if row.episodes:
                in_row = torch.cat([places[index] for index in row.episodes])
                whole[in_row[scores.own]] = scores.values[:, 0].cpu()
        network.release()
        return [part.clone() for part in torch.stack(self._ranks.gather(whole)).sum(0).split(sizes)]
