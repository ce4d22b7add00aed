"""The code that runs inside each vLLM worker, which imports it before it builds its model."""

from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import PreTrainedModel
from vllm import SamplingParams
from vllm.compilation import decorators
from vllm.config import get_current_vllm_config_or_none
from vllm.distributed.weight_transfer import base
from vllm.distributed.weight_transfer.factory import WeightTransferEngineFactory
from vllm.model_executor.layers.logits_processor import LogitsProcessor
from vllm.model_executor.model_loader import reload

_GREEDY_BELOW = 1e-5  # as in vLLM
_make_compilable = decorators._support_torch_compile


class AnyTemperature(SamplingParams):  # type: ignore[misc]
    """A request's settings, without vLLM's limits of 0.01 and 2 on the temperature.

    The model has already divided by the run's temperature, so this one is a ratio of any size.
    Each copy of the settings is checked again, so it would not do to set the field afterwards.
    """

    def __post_init__(self) -> None:
        self.temperature: float
        ratio = self.temperature if self.temperature >= _GREEDY_BELOW else 0.0
        self.temperature = 1.0 if ratio else 0.0
        super().__post_init__()
        self.temperature = ratio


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


def _make_compilable_for_vllm_alone(cls: Any, *options: Any, **more: Any) -> Any:
    """Let vLLM prepare a class for torch.compile, and keep it as it was for other instances.

    vLLM runs some families on transformers' own classes, whose `__init__` and `__call__` it
    replaces. A learner in this process is an instance of the same class.
    """
    plain_init, plain_call = cls.__init__, cls.__call__
    _make_compilable(cls, *options, **more)
    if not issubclass(cls, PreTrainedModel) or cls.__init__ is plain_init:
        return cls
    vllm_init, vllm_call = cls.__init__, cls.__call__

    @wraps(plain_init)
    def init(module: Any, *arguments: Any, **keywords: Any) -> None:
        is_vllms = get_current_vllm_config_or_none() is not None
        (vllm_init if is_vllms else plain_init)(module, *arguments, **keywords)

    def call(module: Any, *arguments: Any, **keywords: Any) -> Any:
        is_vllms = hasattr(module, "vllm_config")
        return (vllm_call if is_vllms else plain_call)(module, *arguments, **keywords)

    cls.__init__, cls.__call__ = init, call
    return cls


decorators._support_torch_compile = _make_compilable_for_vllm_alone
WeightTransferEngineFactory.register_engine("azr", _PlainTransfer)
