"""What only CUDA has, for a CPU: so that all the code around the kernels and graphs runs here."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from azr.learner import head
from azr.model import tree_attention
from azr.sampler.paged import attention, graphs, runner
from tests.watching import tensors_in, waits


class Tape(TorchDispatchMode):
    """Replays operations as a CUDA graph does: on the same tensors, with every number frozen."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if waits(operation, args) or operation is torch.ops.aten.lift_fresh.default:
            raise RuntimeError(f"{operation} cannot be captured")
        result = operation(*args, **(kwargs or {}))
        self.operations.append((operation, (args, kwargs or {}), result))
        return result

    def __call__(self):
        new = {}

        def replayed(value):
            return new.get(id(value), value)

        with torch.autocast("cpu", enabled=False):
            for operation, inputs, result in self.operations:
                args, kwargs = tree_map(replayed, inputs)
                results = zip(
                    tensors_in(result), tensors_in(operation(*args, **kwargs)), strict=True
                )
                new.update((id(then), now) for then, now in results)


class TapeRecorder:
    def capture(self, step):
        with Tape() as tape:
            step()
        return tape


def stand_in_for_cuda(monkeypatch):
    """After this, a policy on the CPU can take `kernels="cuda"`."""
    replace_flex(monkeypatch, tree_attention.MaskedLayout)
    monkeypatch.setattr(attention, "triton_kernel", attention.reference_kernel)
    monkeypatch.setattr(graphs, "CudaRecorder", TapeRecorder)
    uncompiled = head._Kernels(head.token_scores, head.product_gradient)
    monkeypatch.setattr(head, "_compiled_kernels", lambda: uncompiled)
    monkeypatch.setitem(runner._PREFILL_TOKENS, "cuda", 640)


def replace_flex(monkeypatch, layout):
    monkeypatch.setitem(tree_attention._KERNELS, "cuda", ("flex_attention", layout))
