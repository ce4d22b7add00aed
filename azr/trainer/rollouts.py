"""When each step's rollout is made. With staleness 0, that is when the learner asks for it."""

import asyncio
from collections.abc import Awaitable
from statistics import fmean

from azr.types import Environment, Metrics, Reply, Request, Rollout, Sampler


class RolloutQueue:
    """Starts each rollout up to `staleness` steps early, so sampling goes on during learning."""

    def __init__(
        self, environment: Environment, sampler: Sampler, staleness: int, last_step: int
    ) -> None:
        self._environment, self._sampler = environment, sampler
        self._staleness, self._last_step = staleness, last_step
        self._under_way: dict[int, asyncio.Task[Rollout]] = {}

    async def get(self, step: int) -> Rollout:
        """Call this for each step in turn, once the weights of the step before are published."""
        for ahead in range(step, min(step + self._staleness, self._last_step) + 1):
            if ahead not in self._under_way:
                self._under_way[ahead] = asyncio.create_task(self._make(ahead))
        return await self._under_way.pop(step)

    async def _make(self, step: int) -> Rollout:
        sampler = _CountingSampler(self._sampler)
        rollout = await self._environment.rollout(sampler, step)
        rollout.metrics |= {"sampler/generated_tokens": sampler.tokens} | _lags(rollout, step)
        return rollout


class _CountingSampler:
    """Wraps a sampler, and counts the tokens that it generates."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.tokens = 0

    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        return self._count(self._sampler.submit(request))

    async def _count(self, awaited: Awaitable[list[Reply]]) -> list[Reply]:
        replies = await awaited
        self.tokens += sum(len(reply.tokens) for reply in replies)
        return replies


def _lags(rollout: Rollout, step: int) -> Metrics:
    """Return how many updates behind the sampler was, judged by each episode's first token."""
    lags = [step - 1 - episode.versions[0] for episode in rollout.episodes if episode.versions]
    return {"sampler/lag": fmean(lags), "sampler/max_lag": max(lags)} if lags else {}
