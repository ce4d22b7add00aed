"""The learner's side of publishing weights: bucket by bucket, so that no device holds them twice.

| Route | For | A bucket holds |
|---|---|---|
| memory | an engine in this process | the tensors |
| files | any engine that sees the run folder | a file's path |
| ipc | vLLM on the learner's GPUs | CUDA IPC handles |
| nccl | vLLM on other GPUs | names and shapes; `send` broadcasts the tensors |
| adapter | vLLM with LoRA, where it takes an adapter | a folder's path |
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.multiprocessing.reductions import reduce_tensor
from transformers.core_model_loading import revert_weight_conversion

from azr.config.schema import Config
from azr.model.lora import merged_weights, save_adapter
from azr.model.policy import Policy
from azr.sampler.engine import WeightBucket

_BUCKET_BYTES = 512 << 20


class WeightSender:
    """Gathers the weights into buckets. Every rank has one, since each holds a part of them."""

    def __init__(self, policy: Policy, route: str, config: Config, is_first: bool) -> None:
        self._policy, self._route, self._is_first = policy, route, is_first
        self._folder = config.run.path / ".weights"
        self._for_vllm = config.sampler.name == "vllm"
        self._buckets: Iterator[dict[str, Tensor]] | None = None
        self._held: dict[str, Tensor] = {}  # alive until the engines have read them
        self._numbers = count()  # a network file system may serve an old file under a reused name
        self._channel: Any = None

    def connect(self, rendezvous: dict[str, Any]) -> None:
        from vllm.distributed.weight_transfer.nccl_common import trainer_init

        self._channel = trainer_init(rendezvous)

    def next_bucket(self) -> WeightBucket | None:
        """Return the next bucket, or None after the last. This invalidates the previous one."""
        self._held = {}
        if self._route == "adapter":
            return self._adapter_bucket()
        self._buckets = self._buckets or self._gather()
        self._held = next(self._buckets, {})
        if self._route == "files" and self._is_first:
            shutil.rmtree(self._folder, ignore_errors=True)
        if self._held:
            return self._describe()
        self._buckets = None
        if self._policy.device.type == "cuda":  # the engine is about to take its cache back
            torch.cuda.ipc_collect()
            torch.cuda.empty_cache()
        return None

    def send(self) -> None:
        """Broadcast the current bucket's tensors over NCCL."""
        stream = torch.cuda.current_stream()
        for tensor in self._held.values():
            self._channel.broadcast(tensor, src=0, stream=stream)
        stream.synchronize()

    def _gather(self) -> Iterator[dict[str, Tensor]]:
        """Yield buckets of whole layers, since vLLM holds a layer's tensors until it has all."""
        model = self._policy.model
        bucket: dict[str, Tensor] = {}
        for layer in self._layers():
            # transformers renames and joins some weights as it loads. vLLM wants them as stored.
            named = revert_weight_conversion(model, layer) if self._for_vllm else layer
            bucket |= {name: weight.contiguous() for name, weight in named.items()}
            if sum(tensor.nbytes for tensor in bucket.values()) >= _BUCKET_BYTES:
                yield bucket
                bucket = {}
        yield bucket

    def _layers(self) -> Iterator[dict[str, Tensor]]:
        model = self._policy.model
        for _, layer in groupby(merged_weights(model), lambda named: _layer_of(named[0])):
            yield {name: weight.to(self._policy.precision) for name, weight in layer}
        if self._for_vllm:  # its sleep also drops stored buffers, such as a router's bias
            stored = model.state_dict().keys()
            yield {
                name.replace(".base_layer", ""): buffer
                for name, buffer in model.named_buffers()
                if name in stored
            }

    def _describe(self) -> WeightBucket:
        if self._policy.device.type == "cuda":
            # The engine reads them on a stream of its own. Another may be capturing a graph, which
            # a wait for the whole device would end.
            torch.cuda.current_stream().synchronize()
        if self._route == "memory":
            return {"tensors": self._held}
        if self._route == "files":
            path = self._folder / f"{next(self._numbers)}.safetensors"
            if self._is_first:
                self._folder.mkdir(parents=True)
                save_file(self._held, path)
            return {"path": str(path)}
        bucket: WeightBucket = {
            "names": list(self._held),
            "dtype_names": [str(t.dtype).removeprefix("torch.") for t in self._held.values()],
            "shapes": [list(tensor.shape) for tensor in self._held.values()],
        }
        if self._route == "ipc":
            gpu = str(torch.cuda.get_device_properties(torch.cuda.current_device()).uuid)
            bucket["ipc_handles"] = [{gpu: reduce_tensor(t)[1]} for t in self._held.values()]
        return bucket

    def _adapter_bucket(self) -> WeightBucket | None:
        """Save the adapter as an update's only bucket. Every second call returns None.

        The files stay until the next update, because vLLM may read them again.
        """
        turn, is_end = divmod(next(self._numbers), 2)
        if is_end:
            return None
        if self._is_first:
            shutil.rmtree(self._folder, ignore_errors=True)
        folder = self._folder / f"adapter-{turn}"
        save_adapter(self._policy.model, folder if self._is_first else None)
        return {"adapter": str(folder)}


def _layer_of(name: str) -> str:
    """Return a parameter's name up to its first number, which identifies its layer in any model."""
    return re.split(r"(?<=\d)\.", name, maxsplit=1)[0]


def merge_buckets(buckets: Sequence[WeightBucket]) -> WeightBucket:
    """Merge the ranks' buckets into one. Each vLLM worker picks the handles of its own GPU."""
    if "ipc_handles" not in buckets[0]:
        return buckets[0]
    by_tensor = zip(*(bucket["ipc_handles"] for bucket in buckets), strict=True)
    handles = [{gpu: args for one in ranks for gpu, args in one.items()} for ranks in by_tensor]
    return buckets[0] | {"ipc_handles": handles}
