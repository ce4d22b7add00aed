"""A run's models: the policy, and the proposer where it has one of its own."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from azr.cluster.start import Placement, load_prompts
from azr.cluster.workers import LearnerGroup, sync_weights
from azr.config.schema import Config, is_url
from azr.envs.setup import ProposerModel
from azr.rl.advantages import AdvantageEstimator
from azr.sampler.endpoint import EndpointSampler
from azr.sampler.pool import EnginePool
from azr.selfplay.played import PROPOSE
from azr.trainer.preflight import as_the_proposers
from azr.types import Episode, Metrics

PROPOSER = "proposer"


@dataclass
class Trainee:
    """A model that is trained, with its sampler, its learner and its advantage estimator."""

    sampler: EnginePool
    learner: LearnerGroup
    estimator: AdvantageEstimator
    is_proposer: bool = False
    is_alone: bool = True  # whether no other model is trained

    def own(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Return the episodes that this model sampled, or is to imitate."""
        return [e for e in episodes if self.is_alone or (e.role == PROPOSE) == self.is_proposer]

    def named(self, metrics: Metrics) -> Metrics:
        prefix = f"{PROPOSER}/" if self.is_proposer else ""
        return {prefix + name: value for name, value in metrics.items()}

    async def save(self, checkpoint: Path) -> None:
        await self.learner.save(checkpoint, self._file_prefix)

    async def restore(self, checkpoint: Path, step: int) -> None:
        """Load the weights. A fork may add a proposer, which then starts as its model is."""
        await self.sampler.sleep()
        if not self.is_proposer or any(checkpoint.glob(f"{self._file_prefix}*")):
            await self.learner.load(checkpoint, self._file_prefix)
        await sync_weights(self.learner, self.sampler, version=step)

    @property
    def _file_prefix(self) -> str:
        return f"{PROPOSER}-" if self.is_proposer else ""


def load_proposer(config: Config) -> ProposerModel | None:
    """Load the prompts of a proposer that is not the policy. `start_models` starts its sampler."""
    if (own := config.for_proposer) is None:
        return None
    with as_the_proposers():
        return ProposerModel(load_prompts(own.model, own.prompt, own.sampler))


def start_models(
    config: Config, placement: Placement, proposer: ProposerModel | None, stack: ExitStack
) -> list[Trainee]:
    """Start every model, and return those that are trained. The policy comes first."""
    trainees = [Trainee(*placement.start_workers(config), AdvantageEstimator(config.algorithm))]
    if proposer is None or (own := config.for_proposer) is None:
        return trainees
    with as_the_proposers():
        if is_url(own.model.path):
            endpoint = stack.enter_context(closing(EndpointSampler(own.model, own.endpoint)))
            endpoint.keep_replies_in(config.run.path)
            proposer.sampler = endpoint
        elif config.selfplay.proposer.train:
            workers, estimator = placement.start_workers(own), AdvantageEstimator(own.algorithm)
            trainees[0].is_alone = False
            trainees.append(Trainee(*workers, estimator, is_proposer=True, is_alone=False))
            proposer.sampler = workers.sampler
        else:
            proposer.sampler = placement.start_sampler(own)
    return trainees
