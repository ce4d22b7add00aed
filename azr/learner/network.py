"""A model as the learner holds it: on one device or sharded by FSDP2, with its optimiser."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from azr.config.schema import LearnerConfig
from azr.learner.head import Head
from azr.learner.packing import Pass
from azr.learner.parallel import ParallelContext
from azr.learner.scoring import Inputs, Scorer
from azr.learner.shards import ShardReader, local, save_shards
from azr.model.cpu_linear import forget_copies
from azr.model.policy import Policy

_MOMENTS = ("exp_avg", "exp_avg_sq")


class Network:
    """A model with its optimiser. The reference model is a network with no trained parameters."""

    def __init__(
        self, policy: Policy, head: Head, config: LearnerConfig, parallel: ParallelContext
    ) -> None:
        self.policy = policy
        self._config = config
        self._parallel = parallel
        self._loss = torch.zeros((), device=policy.device)
        self.updates = 0
        self.scorer = Scorer(policy, head, parallel)
        policy.model.eval()  # dropout stays off, as it was in sampling
        self._layers = [
            m for m in policy.model.modules() if isinstance(m, GradientCheckpointingLayer)
        ]
        if parallel.is_distributed:
            self._shard()
            policy.fuse_norms()
        else:
            policy.settle()
        embedding, last = policy.model.get_input_embeddings(), policy.model.get_output_embeddings()
        is_one_cpu = policy.device.type == "cpu" and not parallel.is_distributed
        if is_one_cpu and policy.kernels == "plain" and isinstance(embedding, nn.Embedding):
            embedding.sparse = embedding.weight is last.weight  # the head's gradient makes it dense
        self._trained = {n: p for n, p in policy.model.named_parameters() if p.requires_grad}
        self._optimizer = torch.optim.AdamW(
            [{"params": list(self._trained.values())}],
            betas=(config.betas[0], config.betas[1]),
            weight_decay=config.weight_decay,
            fused=True,
        )
        if config.activation_checkpointing and self._trained:
            policy.model.gradient_checkpointing_enable({"use_reentrant": False})
        self.scorer.try_kernels(config.micro_batch_tokens, with_gradient=bool(self._trained))
        self.release()

    def score(self, work: Pass, inputs: Inputs) -> Tensor:
        """Return [token, score] for the pass's trained tokens on this rank, with their padding."""
        for layer in self._layers:  # activation checkpointing runs only in training mode
            layer.training = torch.is_grad_enabled()
        return self.scorer.score(work, inputs)

    def backward(self, loss: Tensor) -> None:
        (loss * self._parallel.world_size).backward()  # FSDP averages where we want the sum
        self._loss += loss.detach()

    def gradient_norm(self) -> Tensor:
        """Return the norm of this rank's part of the gradient, or NaN if its loss is not finite."""
        return torch.nn.utils.get_total_norm(self._gradients()) + 0 * self._loss

    def step(self, lr: float, norm: float) -> None:
        """Apply the accumulated gradient, given its whole norm. If that is not finite, skip it."""
        if norm < torch.inf:
            if norm > self._config.max_grad_norm:  # or else torch would multiply them all by 1
                torch.nn.utils.clip_grads_with_norm_(
                    self._trained.values(), self._config.max_grad_norm, torch.tensor(norm)
                )
            self._optimizer.param_groups[0]["lr"] = lr
            self._optimizer.step()
            forget_copies(self.policy.model)
            self.updates += 1
        self._loss.zero_()
        self._optimizer.zero_grad()

    def release(self) -> None:
        """Free the unsharded parameters that FSDP's root keeps after forward-only passes."""
        if self._parallel.is_distributed:
            self.scorer.reshard()  # type: ignore[operator]

    def save(self, stem: Path) -> None:
        state: dict[str, Tensor] = {}
        for name, parameter in self._trained.items():
            own = {"weights": parameter, **self._optimizer.state.get(parameter, {})}
            state |= {f"{part}/{name}": tensor for part, tensor in own.items()}
        save_shards(state, stem, self._parallel)

    def load(self, stem: Path, with_optimizer: bool = True) -> None:
        """Load saved weights and optimiser state. The hyperparameters stay those of the config."""
        forget_copies(self.policy.model)
        with ShardReader(stem, self._parallel) as reader:
            for name, parameter in self._trained.items():
                reader.read_into(f"weights/{name}", parameter)
                if with_optimizer and f"step/{name}" in reader.keys:
                    state = {moment: torch.zeros_like(parameter) for moment in _MOMENTS}
                    state["step"] = torch.zeros((), device=parameter.device)
                    for part, tensor in state.items():
                        reader.read_into(f"{part}/{name}", tensor)
                    self._optimizer.state[parameter] = state

    def _gradients(self) -> list[Tensor]:
        return [local(p.grad) for p in self._trained.values() if p.grad is not None]

    def _shard(self) -> None:
        """Shard the model layer by layer, so that no device ever holds all of it.

        Only the first rank has read the weights, and it broadcasts them.
        """
        from torch.distributed import fsdp
        from torch.distributed.device_mesh import init_device_mesh

        policy = self.policy
        options: dict[str, Any] = {
            "mesh": init_device_mesh(policy.device.type, (self._parallel.world_size,)),
            "mp_policy": fsdp.MixedPrecisionPolicy(
                policy.precision, torch.float32, cast_forward_inputs=False
            ),
        }
        if self._config.cpu_offload:
            options["offload_policy"] = fsdp.CPUOffloadPolicy(policy.device.type == "cuda")
        self._parallel.broadcast(policy.model.buffers(), policy.device)
        module: nn.Module
        for module in (*self._layers, self.scorer):
            policy.cast(module)
            unsharded = [p for p in module.parameters() if not hasattr(p, "to_local")]
            self._parallel.broadcast(unsharded, policy.device)
            fsdp.fully_shard(module, **options)
