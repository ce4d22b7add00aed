"""The sampler and the learner as the loop sees them, in one process or on a cluster."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from azr.cluster.layout import Layout
from azr.cluster.transfer import joined
from azr.config.schema import Config
from azr.episode import Episode, Metrics
from azr.hub import read_architecture
from azr.model.families import takes_adapter
from azr.rl.lesson import Lesson
from azr.rl.objective import needs_assessment
from azr.sampler.fleet import Fleet
from azr.sampler.vllm_engine import Duties


class Learners(Protocol):
    async def call(self, method: str, *arguments: Any, first_only: bool = False) -> list[Any]:
        """Call a method of `Rank` on every rank."""
        ...


class Workers:
    """`route` is one of those in `transfer.py`, or `shared` where both use the same weights."""

    def __init__(self, config: Config, sampler: Fleet, learners: Learners, route: str) -> None:
        self.sampler = sampler
        self._config, self._learners, self._route = config, learners, route

    async def assess(self, episodes: Sequence[Episode]) -> list[Lesson]:
        """From here until `publish`, an engine that shares the learner's GPU sleeps."""
        await self.sampler.call("rest")
        if not needs_assessment(self._config):
            return [Lesson(episode) for episode in episodes]
        return (await self._learners.call("assess", episodes))[0]

    async def logprobs(self, episodes: Sequence[Episode]) -> Sequence[Tensor]:
        """The learner's. As in `assess`, the engine sleeps from here until `publish`."""
        await self.sampler.call("rest")
        return (await self._learners.call("logprobs", episodes))[0]

    async def update(self, lessons: Sequence[Lesson], step: int) -> Metrics:
        return (await self._learners.call("update", lessons, step))[0]

    async def publish(self, version: int) -> None:
        await self.sampler.call("begin_update")
        while self._route != "shared" and (parcels := await self._learners.call("next_parcel"))[0]:
            receiving = self.sampler.call("receive", joined(parcels))
            sending = (
                [self._learners.call("send", first_only=True)] if self._route == "nccl" else []
            )
            await asyncio.gather(receiving, *sending)
        await self.sampler.call("end_update", version)

    async def save(self, folder: Path) -> None:
        await self._learners.call("save", folder.resolve())

    async def load(self, folder: Path) -> None:
        await self.sampler.call("rest")
        await self._learners.call("load", folder.resolve())

    async def export(self, folder: Path) -> None:
        await self.sampler.call("rest")
        await self._learners.call("export", folder.resolve())

    async def hardware(self) -> dict[str, Any]:
        own = (await self._learners.call("hardware"))[0]
        return own | {"devices": self._config.cluster.devices, "weights_route": self._route}


def choose_route(config: Config, on_gpus: bool) -> str:
    """How the learner's weights reach the engines."""
    has_vllm = config.sampler.name == "vllm"
    if has_vllm and config.learner.lora.rank:
        architecture = read_architecture(config.model.path, config.model.revision)
        if takes_adapter(architecture):
            return "adapter"
    if config.cluster.transfer == "files":
        return "files"
    if not config.cluster.uses_ray:
        has_own_weights = has_vllm or config.algorithm.staleness or config.learner.cpu_offload
        return "memory" if has_own_weights else "shared"
    if not (has_vllm and on_gpus):
        return "files"
    return "ipc" if Layout.of(config).is_shared else "nccl"  # NCCL refuses two ranks on one GPU


def engine_duties(config: Config, route: str) -> Duties:
    takes_turns = Layout.of(config).is_shared and not config.algorithm.staleness
    return Duties(
        transfer=route if route in ("ipc", "nccl") else "azr",
        lora_rank=config.learner.lora.rank if route == "adapter" else 0,
        sleeps=takes_turns and config.sampler.sleep,
    )
