"""The learner: the policy, and the critic and the reference model where the algorithm has them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

import torch
from torch import Tensor

from azr.config.schema import Config, ScheduleConfig
from azr.errors import StoppedError
from azr.learner.network import Network
from azr.learner.packing import PackedRow, filler, pack
from azr.learner.parallel import ParallelContext
from azr.learner.scoring import Scores, logprob_and_entropy, value
from azr.model.families import refuse_sequence_parallel
from azr.model.lora import add_adapter
from azr.model.policy import Policy
from azr.rl.batch import MicroBatch, TrainSample
from azr.rl.groups import indices_by
from azr.rl.losses import (
    Terms,
    critic_loss,
    has_gradient,
    loss_weights,
    needs_old_logprobs,
    policy_loss,
)
from azr.types import Episode, Metrics

Loss = Callable[[Tensor, MicroBatch], tuple[Tensor, Terms]]


class Learner:
    """Computes losses and updates weights. With several ranks, each must make the same calls."""

    def __init__(
        self,
        config: Config,
        policy: Policy,
        parallel: ParallelContext | None = None,
        stop: Event | None = None,
    ) -> None:
        """Prepare the policy, and load the critic and the reference model if they are needed.

        Setting `stop` ends a step early, unless the step has already changed a weight. Pass it only
        when there is a single rank.
        """
        self._stop, self._updates_before = stop, 0
        self._config = config
        self._parallel = parallel or ParallelContext()
        if self._parallel.sp_size > 1 and not policy.packs:
            refuse_sequence_parallel()
        # `model.precision=auto` is decided by timing, so all ranks take the first one's choice.
        policy.precision = self._parallel.gather(policy.precision)[0]
        algorithm = config.algorithm
        readout = logprob_and_entropy(algorithm.entropy_bonus > 0 or algorithm.loss != "ppo")
        add_adapter(policy.model, config.learner.lora, config.run.seed)
        if config.learner.freeze_embeddings:
            policy.freeze_embeddings()
        self.policy = policy
        self._actor = Network(policy, readout, config.learner, self._parallel)
        self._critic = self._reference = None
        kl = config.algorithm.kl
        if config.algorithm.estimator == "gae":
            critic = self._load_peer(config.critic.path, config.critic.revision, "critic.path")
            add_adapter(critic.model, config.learner.lora, config.run.seed)
            self._critic = Network(critic.with_value_head(), value, config.learner, self._parallel)
        if kl.loss_coef or kl.reward_coef:
            reference = self._load_peer(kl.reference, kl.revision, "algorithm.kl.reference")
            reference.model.requires_grad_(False)
            self._reference = Network(reference, readout, config.learner, self._parallel)

    def compute_logprobs(self, episodes: Sequence[Episode]) -> list[TrainSample]:
        """Build the batch, with the old log-probs, reference log-probs and values that it needs.

        Call this before the step's updates. Demonstrations are not scored.
        """
        self._updates_before = self._updates
        actor = self._actor if needs_old_logprobs(self._config) else None
        batch = [TrainSample(episode) for episode in episodes]
        sampled = [sample for sample in batch if not sample.episode.imitated]
        scored = [sample.episode for sample in sampled]
        columns = [
            self._score_tokens(network, scored) if network else [None] * len(scored)
            for network in (actor, self._reference, self._critic)
        ]
        for sample, *scores in zip(sampled, *columns, strict=True):
            sample.old_logprobs, sample.reference_logprobs, sample.values = scores
        return batch

    def policy_logprobs(self, episodes: Sequence[Episode]) -> list[Tensor]:
        """Return the policy's log-prob of each trained token."""
        return self._score_tokens(self._actor, episodes)

    def update(self, batch: Sequence[TrainSample], step: int) -> Metrics:
        """Train the critic, if there is one, and then the policy."""
        config, self._updates_before = self._config, self._updates
        factor = lr_factor(config.learner.schedule, step, config.run.steps)
        metrics: Metrics = {}
        if self._critic:
            metrics |= self._train(
                "critic",
                self._critic,
                [sample for sample in batch if sample.returns is not None],
                lambda scores, tokens: critic_loss(scores[:, 0], tokens, config),
                lambda sample: True,
                factor * config.critic.lr,
            )
        # While the critic warms up, the policy trains only on demonstrations, which need no critic.
        # That warm-up follows the supervised one, in which the critic has nothing to learn from.
        if 0 < step - config.mix.warmup_steps <= config.critic.warmup_steps:
            batch = [sample for sample in batch if sample.episode.imitated]
        return metrics | self._train(
            "learner",
            self._actor,
            batch,
            lambda scores, tokens: policy_loss(scores[:, 0], scores[:, 1], tokens, config),
            lambda sample: has_gradient(sample, config.algorithm),
            factor * config.learner.lr,
        )

    def save(self, folder: Path, prefix: str = "") -> None:
        for name, network in self._trained():
            network.save(folder / f"{prefix}{name}")

    def load(self, folder: Path, prefix: str = "") -> None:
        for name, network in self._trained():
            network.load(folder / f"{prefix}{name}")

    @property
    def _updates(self) -> int:
        return sum(network.updates for _, network in self._trained())

    @property
    def _takes_sampler_logprobs(self) -> bool:
        return self._config.algorithm.old_logprobs == "sampler"

    def _trained(self) -> list[tuple[str, Network]]:
        networks = [("policy", self._actor)]
        if self._critic:
            networks.append(("critic", self._critic))
        return networks

    def _load_peer(self, path: str | None, revision: str | None, key: str) -> Policy:
        """Load the critic or the reference model. Without a path, it starts as the policy did."""
        model = self._config.model
        if path:
            source = replace(model, path=path, revision=revision or None)
        else:
            source = replace(model, revision=revision or model.revision)
        return self.policy.load_peer(source, key, with_weights=self._parallel.rank == 0)

    def _train(
        self,
        name: str,
        network: Network,
        batch: Sequence[TrainSample],
        loss_of: Loss,
        has_gradient: Callable[[TrainSample], bool],
        lr: float,
    ) -> Metrics:
        """Take one optimiser step for each mini-batch of each epoch."""
        means, computed_tokens, skipped_updates = MetricAccumulator(), 0, 0
        trained: dict[int, Episode] = {}
        for mini_batch in self._mini_batches(batch):
            # Samples without a gradient are skipped, but have counted in the others' weights.
            weights = loss_weights(mini_batch, self._config)
            kept = [
                (sample, weight)
                for sample, weight in zip(mini_batch, weights, strict=True)
                if weight and has_gradient(sample)
            ]
            if not kept:
                continue
            computed_tokens += self._accumulate_gradient(network, kept, loss_of, means)
            grad_norm = network.step(lr)
            if not math.isfinite(grad_norm):
                skipped_updates += 1
            trained |= {id(sample.episode): sample.episode for sample, _ in kept}
            means.add("grad_norm", grad_norm, 1)
            means.add("loss", 0, 1 / self._parallel.world_size)  # each rank has a part of one loss
        metrics = means.over_all_ranks(self._parallel) | {
            "computed_tokens": sum(self._parallel.gather(computed_tokens)),
            "lr": lr,
            "skipped_updates": skipped_updates,
            "trained_tokens": sum(e.trained_tokens for e in trained.values()),
            "sampled_tokens": sum(e.trained_tokens for e in trained.values() if not e.imitated),
        }
        return {f"{name}/{key}": figure for key, figure in metrics.items()}

    def _accumulate_gradient(
        self,
        network: Network,
        weighted: Sequence[tuple[TrainSample, float]],
        loss_of: Loss,
        means: "MetricAccumulator",
    ) -> int:
        """Run a forward and a backward pass for each packed row. Return the tokens computed."""
        tokens = 0
        for row, scores in self._forward_passes(
            network, [sample.episode for sample, _ in weighted]
        ):
            members = [weighted[index] for index in row.episodes]
            micro_batch = MicroBatch.of([s for s, _ in members], [w for _, w in members])
            loss, terms = loss_of(
                scores.values, micro_batch.part(scores.own, network.policy.device)
            )
            network.backward(loss)
            if self._updates > self._updates_before and self._takes_sampler_logprobs:
                terms.pop("logprob_gap", None)  # it would measure this step's own updates
            means.add_each(terms)
            means.add("loss", loss.item(), 0)
            if self._parallel.sp_rank == 0:  # ranks that share a row count it once
                tokens += row.size
        return tokens

    def _mini_batches(self, batch: Sequence[TrainSample]) -> Iterator[list[TrainSample]]:
        """Split the batch for each epoch. Bundles stay whole, so a prompt is computed once."""
        algorithm = self._config.algorithm
        groups = indices_by([sample.episode.bundle or sample.episode.group for sample in batch])
        for _ in range(algorithm.epochs):
            for first in range(algorithm.mini_batches):
                yield [batch[i] for group in groups[first :: algorithm.mini_batches] for i in group]

    def _forward_passes(
        self, network: Network, episodes: Sequence[Episode]
    ) -> Iterator[tuple[PackedRow, Scores]]:
        """Pack the episodes, and yield each of this rank's rows with its scores."""
        budget = self._config.learner.micro_batch_tokens * self._parallel.sp_size
        rows = pack(episodes, budget if network.policy.packs else -1, self._parallel.dp_size)
        for row in self._parallel.split_rows(rows, [row.size for row in rows], filler()):
            if self._stop and self._stop.is_set() and self._updates == self._updates_before:
                raise StoppedError
            temperatures = [
                episode.scoring_temperature(self._config.sampler.temperature)
                for episode in (episodes[index] for index in row.episodes)
                for _ in range(episode.trained_tokens)
            ]
            yield row, network.score(row, torch.tensor(temperatures))

    @torch.no_grad()
    def _score_tokens(self, network: Network, episodes: Sequence[Episode]) -> list[Tensor]:
        """Return the network's log-prob, or the critic's value, at each trained token."""
        if not episodes:
            return []
        sizes = [episode.trained_tokens for episode in episodes]
        whole = torch.zeros(sum(sizes))
        places = torch.arange(len(whole)).split(sizes)
        for row, scores in self._forward_passes(network, episodes):
            if row.episodes:
                in_row = torch.cat([places[index] for index in row.episodes])
                whole[in_row[scores.own]] = scores.values[:, 0].cpu()
        network.release()
        return [
            part.clone() for part in torch.stack(self._parallel.gather(whole)).sum(0).split(sizes)
        ]


def lr_factor(config: ScheduleConfig, step: int, last_step: int) -> float:
    """Return the learning rate's multiplier at this step.

    The decay ends one step after the last.
    """
    if step <= config.warmup_steps:
        return step / config.warmup_steps
    span = max(1, (config.steps or last_step) - config.warmup_steps)
    done = min(1.0, (step - 1 - config.warmup_steps) / span)
    left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return config.floor + (1 - config.floor) * left[config.shape]


class MetricAccumulator:
    """Keeps sums and counts, so that the means do not depend on how the work was split."""

    def __init__(self) -> None:
        self._entries: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(self, name: str, total: float, count: float) -> None:
        entry = self._entries[name]
        entry[0] += total
        entry[1] += count

    def add_each(self, terms: dict[str, Tensor]) -> None:
        for name, values in terms.items():
            self.add(name, values.sum().item(), len(values))

    def over_all_ranks(self, parallel: ParallelContext) -> Metrics:
        whole = MetricAccumulator()
        for entries in parallel.gather(dict(self._entries)):
            for name, (total, count) in entries.items():
                whole.add(name, total, count)
        means = {name: total / count for name, (total, count) in whole._entries.items() if count}
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}
