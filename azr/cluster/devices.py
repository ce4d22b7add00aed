"""Which device does what. Devices are numbered node by node."""

from dataclasses import dataclass
from typing import Self

from azr.config.schema import Config
from azr.errors import UserError


@dataclass(frozen=True)
class DevicePlan:
    """The devices of the learner's ranks, and those of each sampling engine's replica."""

    learners: range
    replicas: list[range]
    per_node: int

    @classmethod
    def of(cls, config: Config) -> Self:
        """Divide the devices as the config asks, or raise UserError if that is impossible."""
        cluster, width = config.cluster, config.sampler.tensor_parallel
        total = cluster.devices
        if cluster.sampler_devices >= total:
            raise UserError(
                f"cluster.sampler_devices={cluster.sampler_devices} leaves none of the {total} "
                "devices to learn. Raise cluster.devices_per_node or cluster.nodes."
            )
        learners = range(total - cluster.sampler_devices)
        sampling = range(total - (cluster.sampler_devices or total), total)
        if len(sampling) % width or (cluster.devices_per_node % width and cluster.nodes > 1):
            raise UserError(
                f"sampler.tensor_parallel={width} must divide the {len(sampling)} devices that "
                "sample, and each node's. Lower it, or raise cluster.devices_per_node."
            )
        if len(learners) % config.learner.sequence_parallel:
            raise UserError(
                f"learner.sequence_parallel={config.learner.sequence_parallel} must divide the "
                f"{len(learners)} devices that learn. Lower it, or raise cluster.devices_per_node."
            )
        replicas = [range(first, first + width) for first in sampling[::width]]
        return cls(learners, replicas, cluster.devices_per_node)

    @property
    def is_shared(self) -> bool:
        """Whether the sampler and the learner use the same devices."""
        return self.replicas[0][0] in self.learners
