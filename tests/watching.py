"""Counts what would cross between the host and a device, even where both are the CPU."""

from collections import Counter
from contextlib import ExitStack

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

# These give a result, or a result's size, that only the device knows.
_WAITING = {
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "masked_scatter",
    "equal",
    "_unique2",
}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def waits(operation, args):
    name = operation.overloadpacket.__name__
    by_mask = name.startswith("index") and any(x.dtype == torch.bool for x in tensors_in(args[1:2]))
    return name in _WAITING or by_mask or operation is torch.ops.aten.repeat_interleave.Tensor


class Watch(ExitStack):
    """On the device are the weights, what is moved there, and all that is computed from those."""

    def __init__(self, model):
        super().__init__()
        self.read_backs = self.copies = 0
        self.calls = Counter()  # by operation and the shapes that it was given
        self._on_device = WeakIdKeyDictionary()
        self.place([*model.parameters(), *model.buffers()])

    def __enter__(self):
        self.enter_context(_Operations(self))
        self.enter_context(_Calls(self))
        return self

    def place(self, values):
        for tensor in tensors_in(values):
            self._on_device[tensor.untyped_storage()] = True

    def has(self, *values):
        return any(tensor.untyped_storage() in self._on_device for tensor in tensors_in(values))

    def count(self, part_of_name):
        return sum(count for (name, _), count in self.calls.items() if part_of_name in name)

    def shapes(self, name):
        return {shapes for its_name, shapes in self.calls if its_name == name}


class _Operations(TorchDispatchMode):
    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if self.watch.has(args, kwargs):
            self.watch.place([result, args[0] if operation._schema.is_mutable else None])
            self.watch.read_backs += waits(operation, args)
            if not operation.is_view:
                shapes = tuple(tensor.shape for tensor in tensors_in(args))
                self.watch.calls[operation.overloadpacket.__name__, shapes] += 1
        return result


class _Calls(TorchFunctionMode):
    """Sees the moves that a CPU never dispatches, because it has nothing to do for them."""

    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        result, is_there = function(*args, **kwargs), self.watch.has(args[:1])
        if name in ("cpu", "tolist", "numpy") and is_there:
            self.watch.read_backs += 1
            if name == "cpu":
                return torch.tensor(result.tolist(), dtype=result.dtype)
        names_device = any(isinstance(x, torch.device) for x in (*args, *kwargs.values()))
        if name in ("to", "tensor", "as_tensor") and names_device and not is_there:
            self.watch.copies += 1
            result = result.clone()
            self.watch.place(result)
        return result
