"""One turn of the cycle that a GPU run depends on: sample, sleep, update, publish, wake.

It ends by asking whether the sampler now runs the learner's new weights.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch

from azr.cli.doctor.finding import Finding
from azr.cluster.workers import Workers, sync_weights
from azr.config.schema import Config
from azr.rl.batch import TrainSample
from azr.types import Episode, Request, Tokens

# A real run's learning rate may move the weights too little to tell the new ones from the old.
FULL_LR, LORA_LR = 1e-4, 2e-3
_SAMPLES, _TOKENS = 4, 16


class Cycle:
    """Runs the cycle, and notes each stage in `stages`, so that a failure shows how far it came."""

    def __init__(self, stages: dict[str, str]) -> None:
        self.stages = stages

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        self.stages[name] = "FAILED"
        yield
        self.stages[name] = f"ok, {time.monotonic() - began:.1f} s"

    async def run(self, workers: Workers, config: Config, prompt: Tokens) -> Finding:
        sampler, learner = workers
        request = Request(prompt, _SAMPLES, _TOKENS, config.run.seed, config.sampler.temperature)

        async def sample() -> list[Episode]:
            replies = await sampler.submit(request)
            return [Episode.from_reply(prompt, reply, 0.0, "probe") for reply in replies]

        with self.stage("sample"):
            old = await sample()
        with self.stage("sleep"):
            await sampler.sleep()
        with self.stage("update"):
            noise = await _gap(workers, old)
            batch = [TrainSample(Episode.demonstration(prompt, e.tokens, "probe")) for e in old]
            await learner.update(batch, 1)
            moved = await _gap(workers, old)
        with self.stage("publish and wake"):
            await sync_weights(learner, sampler, version=1)
        with self.stage("sample again"):
            new = await sample()
        with self.stage("compare"):
            gap = await _gap(workers, new)
            # The comparison put the engine to sleep, and this wakes it.
            await sync_weights(learner, sampler, version=1)
        figures = f"{noise:.1e} before the update, {gap:.1e} after it, {moved:.1e} for old samples"
        self.stages["log-prob gap"] = figures
        return _verdict(noise, moved, gap, config.sampler.max_logprob_gap, figures)


async def _gap(workers: Workers, episodes: Sequence[Episode]) -> float:
    """Return the mean distance between the sampled log-probs and the learner's current ones."""
    await workers.sampler.sleep()
    pairs = zip(await workers.learner.policy_logprobs(episodes), episodes, strict=True)
    return fmean((own - torch.tensor(e.logprobs)).abs().mean().item() for own, e in pairs)


def _verdict(noise: float, moved: float, gap: float, limit: float | None, figures: str) -> Finding:
    text = f"The sampler's log-probs differ from the learner's by {figures}."
    if not noise <= (limit or torch.inf):
        remedy = "They compute the model differently. Try sampler=torch or model.precision=float32."
        return Finding.of("cycle", text, remedy, fatal=True)
    if moved < 5 * noise:
        remedy = "The update was too small to tell whether it arrived. Watch learner/logprob_gap."
        return Finding.of("cycle", text, remedy)
    # Rounding grows somewhat as the weights move, and a missed update is far beyond that.
    if not gap < max(3 * noise, moved / 20):
        remedy = "The new weights did not arrive. Try cluster.transfer=files."
        return Finding.of("cycle", text, remedy, fatal=True)
    return Finding.of("cycle", text)
