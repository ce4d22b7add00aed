"""The sampler and the learner as the loop sees them, in one process or on a cluster."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from torch import Tensor

from azr.cluster.devices import DevicePlan
from azr.cluster.engines import engine_count, sends_adapter, sleeps
from azr.cluster.learner_worker import LearnerWorker
from azr.cluster.weight_sync import merge_buckets
from azr.config.schema import Config
from azr.data.hub import read_architecture
from azr.model.families import takes_adapter
from azr.model.fast_parts import merged
from azr.model.hardware import choose_device, choose_precision
from azr.rl.batch import TrainSample
from azr.rl.losses import needs_logprobs
from azr.sampler.pool import EnginePool
from azr.sampler.vllm_engine import EngineOptions
from azr.types import Episode, Metrics, Pace

T = TypeVar("T")


class Ranks(Protocol):
    """The processes that a learner runs in: this one, or Ray actors."""

    async def run(self, work: Callable[[LearnerWorker], T], first_only: bool = False) -> list[T]:
        """Do the same on every rank, and return each one's result."""
        ...


class LearnerGroup:
    """Calls the learner on all its ranks. A sampler that shares its GPUs must sleep meanwhile."""

    def __init__(self, config: Config, ranks: Ranks, route: str) -> None:
        self.config, self.ranks = config, ranks
        self.route = route  # see `choose_route`

    async def compute_logprobs(self, episodes: Sequence[Episode]) -> list[TrainSample]:
        """Add the old and reference log-probs and the critic's values, where they are needed."""
        if not needs_logprobs(self.config):
            return [TrainSample(episode) for episode in episodes]
        return (await self.ranks.run(lambda worker: worker.learner.compute_logprobs(episodes)))[0]

    async def policy_logprobs(self, episodes: Sequence[Episode]) -> Sequence[Tensor]:
        return (await self.ranks.run(lambda worker: worker.learner.policy_logprobs(episodes)))[0]

    async def update(
        self, batch: Sequence[TrainSample], step: int, pace: Pace | None = None
    ) -> Metrics:
        return (await self.ranks.run(lambda worker: worker.update(batch, step, pace)))[0]

    async def likelihoods(self) -> dict[str, float]:
        return (await self.ranks.run(lambda worker: worker.learner.likelihoods()))[0]

    async def save(self, folder: Path, prefix: str = "") -> None:
        folder = folder.resolve()  # a Ray worker has another working folder
        await self.ranks.run(lambda worker: worker.learner.save(folder, prefix))

    async def load(self, folder: Path, prefix: str = "") -> None:
        folder = folder.resolve()
        await self.ranks.run(lambda worker: worker.load(folder, prefix))

    async def export(self, folder: Path) -> None:
        folder = folder.resolve()
        await self.ranks.run(lambda worker: worker.export(folder))

    async def hardware(self) -> dict[str, Any]:
        first, *_ = await self.ranks.run(lambda worker: worker.learner.policy.hardware())
        return {**first, "devices": self.config.cluster.devices, "weights_route": self.route}


class Workers(NamedTuple):
    """A run's sampler and learner."""

    sampler: EnginePool
    learner: LearnerGroup

    async def fast_parts(self) -> dict[str, str]:
        """Return the kernel that does each job, or why it fell back on some device."""
        ranks = await self.learner.ranks.run(lambda worker: worker.learner.fast_parts())
        return merged([*ranks, *await self.sampler.fast_parts()])


async def sync_weights(learner: LearnerGroup, sampler: EnginePool, version: int) -> None:
    """Give the sampler the learner's weights, a bucket at a time, and wake it."""
    await sampler.begin_update()
    while learner.route != "shared":
        buckets = await learner.ranks.run(lambda worker: worker.sender.next_bucket())
        if buckets[0] is None:
            break
        transfers = [sampler.receive(merge_buckets([bucket for bucket in buckets if bucket]))]
        if learner.route == "nccl":
            transfers.append(_broadcast(learner))
        await asyncio.gather(*transfers)
    await sampler.end_update(version)


async def _broadcast(learner: LearnerGroup) -> None:
    await learner.ranks.run(lambda worker: worker.sender.send(), first_only=True)


def choose_route(config: Config, on_gpus: bool) -> str:
    """Choose how weights reach the engines: a route of `weight_sync.py`, or `shared` (no copy).

    On GPUs, the config's precision must be resolved.
    """
    has_vllm = config.sampler.name == "vllm"
    if has_vllm and config.learner.lora.rank:
        architecture = read_architecture(config.model.path, config.model.revision)
        if sends_adapter(config, takes_adapter(architecture), on_gpus):
            return "adapter"
    if config.cluster.transfer == "files":
        return "files"
    if not config.cluster.uses_ray:
        has_own_weights = has_vllm or config.algorithm.staleness or config.learner.cpu_offload
        return "memory" if has_own_weights else "shared"
    if not (has_vllm and on_gpus):
        return "files"
    return "ipc" if DevicePlan.of(config).is_shared else "nccl"  # NCCL refuses two ranks on one GPU


def engine_options(config: Config, route: str | None, is_proposers: bool = False) -> EngineOptions:
    """Return the options of an engine whose weights come by this route, or never change."""
    return EngineOptions(
        transfer=route if route in ("ipc", "nccl") else "azr",
        lora_rank=config.learner.lora.rank if route == "adapter" else 0,
        sleeps=sleeps(config, is_proposers),
        is_frozen=route is None,
        engines=engine_count(config, route == "adapter"),
    )


def with_precision(config: Config) -> Config:
    """Resolve `model.precision` for this process's device."""
    dtype = choose_precision(config.model.precision, choose_device(config.model.device))
    return replace(config, model=replace(config.model, precision=str(dtype).removeprefix("torch.")))
