"""The processes of one learner. Each is given the whole batch, and takes its own part of it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

T = TypeVar("T")


class Ranks:
    """Unless `joined` in a group, there is one. `sequence_parallel` neighbours share a row."""

    def __init__(self, joined: bool = False, sequence_parallel: int = 1) -> None:
        self.joined = joined
        self.count = dist.get_world_size() if self.joined else 1
        self.own = dist.get_rank() if self.joined else 0
        self.sequence_parallel = sequence_parallel
        self.teams = self.count // sequence_parallel
        self.team, self.seat = divmod(self.own, sequence_parallel)
        self.team_group: Any = None
        if sequence_parallel > 1:
            self.team_group, _ = dist.new_subgroups(sequence_parallel)

    def deal(self, rows: Sequence[T], costs: Sequence[int], filler: T) -> list[T]:
        """This team's rows. FSDP needs as many passes from each team, and they wait for each other
        at every layer, so rows of like cost run together."""
        if self.teams == 1:
            return list(rows)
        ranked = [rows[index] for index in sorted(range(len(rows)), key=lambda i: -costs[i])]
        return (ranked + [filler] * (-len(rows) % self.teams))[self.team :: self.teams]

    def gather(self, own: T) -> list[T]:
        if not self.joined:
            return [own]
        gathered: list[Any] = [None] * self.count
        dist.all_gather_object(gathered, own)
        return gathered

    def share(self, tensors: Iterable[torch.Tensor], device: torch.device) -> None:
        """Give every rank the first one's values, in the same objects, so that ties hold."""
        for tensor in tensors:
            values = (
                tensor.detach().to(device)
                if self.own == 0
                else torch.empty_like(tensor, device=device)
            )
            dist.broadcast(values, src=0)
            if self.own:
                values = values.detach()  # the broadcast may still hold the first object
                is_parameter = isinstance(tensor, nn.Parameter)
                received = nn.Parameter(values, tensor.requires_grad) if is_parameter else values
                torch.utils.swap_tensors(tensor, received)

    def norm(self, own: torch.Tensor) -> float:
        """Of a vector whose parts have these norms."""
        return math.hypot(*self.gather(own.item()))
