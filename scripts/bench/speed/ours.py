"""azr's sampler and learner on the workload, and its self-play loop."""

import asyncio
import json
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median
from typing import Any
from unittest.mock import patch

import azr
from azr.cluster.local import start_local
from azr.cluster.workers import sync_weights
from azr.config.schema import AlgorithmConfig, Config, LearnerConfig, ModelConfig, SamplerConfig
from azr.envs.selfplay.environment import SelfPlay
from azr.model.vocabulary import Vocabulary
from azr.rl.advantages import AdvantageEstimator
from azr.tasks.task import Task
from azr.types import Episode, Request
from scripts.bench.speed.workload import LEARNING_RATE, Workload


def step(work: Workload, micro_batch_tokens: int, steps: int) -> dict[str, float]:
    """The figures of the last step."""
    estimator = "grpo" if work.samples > 1 else "reinforce_plus_plus"
    config = Config(
        model=ModelConfig(work.model, precision=work.precision),
        sampler=SamplerConfig(max_sequences=64),
        algorithm=AlgorithmConfig(estimator, entropy_bonus=0),
        learner=LearnerConfig(lr=LEARNING_RATE, micro_batch_tokens=micro_batch_tokens),
    )
    vocabulary = replace(Vocabulary.load(config.model), end_tokens=frozenset())  # lengths are fixed
    prompts = [
        tuple(vocabulary.tokenizer.encode(text)) for text in work.texts(vocabulary.tokenizer)
    ]

    async def one_step(number: int) -> dict[str, float]:
        began = time.perf_counter()
        requests = [
            Request(p, work.samples, work.reply_length(p[-1]), n + number)
            for n, p in enumerate(prompts)
        ]
        groups = await asyncio.gather(*map(workers.sampler.submit, requests))
        sampled, random = time.perf_counter(), Random(0)
        episodes = [
            Episode.from_reply(prompts[n], reply, random.random(), str(n))
            for n, replies in enumerate(groups)
            for reply in replies
        ]
        batch = await workers.learner.compute_logprobs(episodes)
        batch, _ = AdvantageEstimator(config.algorithm).add_advantages(batch)
        metrics = await workers.learner.update(batch, number)
        await sync_weights(workers.learner, workers.sampler, number)
        return {
            "sampling": sampled - began,
            "learning": time.perf_counter() - sampled,
            "tokens": sum(len(e.prompt) + len(e.tokens) for e in episodes),
            "computed_tokens": metrics["learner/computed_tokens"],
            "trained_tokens": metrics["learner/trained_tokens"],
        }

    with ExitStack() as stack, patch.object(Vocabulary, "load", return_value=vocabulary):
        workers = start_local(config, stack)
        return [asyncio.run(one_step(number)) for number in range(1, steps + 1)][-1]


def padded_buffers(padding: int) -> Any:
    """A context in which a run's buffers start with so many further tasks."""
    prepare = SelfPlay.prepare

    async def prepare_and_pad(environment: SelfPlay, sampler: Any) -> None:
        await prepare(environment, sampler)
        for buffer in environment.buffers:
            seeds: list[Task] = list(buffer)
            for number in range(padding):  # copies that differ in a comment
                seed = seeds[number % len(seeds)]
                buffer.add(replace(seed, program=f"{seed.program}  # {number:06d}"))

    return patch.object(SelfPlay, "prepare", prepare_and_pad)


def selfplay(overrides: list[str], padding: int) -> dict[str, float]:
    """Steps of a real run."""
    with tempfile.TemporaryDirectory() as folder, padded_buffers(padding):
        azr.train([*overrides, "eval.benchmarks=[]", "run.checkpoint_every=0", f"run.dir={folder}"])
        rows = list(map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines()))[2:]
        episodes = [
            len(file.read_text().splitlines()) for file in sorted(Path(folder).glob("samples/*"))
        ][1:]
    whole = sum(row["perf/step_seconds"] for row in rows)
    idle = sum(row["perf/sampler_idle_seconds"] - row["perf/learning_seconds"] for row in rows)
    per_episode = median(
        row["perf/step_seconds"] / n for row, n in zip(rows, episodes, strict=True)
    )
    return {"not_computing": idle / whole, "episode_seconds": per_episode}
