import asyncio
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.config.schema import Config
from azr.errors import RunError
from azr.trainer.monitor import HealthCheck
from azr.trainer.rollouts import RolloutQueue
from azr.types import Environment, Episode, Reply, Request, Rollout


class Uneven(Environment):
    """It is its own sampler, and each of its two waves takes any number of turns."""

    def __init__(self, seed):
        self.random, self.version, self.begun = Random(seed), 0, []

    async def dawdle(self):
        for _ in range(self.random.randrange(20)):
            await asyncio.sleep(0)

    async def submit(self, request):
        first = self.version
        await self.dawdle()
        return [Reply((1, 2), (0, 0), (first, self.version), "", False)]

    async def rollout(self, sampler, step):
        self.begun.append(step)
        replies = [
            reply for _ in range(2) for reply in await sampler.submit(Request((1,), 1, 2, 0))
        ]
        return Rollout([Episode.from_reply((1,), reply, 0, str(step)) for reply in replies])


@given(st.integers(0, 4), st.integers(0, 5), st.integers(0, 99))
def test_no_token_is_staler_than_the_bound_also_after_a_resume(staleness, start, seed):
    async def train():
        world = Uneven(seed)
        world.version, lags = start, []
        rollouts = RolloutQueue(world, world, staleness, 12)
        for step in range(start + 1, 13):
            rollout = await rollouts.get(step)
            assert {episode.group for episode in rollout.episodes} == {str(step)}
            lags.append(max(step - 1 - v for episode in rollout.episodes for v in episode.versions))
            assert (
                rollout.metrics["sampler/max_lag"],
                rollout.metrics["sampler/generated_tokens"],
            ) == (lags[-1], 4)
            await world.dawdle()
            world.version = step
        assert world.begun == list(range(start + 1, 13))
        return lags

    assert max(asyncio.run(train())) == staleness


def test_a_wide_gap_stops_the_run_unless_the_lag_explains_it():
    HealthCheck(Config()).check({"learner/logprob_gap": 0.4, "sampler/max_lag": 1})
    with pytest.raises(RunError, match="not running the learner's weights"):
        HealthCheck(Config()).check({"learner/logprob_gap": 0.4, "sampler/max_lag": 0})
