"""The processes of one learner. Each is given the whole batch, and takes its own part of it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

T = TypeVar("T")


class ParallelContext:
    """This process's place among the learner's ranks. Without a process group, there is one rank.

    `sp_size` adjacent ranks share each row by sequence parallelism. `dp_size` such groups take
    different rows.
    """

    def __init__(self, is_distributed: bool = False, sp_size: int = 1) -> None:
        self.is_distributed = is_distributed
        self.world_size = dist.get_world_size() if is_distributed else 1
        self.rank = dist.get_rank() if is_distributed else 0
        self.sp_size, self.dp_size = sp_size, self.world_size // sp_size
        self.dp_rank, self.sp_rank = divmod(self.rank, sp_size)
        self.sp_group: Any = None
        if sp_size > 1:
            self.sp_group, _ = dist.new_subgroups(sp_size)

    def split_rows(self, rows: Sequence[T], costs: Sequence[int], filler: T) -> list[T]:
        """Return the rows that this rank computes.

        FSDP needs the same number of passes from every rank, so fillers make up the count. Ranks
        wait for each other at every layer, so rows of similar cost run at the same time.
        """
        if self.dp_size == 1:
            return list(rows)
        by_cost = [rows[index] for index in sorted(range(len(rows)), key=lambda i: -costs[i])]
        while len(by_cost) % self.dp_size:
            by_cost.append(filler)
        return by_cost[self.dp_rank :: self.dp_size]

    def gather(self, own: T) -> list[T]:
        if not self.is_distributed:
            return [own]
        gathered: list[Any] = [None] * self.world_size
        dist.all_gather_object(gathered, own)
        return gathered

    def broadcast(self, tensors: Iterable[torch.Tensor], device: torch.device) -> None:
        """Copy the first rank's values to every rank, in place, so that tied weights stay tied."""
        for tensor in tensors:
            values = (
                tensor.detach().to(device)
                if self.rank == 0
                else torch.empty_like(tensor, device=device)
            )
            dist.broadcast(values, src=0)
            if self.rank:
                values = values.detach()  # the broadcast may still hold the first object
                is_parameter = isinstance(tensor, nn.Parameter)
                received = nn.Parameter(values, tensor.requires_grad) if is_parameter else values
                torch.utils.swap_tensors(tensor, received)

    def norm(self, own: float) -> float:
        """Return the norm of a sharded vector, given the norm of this rank's part."""
        return math.hypot(*self.gather(own))
