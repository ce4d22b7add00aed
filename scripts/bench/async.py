"""Asynchronous against synchronous training: the real queue and pool, on SIMULATED devices.

Time is virtual. A sampling device serves 32 requests at 25 ms a token, a learning device trains
5,000 tokens a second, and publishing weights takes no time. Start-up and the last steps count.
"""

import argparse
import asyncio
import json
import math
import selectors
from collections.abc import AsyncIterator, Callable, Sequence
from random import Random
from typing import Any

from azr.sampler.pool import EnginePool
from azr.trainer.rollouts import RolloutQueue
from azr.types import Environment, Episode, Reply, Request, Rollout, Sampler, derive_seed

DEVICES, EPISODES = 8, 384
MEDIAN_TOKENS, SIGMA, MAX_TOKENS = 1000, 1.0, 8096
SLOTS, TOKEN_SECONDS, LEARNED_PER_SECOND = 32, 0.025, 5000


class VirtualTime(asyncio.SelectorEventLoop):
    """Jumps ahead where a real loop would wait."""

    def __init__(self) -> None:
        self._now = 0.0
        loop = self

        class Jumping(selectors.DefaultSelector):
            def select(self, timeout: float | None = None) -> Any:
                loop._now += timeout or 0
                return []

        super().__init__(Jumping())

    def time(self) -> float:
        return self._now


class SimulatedEngine:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(SLOTS)
        self._version = 0

    async def generate(self, wave: Sequence[Request]) -> AsyncIterator[tuple[int, list[Reply]]]:
        tasks = [asyncio.create_task(self._serve(place, r)) for place, r in enumerate(wave)]
        for finished in asyncio.as_completed(tasks):
            yield await finished

    async def run(self, work: Callable[[Any], Any]) -> Any:
        work(self)

    def end_update(self, version: int) -> None:
        self._version = version

    async def _serve(self, place: int, request: Request) -> tuple[int, list[Reply]]:
        length = Random(request.seed).lognormvariate(math.log(MEDIAN_TOKENS), SIGMA)
        tokens = min(request.max_tokens, math.ceil(length))
        async with self._slots:
            version = self._version
            await asyncio.sleep(tokens * TOKEN_SECONDS)
        return place, [Reply((0,) * tokens, (), (version,), "", False)]


class OneWave(Environment):
    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        requests = [Request((0,), 1, MAX_TOKENS, derive_seed(step, n)) for n in range(EPISODES)]
        replies = await asyncio.gather(*map(sampler.submit, requests))
        return Rollout([Episode.from_reply((0,), reply, 0, "") for (reply,) in replies])


async def train(sampling: int, learning: int, staleness: int, steps: int) -> dict[str, float]:
    pool = EnginePool([SimulatedEngine() for _ in range(sampling)])
    rollouts = RolloutQueue(OneWave(), pool, staleness, steps)
    learning_seconds = max_lag = 0.0
    for step in range(1, steps + 1):
        metrics = (await rollouts.get(step)).metrics
        seconds = metrics["sampler/generated_tokens"] / (learning * LEARNED_PER_SECOND)
        await asyncio.sleep(seconds)
        await pool.end_update(step)
        learning_seconds, max_lag = (
            learning_seconds + seconds,
            max(max_lag, metrics["sampler/max_lag"]),
        )
    whole = asyncio.get_running_loop().time()
    return {
        "step_seconds": whole / steps,
        "sampler_idle": 1 - pool.take_busy_seconds() / whole,
        "learner_idle": 1 - learning_seconds / whole,
        "max_lag": max_lag,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps
    print(f"{DEVICES} simulated devices, {steps} steps of {EPISODES} episodes")
    print("sampling  learning  staleness  s/step  sampler idle  learner idle  max lag")
    seconds = []
    for layout in ((DEVICES, DEVICES, 0), (6, 2, 1), (6, 2, 2), (6, 2, 4)):
        with asyncio.Runner(loop_factory=VirtualTime) as runner:
            figures = runner.run(train(*layout, steps))
        row = "{:8}{:10}{:11}{step_seconds:8.1f}{sampler_idle:14.0%}{learner_idle:14.0%}"
        print(row.format(*layout, **figures), f"{figures['max_lag']:8.0f}")
        seconds.append(figures["step_seconds"])
    print(
        json.dumps({"simulated": True, "steps": steps, "ratio": round(seconds[0] / seconds[-1], 2)})
    )


if __name__ == "__main__":
    main()
