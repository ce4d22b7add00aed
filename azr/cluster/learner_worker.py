"""One rank of the learner, as it runs in this process or in a Ray actor."""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event
from typing import TypeVar

import torch
from safetensors import SafetensorError

from azr.cluster.weight_sync import WeightSender
from azr.config.schema import Config
from azr.errors import LEARNER_REMEDY, UserError, explained_shortages
from azr.learner.learner import Learner
from azr.learner.parallel import ParallelContext
from azr.model.hardware import GpuPeak, release_cores, return_freed_memory
from azr.model.policy import Policy
from azr.rl.batch import TrainSample
from azr.types import Metrics, Pace

T = TypeVar("T")


class LearnerWorker:
    """Holds one rank's learner, its weight sender and its GPU memory meter."""

    def __init__(
        self, config: Config, route: str, is_distributed: bool, stop: Event | None = None
    ) -> None:
        parallel = ParallelContext(is_distributed, config.learner.sequence_parallel)
        self._is_first, self._has_vllm = parallel.rank == 0, config.sampler.name == "vllm"
        policy = Policy.load(config.model, with_weights=self._is_first)
        self.learner = Learner(config, policy, parallel, stop)
        self.sender = WeightSender(policy, route, config, self._is_first)
        self.gpu_peak = GpuPeak(policy.device)

    def run(self, work: Callable[["LearnerWorker"], T]) -> T:
        """Call `work` on this worker, explain any out-of-memory error, and free the CPU cores."""
        with explained_shortages(LEARNER_REMEDY):
            result = work(self)
        release_cores()
        return result

    def update(self, batch: Sequence[TrainSample], step: int, pace: Pace | None) -> Metrics:
        self.gpu_peak.reset()
        return_freed_memory()  # what sampling left
        metrics = self.learner.update(batch, step, pace)
        return_freed_memory()
        if self.learner.policy.device.type == "cuda":
            metrics["perf/peak_gpu_gib"] = self.gpu_peak.gib
            if self._has_vllm:  # which is about to wake, and has an allocator of its own
                torch.cuda.empty_cache()
        return metrics

    def load(self, folder: Path, prefix: str = "") -> None:
        try:
            self.learner.load(folder, prefix)
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(f"{folder} does not fit the model: {error}.") from None

    def export(self, folder: Path) -> None:
        return_freed_memory()
        self.learner.policy.export(folder if self._is_first else None)
