"""One turn of the cycle that a GPU run depends on: sample, sleep, update, publish, wake.

It ends by asking whether the sampler now runs the learner's new weights.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch

from azr.cluster.workers import Workers
from azr.config.schema import Config
from azr.doctor.finding import Finding
from azr.episode import Episode, Request, Tokens
from azr.rl.lesson import Lesson

# A real run's rate may move the weights too little to tell the new ones from the old.
FULL_LR, LORA_LR = 1e-4, 2e-3
_SAMPLES, _TOKENS = 4, 16


class Cycle:
    """It notes in `stages` how far it came, so that this is known after a failure too."""

    def __init__(self, stages: dict[str, str]) -> None:
        self.stages = stages

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        self.stages[name] = "FAILED"
        yield
        self.stages[name] = f"ok, {time.monotonic() - began:.1f} s"

    async def run(self, workers: Workers, config: Config, prompt: Tokens) -> Finding:
        request = Request(prompt, _SAMPLES, _TOKENS, config.run.seed, config.sampler.temperature)

        async def sample() -> list[Episode]:
            replies = await workers.sampler.submit(request)
            return [Episode.from_reply(prompt, reply, 0.0, "probe") for reply in replies]

        with self.stage("sample"):
            old = await sample()
        with self.stage("sleep"):
            await workers.sampler.call("rest")
        with self.stage("update"):
            noise = await _gap(workers, old)
            lessons = [Lesson(Episode.demonstration(prompt, e.tokens, "probe")) for e in old]
            await workers.update(lessons, 1)
            moved = await _gap(workers, old)
        with self.stage("publish and wake"):
            await workers.publish(version=1)
        with self.stage("sample again"):
            new = await sample()
        with self.stage("compare"):
            gap = await _gap(workers, new)
            await workers.publish(version=1)  # the comparison put the engine to sleep
        figures = f"{noise:.1e} before the update, {gap:.1e} after it, {moved:.1e} for old samples"
        self.stages["log-prob gap"] = figures
        return _verdict(noise, moved, gap, config.sampler.max_logprob_gap, figures)


async def _gap(workers: Workers, episodes: Sequence[Episode]) -> float:
    """The mean distance between the log-probs that were sampled and the learner's now."""
    pairs = zip(await workers.logprobs(episodes), episodes, strict=True)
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
