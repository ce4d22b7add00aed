"""A causal language model with float32 master weights, from loading to export."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging

from azr.config.schema import ModelConfig
from azr.model.attention import PACKED_ATTENTION, can_pack
from azr.model.hardware import choose_device, choose_precision
from azr.model.rounding import round_without_bias
from azr.model.source import explained_failures, read_config


@dataclass
class Policy:
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    precision: torch.dtype = torch.float32
    source_dtype: torch.dtype = torch.float32

    @classmethod
    def load(cls, config: ModelConfig) -> Self:
        logging.disable_progress_bar()
        device = choose_device(config.device)
        architecture = read_config(config)
        source_dtype: Any = architecture.dtype or torch.float32
        with explained_failures(config.path):
            tokenizer = AutoTokenizer.from_pretrained(
                config.path, revision=config.revision, trust_remote_code=False
            )
            model: Any = AutoModelForCausalLM.from_pretrained(
                config.path, revision=config.revision, dtype=torch.float32, trust_remote_code=False
            )
        if can_pack(model.config):
            model.set_attn_implementation(PACKED_ATTENTION)
        precision = choose_precision(config.precision, device)
        return cls(model.to(device), tokenizer, precision, source_dtype)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def packs(self) -> bool:
        """Whether the model takes packed rows. Any other runs one sequence at a time."""
        return bool(self.model.config._attn_implementation == PACKED_ATTENTION)

    @property
    def context_tokens(self) -> int | None:
        return getattr(self.model.config, "max_position_embeddings", None)

    @property
    def end_tokens(self) -> frozenset[int]:
        """Every token that the model, its generation settings or its tokenizer call an end."""
        ends: set[int] = set()
        for source in (self.model.config, self.model.generation_config, self.tokenizer):
            ids = getattr(source, "eos_token_id", None)
            ends.update([ids] if isinstance(ids, int) else ids or [])
        return frozenset(ends)

    @property
    def precision_name(self) -> str:
        return str(self.precision).removeprefix("torch.")

    def hardware(self) -> dict[str, str]:
        name = (
            torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else str(self.device)
        )
        return {"device": name, "precision": self.precision_name}

    def autocast(self) -> torch.autocast:
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.precision != torch.float32
        )

    def export(self, folder: Path) -> None:
        """Write a model that transformers loads alone, in the source's dtype."""
        generator = torch.Generator().manual_seed(0)

        def narrow(weight: torch.Tensor) -> torch.Tensor:
            if self.source_dtype in (self.precision, torch.float32):  # the very weights that ran
                return weight.to(self.source_dtype)
            return round_without_bias(weight, self.source_dtype, generator)

        rounded = {id(p): narrow(p.detach().cpu()) for p in self.model.parameters()}
        weights = self.model.state_dict(keep_vars=True)
        self.model.save_pretrained(
            folder, state_dict={name: rounded.get(id(w), w) for name, w in weights.items()}
        )
        config = copy.deepcopy(self.model.config)
        config.dtype = self.source_dtype
        config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
