"""A lasting bfloat16 copy of the trained weights, for a sampler that shares the learner's model."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from azr.model.cpu_linear import CpuLinear, forget_copies
from azr.model.policy import Policy


class NarrowCopy:
    """A policy whose matrices are stored as autocast would cast them for every token.

    All else is the source's own, so both compute alike. Nothing ever moves, as a graph requires.
    """

    def __init__(self, source: Policy) -> None:
        self.policy, model = source, source.model
        self._wide: list[Tensor] = []
        self._narrow: list[Tensor] = []
        # An embedding is only looked up, and a CPU's linear layer keeps a copy of its own.
        kept = [m for m in model.modules() if isinstance(m, nn.Embedding | CpuLinear)]
        matrices = [
            (path, name, weight)
            for path, module in model.named_modules()
            for name, weight in module.named_parameters(recurse=False)
            if module not in kept and weight.ndim > 1 and weight.dtype != source.precision
        ]
        if matrices:
            shared = {id(x): x for x in (*model.parameters(), *model.buffers(), *kept)}
            self.policy = replace(source, model=copy.deepcopy(model, shared))
        for path, name, weight in matrices:
            narrow = nn.Parameter(weight.detach().to(source.precision), requires_grad=False)
            setattr(self.policy.model.get_submodule(path), name, narrow)
            self._wide.append(weight)
            self._narrow.append(narrow)

    @torch.no_grad()
    def refresh(self) -> None:
        forget_copies(self.policy.model)
        if self._narrow:
            torch._foreach_copy_(self._narrow, self._wide)
