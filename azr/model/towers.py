"""The parts of a multimodal model that transformers does not load with its language model.

Qwen3.5 loads as its language model alone. It is trained and checkpointed as that, and the export
puts the rest back.
"""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.core_model_loading import revert_weight_conversion
from transformers.modeling_utils import load_state_dict

from azr.config.schema import ModelConfig
from azr.data.files import read_json
from azr.data.hub import model_folder
from azr.model.vocabulary import read_config


@dataclass(frozen=True)
class UnloadedTowers:
    """The whole model's config, and its tensors beside the language model's, mapped from disk."""

    config: PreTrainedConfig
    tensors: dict[str, Tensor]
    prefix: str  # before the names of the language model's tensors, as in Llama 4

    @classmethod
    def of(cls, model: PreTrainedModel, source: ModelConfig) -> Self | None:
        """Return None if the model that was loaded is the whole, or cannot be put back in it."""
        config = read_config(source)
        if config.get_text_config() is config or type(config) is type(model.config):
            return None
        shapes = {name: tensor.to("meta") for name, tensor in model.state_dict().items()}
        loaded = revert_weight_conversion(model, shapes)
        files = _weight_files(model_folder(source.path, source.revision))
        stored = {name: tensor for file in files for name, tensor in load_state_dict(file).items()}
        needed = loaded.keys() - {"lm_head.weight"}  # a tied head is not stored
        for prefix in ("", "language_model."):
            if all(prefix + name in stored for name in needed):
                others = stored.keys() - {prefix + name for name in loaded}
                return cls(config, {name: stored[name] for name in sorted(others)}, prefix)
        return None  # under other names, the untrained weights would be taken for towers

    def save_with(self, language: Any, tensors: dict[str, Tensor], folder: Path) -> None:
        """Save the whole model, with these tensors for its language model, under its own names."""
        own = revert_weight_conversion(language, tensors)
        stored = {self.prefix + name: own[name].contiguous() for name in own} | self.tensors
        language.save_pretrained(folder, state_dict=stored, save_original_format=False)
        self._config_in(language.dtype).save_pretrained(folder)

    def _config_in(self, dtype: torch.dtype) -> PreTrainedConfig:
        config = copy.deepcopy(self.config)
        config.dtype = config.get_text_config().dtype = dtype
        return config


def _weight_files(folder: Path) -> list[Path]:
    """Return the files that transformers reads, which prefers them in this order."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            return [folder / shard for shard in sorted({*read_json(index)["weight_map"].values()})]
    return []
