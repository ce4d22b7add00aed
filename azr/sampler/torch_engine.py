"""The engine that runs a transformers model, on any device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from safetensors.torch import load_file

from azr.config.schema import SamplerConfig
from azr.model.fast_parts import statuses
from azr.model.hardware import release_cores
from azr.model.narrow_copy import NarrowCopy
from azr.model.policy import Policy
from azr.sampler.engine import Finished, WeightBucket
from azr.sampler.paged.runner import PagedRunner
from azr.sampler.scheduler import Runner, Scheduler
from azr.sampler.stepwise.runner import StepwiseRunner
from azr.types import Request


class TorchEngine:
    """A scheduler and a runner, on weights that may be the learner's own."""

    def __init__(self, policy: Policy, config: SamplerConfig, overlap: bool = False) -> None:
        policy.model.eval()
        self._policy, self._weights = policy, NarrowCopy(policy)
        self._version = 0
        self._is_updating = False
        is_paged = policy.packs and policy.kernels != "plain"
        with self._computing():
            kind = PagedRunner if is_paged else StepwiseRunner
            self._runner: Runner = kind(self._weights.policy, config)
        self._scheduler = Scheduler(self._runner, config.max_sequences, overlap)

    @property
    def busy(self) -> bool:
        return self._scheduler.has_work and not self._is_updating

    def fast_parts(self) -> dict[str, str]:
        return statuses([*self._runner.fast_parts, self._policy.fused_norms])

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        self._scheduler.add(wave)

    def step(self) -> Finished:
        finished: Finished = []
        vocabulary, ended = self._policy.vocabulary, []
        with self._computing():
            self._scheduler.schedule()
            for row, tokens, logprobs in self._runner.run():
                if row.sample.extend(tokens, logprobs, self._version, vocabulary):
                    finished += row.sample.finish(vocabulary)
                    ended.append(row)
            self._runner.release(ended)
        if not self._runner.rows:
            release_cores()
        return finished

    def sleep(self) -> None:
        """Do nothing. Graphs know the addresses of the weights and the cache, so those stay."""

    def begin_update(self) -> None:
        self._is_updating = True
        self._scheduler.pause(self._runner.rows)  # their cache is of the old weights
        release_cores()

    def receive(self, bucket: WeightBucket) -> None:
        for name, weight in (bucket.get("tensors") or load_file(bucket["path"])).items():
            self._policy.model.get_parameter(name).detach().copy_(weight)

    def end_update(self, version: int) -> None:
        self._weights.refresh()
        self._version, self._is_updating = version, False

    def close(self) -> None:
        self._runner.release(list(self._runner.rows))
        release_cores()

    @contextmanager
    def _computing(self) -> Iterator[None]:
        # A graph would go on reading a cast that autocast had kept, long after it was freed.
        with torch.no_grad(), self._policy.autocast(keeps_casts=False):
            yield
