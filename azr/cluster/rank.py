"""One rank of the learner, as the loop's process calls it."""

from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import Any

import torch
from safetensors import SafetensorError

from azr.cluster.transfer import Publisher
from azr.config.schema import Config
from azr.episode import Metrics
from azr.errors import UserError
from azr.learner.learner import Learner
from azr.learner.ranks import Ranks
from azr.model.hardware import GpuPeak, release_cores
from azr.model.policy import Policy
from azr.rl.lesson import Lesson
from azr.shortages import LEARNER, explained_shortages


class Rank:
    def __init__(self, config: Config, route: str, joined: bool, stop: Event | None = None) -> None:
        ranks = Ranks(joined, config.learner.sequence_parallel)
        self._is_first = ranks.own == 0
        policy = Policy.load(config.model, with_weights=self._is_first)
        self._learner = Learner(config, policy, ranks, stop)
        self.policy = self._learner.policy
        self.gpu_peak = GpuPeak(self.policy.device)
        publisher = Publisher(self.policy, route, config, self._is_first)
        self.logprobs = self._learner.logprobs
        self.assess, self.save = self._learner.assess, self._learner.save
        self.connect, self.send = publisher.connect, publisher.send
        self.next_parcel = publisher.next_parcel

    def call(self, method: str, *arguments: Any) -> Any:
        with explained_shortages(LEARNER):
            result = getattr(self, method)(*arguments)
        release_cores()
        return result

    def hardware(self) -> dict[str, Any]:
        return self.policy.hardware()

    def update(self, lessons: Sequence[Lesson], step: int) -> Metrics:
        self.gpu_peak.reset()
        metrics = self._learner.update(lessons, step)
        if self.policy.device.type == "cuda":
            metrics["perf/peak_gpu_gib"] = self.gpu_peak.gib
            torch.cuda.empty_cache()  # an engine on this GPU is about to wake
        return metrics

    def load(self, folder: Path) -> None:
        try:
            self._learner.load(folder)
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(f"{folder} does not fit the model: {error}.") from None

    def export(self, folder: Path) -> None:
        self.policy.export(folder if self._is_first else None)
