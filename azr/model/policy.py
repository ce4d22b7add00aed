"""A causal language model, from loading to export."""

import copy
import inspect
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel
from transformers.utils import logging
from transformers.utils.hub import cached_file

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.model.attention import PACKED_ATTENTION, AttentionLayout, choose_attention, soft_cap
from azr.model.cpu_linear import use_cpu_linears
from azr.model.families import can_batch
from azr.model.fast_parts import FastPart
from azr.model.hardware import (
    choose_device,
    choose_kernels,
    choose_precision,
    keep_freed_memory,
    limit_kernel_caches,
)
from azr.model.lora import merged_weights
from azr.model.norms import use_fused_norms
from azr.model.towers import UnloadedTowers
from azr.model.vocabulary import Vocabulary
from azr.model.weights import load_weights

_PROCESSOR_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)


class LogitForm(NamedTuple):
    """What a model does to its output head's products, to make them logits."""

    divisor: float = 1.0
    cap: float | None = None

    def of(self, products: Tensor) -> Tensor:
        logits = products.float()
        return soft_cap(logits if self.divisor == 1 else logits / self.divisor, self.cap)


@dataclass
class Policy:
    """A causal language model with its vocabulary, device and precision.

    It is loaded on the CPU, in its stored dtype. `settle` or FSDP then moves it to its device.
    """

    model: PreTrainedModel
    vocabulary: Vocabulary
    device: torch.device
    precision: torch.dtype = torch.float32
    source_dtype: torch.dtype = torch.float32
    revision: str | None = None
    kernels: str = "plain"  # see `choose_kernels`
    fused_norms: FastPart | None = None
    towers: UnloadedTowers | None = None

    @classmethod
    def load(cls, config: ModelConfig, with_weights: bool = True, needs_head: bool = True) -> Self:
        """Load the model. Without weights it takes no memory, and FSDP's first rank sends them."""
        logging.disable_progress_bar()
        device, vocabulary = choose_device(config.device), Vocabulary.load(config)
        if device.type == "cpu":
            keep_freed_memory()
            limit_kernel_caches()
        model = load_weights(config, with_weights, needs_head)
        towers = UnloadedTowers.of(model, config) if with_weights else None
        choose_attention(model)
        freeze_other_modalities(model)
        precision = choose_precision(config.precision, device)
        kernels = choose_kernels(config.kernels, device)
        parts = (model.eval(), vocabulary, device, precision, model.dtype, config.revision, kernels)
        return cls(*parts, towers=towers)

    def load_peer(self, config: ModelConfig, key: str, with_weights: bool) -> Self:
        """Load another model that uses this one's token ids. `key` is the option that names it."""
        needs_head = key != "critic.path"  # a critic gets a value head in its place
        try:
            peer = self.load(
                replace(config, precision=self.precision_name), with_weights, needs_head
            )
        except UserError as error:
            raise UserError(str(error).replace("model.path", key)) from None
        ours, theirs = (policy.vocabulary.tokenizer.get_vocab() for policy in (self, peer))
        our_size, their_size = (p.model.config.get_text_config().vocab_size for p in (self, peer))
        differs = any(theirs.get(token, number) != number for token, number in ours.items())
        if differs or their_size < our_size:
            raise UserError(f"{key}={config.path} does not have the tokens of model.path.")
        return peer

    def with_value_head(self) -> Self:
        """Replace the output head by a value head. It starts at zero, a neutral baseline."""
        head = nn.Linear(self.model.get_output_embeddings().in_features, 1)
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        self.model.set_output_embeddings(head)
        return self

    def freeze_embeddings(self) -> None:
        self.model.get_input_embeddings().requires_grad_(False)
        self.model.get_output_embeddings().requires_grad_(False)

    def cast(self, module: nn.Module) -> None:
        """Cast trained weights to float32, and frozen ones to the dtype that they compute in."""
        for parameter in module.parameters():
            dtype = torch.float32 if parameter.requires_grad else self.precision
            if parameter.dtype != dtype:
                parameter.data = parameter.data.to(dtype)

    def settle(self) -> Self:
        """Cast the model and move it to its device, for use without FSDP."""
        self.cast(self.model)
        self.model.to(self.device)
        if self.device.type == "cpu":
            use_cpu_linears(self.model)
        self.fuse_norms()
        return self

    def fuse_norms(self) -> None:
        if self.device.type == "cpu" or self.kernels == "cuda":
            self.fused_norms = use_fused_norms(self.model, self.device)

    @property
    def packs(self) -> bool:
        """Whether the model takes packed rows, in which sequences share their prompts."""
        return bool(self.model.config._attn_implementation == PACKED_ATTENTION)

    @cached_property
    def batches(self) -> bool:
        """Whether the model takes several sequences a pass, and `logits_of` gives its logits."""
        return can_batch(self.model.config.to_dict())

    @cached_property
    def logit_form(self) -> LogitForm:
        text = self.model.config.get_text_config()
        cap = getattr(text, "final_logit_softcapping", None)
        return LogitForm(getattr(text, "logits_scaling", 1.0), cap)

    def states_of(self, ids: Tensor, positions: Tensor, layout: AttentionLayout) -> Tensor:
        """Return the last hidden state of each token of a packed row."""
        output = self.model.base_model(
            input_ids=ids[None], position_ids=positions[None].long(), use_cache=False, layout=layout
        )
        return output.last_hidden_state[0]

    @cached_property
    def _keeps_logits(self) -> bool:
        return "logits_to_keep" in inspect.signature(self._model_class.forward).parameters

    def logits_at(self, places: torch.Tensor, **inputs: Any) -> Any:
        """Run the model's own forward pass, with logits only for these indices in the row."""
        if self._keeps_logits:
            return self.model(**inputs, logits_to_keep=places)
        output = self.model(**inputs)
        output.logits = output.logits[:, places]
        return output

    def logits_of(self, states: Tensor) -> Tensor:
        """Apply the output head to the last hidden states of a model that batches."""
        return self.logit_form.of(self.model.get_output_embeddings()(states))

    @property
    def precision_name(self) -> str:
        return str(self.precision).removeprefix("torch.")

    @property
    def _model_class(self) -> Any:
        """The model's original class. FSDP may have put a subclass in its place."""
        return next(c for c in type(self.model).__mro__ if not c.__name__.startswith("FSDP"))

    def hardware(self) -> dict[str, str]:
        on_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if on_gpu else str(self.device)
        return {"device": name, "precision": self.precision_name}

    def autocast(self, keeps_casts: bool = True) -> torch.autocast:
        is_narrow = self.precision != torch.float32
        return torch.autocast(self.device.type, torch.bfloat16, is_narrow, keeps_casts)

    def export(self, folder: Path | None) -> None:
        """Write a model that transformers loads alone, in the source's dtype.

        Under FSDP the other ranks call this too, with no folder.
        """
        generator = torch.Generator().manual_seed(0)
        # Rounding to the dtype that the model computed in gives exactly the weights that ran.
        exact = self.source_dtype in (self.precision, torch.float32)
        if hasattr(self.model, "peft_config") and self.source_dtype != torch.float32:
            exact = False  # the adapter ran apart from the weights that it is merged into

        def narrow(weight: torch.Tensor) -> torch.Tensor:
            if exact:
                return weight.to(self.source_dtype)
            return round_without_bias(weight.float(), self.source_dtype, generator)

        weights = {}
        for name, weight in merged_weights(self.model):  # every rank takes part in gathering
            if folder:
                weights[name] = narrow(weight.cpu())
        if folder is None:
            return
        self._save_weights(weights, folder)
        # Its `save_pretrained` refuses settings that many published models have.
        self._generation_settings().to_json_file(folder / "generation_config.json")
        self.vocabulary.tokenizer.save_pretrained(folder)
        if self.towers or _is_multimodal(self.model):
            self._copy_processor(folder)

    def _save_weights(self, weights: dict[str, Tensor], folder: Path) -> None:
        config = copy.deepcopy(self.model.config)
        with torch.device("meta"):
            plain: Any = self._model_class._from_config(config, attn_implementation="eager")
        plain.generation_config = GenerationConfig()
        names = plain.state_dict().keys()
        tensors = weights | {n: b.cpu() for n, b in self.model.named_buffers() if n in names}
        plain.load_state_dict(tensors, strict=False, assign=True)
        if names - tensors.keys():  # else the source's head is its own, whatever its config says
            plain.tie_weights()
        if self.towers:
            plain._weight_conversions = self.model._weight_conversions  # to the source's names
            self.towers.save_with(plain, tensors, folder)
        else:
            plain.save_pretrained(folder)

    def _generation_settings(self) -> GenerationConfig:
        """Return the source's settings, with every token that ended a reply in training."""
        settings: Any = copy.deepcopy(self.model.generation_config)
        ends = settings.eos_token_id
        ends = [ends] if isinstance(ends, int) else list(ends or [])
        if added := sorted(self.vocabulary.end_tokens - {*ends}):
            settings.eos_token_id = [*ends, *added]
        return settings

    def _copy_processor(self, folder: Path) -> None:
        """Copy the image processor's settings, without which servers refuse a multimodal model."""
        for name in _PROCESSOR_FILES:
            with suppress(OSError):  # it may have only some of them
                if file := cached_file(str(self.model.name_or_path), name, revision=self.revision):
                    shutil.copyfile(file, folder / name)


def _is_multimodal(model: PreTrainedModel) -> bool:
    return model.config.get_text_config() is not model.config


def freeze_other_modalities(model: PreTrainedModel) -> None:
    """Freeze all but the language model.

    No text reaches a vision tower, so it needs no float32 copy, optimiser or adapter.
    """
    if _is_multimodal(model):
        model.requires_grad_(False)
        model.get_decoder().requires_grad_(True)
        model.get_output_embeddings().requires_grad_(True)


def round_without_bias(weight: Tensor, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    """Round stochastically: to one of the two neighbouring values, the nearer one more often.

    RL moves most weights by less than half a bfloat16 step, so rounding to the nearest would put
    them back where they began. This keeps the update on average, and exact values as they are.
    """
    nearest = weight.to(dtype)
    error = weight - nearest.float()
    other = nearest.nextafter(torch.inf * error.sign().to(dtype))
    chance = error / (other.float() - nearest.float())  # NaN if exact, which keeps `nearest`
    return torch.where(torch.rand(weight.shape, generator=generator) < chance, other, nearest)
