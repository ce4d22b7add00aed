"""A frozen proposer beside the policy's sampler: on the same engines, or asleep when they are."""

from collections.abc import Awaitable, Sequence
from dataclasses import fields

from azr.sampler.pool import EngineHandle, EnginePool
from azr.sampler.vllm_engine import RequestWithoutAdapter
from azr.types import Reply, Request


class WithoutAdapter:
    """Samples from the starting weights, on engines that run the policy as a LoRA adapter."""

    def __init__(self, policy: EnginePool) -> None:
        self._policy = policy

    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        values = (getattr(request, field.name) for field in fields(Request))
        return self._policy.submit(RequestWithoutAdapter(*values))


class LeadingPool(EnginePool):
    """A trained model's engines. Those of a frozen model can follow them to sleep and back."""

    def __init__(self, engines: Sequence[EngineHandle]) -> None:
        super().__init__(engines)
        self.followers: list[EnginePool] = []

    async def sleep(self) -> None:
        await super().sleep()
        for follower in self.followers:
            await follower.sleep()

    async def end_update(self, version: int) -> None:
        await super().end_update(version)
        for follower in self.followers:  # an update with no weights wakes it
            await follower.begin_update()
            await follower.end_update(0)
