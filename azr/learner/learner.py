"""The learner: the policy, and the critic and the reference model where the algorithm has them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

import torch
from torch import Tensor

from azr.config.schema import Config, ScheduleConfig
from azr.errors import StoppedError
from azr.learner.head import PolicyHead, ValueHead
from azr.learner.likelihoods import Likelihoods
from azr.learner.metrics import MetricAccumulator
from azr.learner.network import Network
from azr.learner.packing import Pass, batch_by_length, filler, pack
from azr.learner.parallel import ParallelContext
from azr.learner.scoring import Inputs
from azr.model.families import refuse_sequence_parallel
from azr.model.fast_parts import statuses
from azr.model.lora import add_adapter
from azr.model.policy import Policy
from azr.model.transfer import send
from azr.rl.batch import MicroBatch, TrainSample
from azr.rl.groups import indices_by
from azr.rl.losses import (
    UNUSABLE,
    Terms,
    check_own_loss,
    critic_loss,
    has_gradient,
    loss_weights,
    needs_old_logprobs,
    policy_loss,
)
from azr.types import Episode, Metrics, Pace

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
        self._deadline: float | None = None
        self._parallel = parallel or ParallelContext()
        if self._parallel.sp_size > 1 and not policy.packs:
            refuse_sequence_parallel()
        # `model.precision=auto` is decided by timing, so all ranks take the first one's choice.
        policy.precision = self._parallel.gather(policy.precision)[0]
        algorithm = config.algorithm
        add_adapter(policy.model, config.learner.lora, config.run.seed)
        if config.learner.freeze_embeddings:
            policy.freeze_embeddings()
        self.policy = policy
        head = PolicyHead(policy, algorithm.entropy_bonus > 0 or algorithm.loss != "ppo")
        self._actor = Network(policy, head, config.learner, self._parallel)
        self._critic = self._reference = None
        self._likelihoods = Likelihoods()
        kl = config.algorithm.kl
        if config.algorithm.estimator == "gae":
            critic = self._load_peer(config.critic.path, config.critic.revision, "critic.path")
            add_adapter(critic.model, config.learner.lora, config.run.seed)
            values = ValueHead(critic.with_value_head())
            self._critic = Network(critic, values, config.learner, self._parallel)
        if kl.loss_coef or kl.reward_coef:
            reference = self._load_peer(kl.reference, kl.revision, "algorithm.kl.reference")
            reference.model.requires_grad_(False)
            head = PolicyHead(reference, entropy_gradient=False)
            self._reference = Network(reference, head, config.learner, self._parallel)

    def fast_parts(self) -> dict[str, str]:
        """Return the kernel that does each job on this rank, or why it fell back."""
        networks = filter(None, (self._actor, self._critic, self._reference))
        return statuses(part for network in networks for part in network.scorer.fast_parts)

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

    def update(self, batch: Sequence[TrainSample], step: int, pace: Pace | None = None) -> Metrics:
        """Train the critic, if there is one, and then the policy. `pace` may cut that short."""
        config, self._updates_before = self._config, self._updates
        last_step, seconds = pace or Pace(config.run.steps)
        self._deadline = None if seconds is None else time.monotonic() + seconds
        factor = lr_factor(config.learner.schedule, step, last_step)
        self._likelihoods = Likelihoods([sample.episode for sample in batch])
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

    def likelihoods(self) -> dict[str, float]:
        """Return how likely each group's demonstrations were, as the last update came to them."""
        return self._likelihoods.by_group(self._parallel)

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

    def _has_time(self, began: float, updates: int) -> bool:
        """Whether another update like these would end in time, by the first rank's clock."""
        if self._deadline is None:
            return True
        now = time.monotonic()
        return self._parallel.gather(now + (now - began) / max(1, updates) <= self._deadline)[0]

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
        began, updates_before = time.monotonic(), network.updates
        for mini_batch in self._mini_batches(batch):
            if trained and not self._has_time(began, network.updates - updates_before):
                break
            # Samples without a gradient are skipped, but have counted in the others' weights.
            weights = loss_weights(mini_batch, self._config)
            kept = [
                (sample, weight)
                for sample, weight in zip(mini_batch, weights, strict=True)
                if weight and has_gradient(sample)
            ]
            if not kept:
                continue
            is_first = network is self._actor and id(kept[0][0].episode) not in trained
            computed_tokens += self._accumulate_gradient(network, kept, loss_of, means, is_first)
            grad_norm = self._parallel.norm(means.read_back_with(network.gradient_norm()))
            if self._config.algorithm.loss != "ppo":
                check_own_loss(means.over_all_ranks(self._parallel), self._config.algorithm)
            network.step(lr, grad_norm)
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
        return {f"{name}/{key}": figure for key, figure in metrics.items() if key != UNUSABLE}

    def _accumulate_gradient(
        self,
        network: Network,
        weighted: Sequence[tuple[TrainSample, float]],
        loss_of: Loss,
        means: MetricAccumulator,
        notes_likelihoods: bool,
    ) -> int:
        """Run the forward and backward passes, and return the tokens computed.

        Nothing here waits for the device, so each pass is built while the last one computes.
        """
        episodes, computed = [sample.episode for sample, _ in weighted], 0
        for work, inputs, own in self._passes(network, episodes):
            members = [weighted[index] for index in work.episodes]
            samples, weights = [s for s, _ in members], [w for _, w in members]
            tokens = MicroBatch.of(samples, weights, own, len(inputs.targets))
            sent = send([*inputs, *tokens], network.policy.device)
            inputs, tokens = Inputs(*sent[: len(inputs)]), MicroBatch(*sent[len(inputs) :])
            scores = network.score(work, inputs)
            if notes_likelihoods:
                self._likelihoods.note([sample.episode for sample in samples], own, scores[:, 0])
            loss, terms = loss_of(scores, tokens)
            network.backward(loss)
            if self._updates > self._updates_before and self._takes_sampler_logprobs:
                terms.pop("logprob_gap", None)  # it would measure this step's own updates
            means.add_pass(loss, terms)
            if self._parallel.sp_rank == 0:  # ranks that share a row count it once
                computed += work.size
        return computed

    def _mini_batches(self, batch: Sequence[TrainSample]) -> Iterator[list[TrainSample]]:
        """Split the batch for each epoch. Bundles stay whole, so a prompt is computed once."""
        algorithm = self._config.algorithm
        groups = indices_by([sample.episode.bundle or sample.episode.group for sample in batch])
        for _ in range(algorithm.epochs):
            for first in range(algorithm.mini_batches):
                yield [batch[i] for group in groups[first :: algorithm.mini_batches] for i in group]

    def _passes(
        self, network: Network, episodes: Sequence[Episode]
    ) -> Iterator[tuple[Pass, Inputs, Tensor]]:
        """Yield each of this rank's passes, its inputs, and which trained tokens it scores."""
        policy, parallel = network.policy, self._parallel
        budget = self._config.learner.micro_batch_tokens * parallel.sp_size
        passes: Sequence[Pass]
        if policy.packs:
            passes = pack(episodes, budget, parallel.dp_size)
        else:
            passes = batch_by_length(episodes, budget if policy.batches else 0)
        for work in parallel.split_rows(passes, [p.size for p in passes], filler(policy.packs)):
            if self._stop and self._stop.is_set() and self._updates == self._updates_before:
                raise StoppedError
            yield work, *network.scorer.inputs_of(work, episodes, self._config.sampler.temperature)

    @torch.no_grad()
    def _score_tokens(self, network: Network, episodes: Sequence[Episode]) -> list[Tensor]:
        """Return the network's log-prob, or the critic's value, at each trained token."""
        if not episodes:
            return []
        sizes = [episode.trained_tokens for episode in episodes]
        whole = torch.zeros(sum(sizes))
        places = torch.arange(len(whole)).split(sizes)
        scored = []
        for work, inputs, own in self._passes(network, episodes):
            scores = network.score(work, Inputs(*send(inputs, network.policy.device)))
            if work.episodes:
                scored.append((torch.cat([places[n] for n in work.episodes])[own], scores[:, 0]))
        for where, scores in scored:  # only now, so that no pass waited for the one before
            whole[where] = scores.cpu()[: len(where)]
        network.release()
        return [
            part.clone() for part in torch.stack(self._parallel.gather(whole)).sum(0).split(sizes)
        ]


def lr_factor(config: ScheduleConfig, step: int, last_step: float) -> float:
    """Return the learning rate's multiplier at this step.

    The decay ends one step after the last.
    """
    if step <= config.warmup_steps:
        return step / config.warmup_steps
    span = max(1, (config.steps or last_step) - config.warmup_steps)
    done = min(1.0, (step - 1 - config.warmup_steps) / span)
    left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return config.floor + (1 - config.floor) * left[config.shape]
