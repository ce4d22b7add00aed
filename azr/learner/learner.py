"""The update: a clipped policy gradient, averaged over all the trained tokens of a step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from azr.config.schema import AlgorithmConfig, LearnerConfig
from azr.episode import Episode, Metrics
from azr.learner.packing import Row, pack
from azr.learner.scoring import score_row
from azr.model.policy import Policy
from azr.rl.losses import clipped_policy_loss


@dataclass
class _MicroBatch:
    row: Row
    advantages: Tensor
    sampler_logprobs: Tensor
    old_logprobs: Tensor | None = None  # the first epoch's, so they need no pass of their own


class Learner:
    def __init__(
        self, policy: Policy, config: LearnerConfig, algorithm: AlgorithmConfig, temperature: float
    ) -> None:
        self._policy = policy
        self._config = config
        self._algorithm = algorithm
        self._temperature = temperature
        self._parameters = dict(policy.model.named_parameters())
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(),
            lr=config.lr,
            betas=(config.betas[0], config.betas[1]),
            weight_decay=config.weight_decay,
            fused=True,
        )
        if config.activation_checkpointing:
            policy.model.gradient_checkpointing_enable({"use_reentrant": False})

    def update(self, episodes: Sequence[Episode], advantages: Sequence[Tensor]) -> Metrics:
        batches = self._micro_batches(episodes, advantages)
        step_tokens = sum(episode.trained_tokens for episode in episodes)
        metrics: Metrics = {
            "learner/trained_tokens": sum(len(batch.row.targets) for batch in batches),
            "learner/computed_tokens": sum(batch.row.size for batch in batches),
        }
        for epoch in range(self._algorithm.epochs if batches else 0):
            means = self._accumulate(batches, step_tokens)
            norm = torch.nn.utils.clip_grad_norm_(
                self._parameters.values(), self._config.max_grad_norm
            )
            if not norm.isfinite():
                raise FloatingPointError("the gradient is not finite; try a lower learner.lr")
            self._optimizer.step()
            self._optimizer.zero_grad()
            if epoch == 0:
                metrics |= means | {"learner/grad_norm": norm.item()}
            metrics["learner/clipped_share"] = means["learner/clipped_share"]
        return metrics

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._parameters.items()

    def state_dict(self) -> dict[str, Tensor]:
        state = {}
        for name, parameter in self._parameters.items():
            state[f"weights/{name}"] = parameter.detach()
            for moment, value in self._optimizer.state.get(parameter, {}).items():
                state[f"{moment}/{name}"] = value
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """The learning rate and the other settings stay those of the config."""
        place = {name: index for index, name in enumerate(self._parameters)}
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            part, _, name = key.partition("/")
            if part == "weights":
                self._parameters[name].detach().copy_(value)
            else:
                moments.setdefault(place[name], {})[part] = value.clone()
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def _micro_batches(
        self, episodes: Sequence[Episode], advantages: Sequence[Tensor]
    ) -> list[_MicroBatch]:
        # An episode with no advantage has no gradient, unless the entropy term gives it one.
        teaching = [
            (episode, advantage[torch.tensor(episode.loss_mask)])
            for episode, advantage in zip(episodes, advantages, strict=True)
            if episode.trained_tokens and (self._algorithm.entropy_bonus or advantage.any())
        ]
        max_tokens = self._config.micro_batch_tokens if self._policy.packs else -1
        batches = []
        for row in pack([episode for episode, _ in teaching], max_tokens):
            members, its_advantages = zip(*(teaching[index] for index in row.episodes), strict=True)
            logprobs = [
                p for member in members for p in compress(member.logprobs, member.loss_mask)
            ]
            device = self._policy.device
            batches.append(
                _MicroBatch(
                    row, torch.cat(its_advantages).to(device), torch.tensor(logprobs, device=device)
                )
            )
        return batches

    def _accumulate(self, batches: list[_MicroBatch], step_tokens: int) -> Metrics:
        self._enter_training_mode()
        bonus = self._algorithm.entropy_bonus
        sums: Counter[str] = Counter()
        for batch in batches:
            with self._policy.autocast():
                logprobs, entropies = score_row(
                    self._policy, batch.row, self._temperature, bonus > 0
                )
            if batch.old_logprobs is None:
                batch.old_logprobs = logprobs.detach()
            losses, clipped = clipped_policy_loss(
                logprobs, batch.old_logprobs, batch.advantages, self._algorithm.clip
            )
            losses = losses - bonus * entropies
            (losses.sum() / step_tokens).backward()
            gap = (batch.old_logprobs - batch.sampler_logprobs).abs()
            terms = {
                "loss": losses,
                "entropy": entropies,
                "clipped_share": clipped,
                "logprob_gap": gap,
            }
            sums.update({name: term.sum().item() for name, term in terms.items()})
        tokens = sum(len(batch.row.targets) for batch in batches)
        return {
            f"learner/{name}": total / (step_tokens if name == "loss" else tokens)
            for name, total in sums.items()
        }

    def _enter_training_mode(self) -> None:
        """Dropout stays off, as it was in sampling. Only checkpointing needs the training flag."""
        for module in self._policy.model.modules():
            module.training = isinstance(module, GradientCheckpointingLayer)
