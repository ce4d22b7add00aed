"""azr's sampler and learner on the workload."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import replace
from random import Random
from typing import Any
from unittest.mock import patch

from azr.cluster.local import start_local
from azr.cluster.workers import sync_weights
from azr.config.schema import AlgorithmConfig, Config, LearnerConfig, ModelConfig, SamplerConfig
from azr.model.vocabulary import Vocabulary
from azr.rl.advantages import AdvantageEstimator
from azr.types import Episode, Request
from scripts.bench.speed.limit import wait_for_device
from scripts.bench.speed.workload import LEARNING_RATE, Workload


def step(
    work: Workload, micro_batch_tokens: int, steps: int, rows: int = 64, kernels: str = "auto"
) -> dict[str, Any]:
    """The figures of the last step."""
    estimator = "grpo" if work.samples > 1 else "reinforce_plus_plus"
    config = Config(
        model=ModelConfig(work.model, precision=work.precision, kernels=kernels),
        sampler=SamplerConfig(max_sequences=rows, cache_tokens=1 << 20),
        algorithm=AlgorithmConfig(estimator, entropy_bonus=0),
        learner=LearnerConfig(lr=LEARNING_RATE, micro_batch_tokens=micro_batch_tokens),
    )
    vocabulary = replace(Vocabulary.load(config.model), end_tokens=frozenset())  # lengths are fixed
    prompts = [
        tuple(vocabulary.tokenizer.encode(text)) for text in work.texts(vocabulary.tokenizer)
    ]

    async def one_step(number: int) -> dict[str, Any]:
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
        wait_for_device()
        return {
            "sampling": sampled - began,
            "learning": time.perf_counter() - sampled,
            "tokens": sum(len(e.prompt) + len(e.tokens) for e in episodes),
            "computed_tokens": metrics["learner/computed_tokens"],
            "trained_tokens": metrics["learner/trained_tokens"],
            "logprob_gap": metrics["learner/logprob_gap"],
            "fast_parts": await workers.fast_parts(),
        }

    with ExitStack() as stack, patch.object(Vocabulary, "load", return_value=vocabulary):
        workers = start_local(config, stack)
        return [asyncio.run(one_step(number)) for number in range(1, steps + 1)][-1]
