"""The code that runs inside each vLLM worker: a worker extension and a weight-transfer backend."""

from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file
from vllm.distributed.weight_transfer import base
from vllm.distributed.weight_transfer.factory import WeightTransferEngineFactory
from vllm.model_executor.layers.logits_processor import LogitsProcessor
from vllm.model_executor.model_loader import reload


class Extension:
    """Methods that vLLM mixes into its worker, for `collective_rpc` to call."""

    model_runner: Any

    def divide_logits(self, temperature: float) -> None:
        """Apply the temperature inside the model, so that raw log-probs match the learner's.

        vLLM reports log-probs either before the temperature or after top-p, and we need neither.
        """
        modules = self.model_runner.get_model().modules()
        # LoRA wraps the module, and the wrapper reads its scale.
        processors = [module for module in modules if isinstance(module, LogitsProcessor)]
        if not processors:
            raise ValueError("this model has no logits processor that could take the temperature")
        for processor in processors:
            processor.scale /= temperature


@dataclass
class _Nothing(base.WeightTransferInitInfo):  # type: ignore[misc]
    """The backend's connection settings, of which it needs none."""


@dataclass
class _Bucket(base.WeightTransferUpdateInfo):  # type: ignore[misc]
    """A part of the weights, as a safetensors file or as tensors."""

    path: str | None = None
    tensors: Any = None  # used when the learner is in the same process


class _PlainTransfer(base.WeightTransferEngine):  # type: ignore[misc]
    """The weight-transfer backend that loads buckets from files or from this process's memory."""

    init_info_cls, update_info_cls = _Nothing, _Bucket

    def init_transfer_engine(self, init_info: _Nothing) -> None:
        pass

    def start_weight_update(self) -> None:
        reload.initialize_layerwise_reload(self.model)

    def receive_weights(self, bucket: _Bucket) -> None:
        self.model.load_weights((bucket.tensors or load_file(bucket.path or "")).items())
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # the learner frees the tensors next, on a stream of its own

    def finish_weight_update(self) -> None:
        reload.finalize_layerwise_reload(self.model, self.model_config)

    def shutdown(self) -> None:
        pass


WeightTransferEngineFactory.register_engine("azr", _PlainTransfer)
