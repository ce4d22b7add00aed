"""LoRA adapters, by peft. The model keeps its class, so everything else treats it as before."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from azr.config.schema import LoraConfig
from azr.errors import UserError


def add_adapter(model: Any, config: LoraConfig, seed: int) -> None:
    """Freeze the model, and train an adapter in its place. Rank 0 leaves it as it is."""
    if not config.rank:
        return
    import peft

    adapter = peft.LoraConfig(
        r=config.rank,
        task_type="CAUSAL_LM",
        base_model_name_or_path=model.name_or_path or None,
        lora_alpha=config.alpha,
        target_modules=config.targets or "all-linear",
        exclude_modules=["lm_head", "embed_tokens"] if config.targets else None,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)  # every rank must draw the same
        try:
            peft.inject_adapter_in_model(adapter, model)
        except ValueError as error:
            raise UserError(f"learner.lora.targets: {str(error).splitlines()[0]}") from None


def merged_weights(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Whole weights under the source model's names. Under FSDP, every rank must take them all."""
    for name, parameter in model.named_parameters():
        if ".lora_" in name:
            continue
        weight = whole(parameter)
        owner, is_adapted, _ = name.partition(".base_layer.weight")
        if is_adapted:
            layer: Any = model.get_submodule(owner)
            down, up = (whole(part["default"].weight) for part in (layer.lora_A, layer.lora_B))
            change = layer.scaling["default"] * up @ down
            weight = weight.float() + (change.T if layer.fan_in_fan_out else change)
        yield name.replace(".base_layer", ""), weight


def save_adapter(model: Any, folder: Path | None) -> None:
    """In peft's format. Under FSDP the other ranks call this too, with no folder."""
    weights = {
        f"base_model.model.{name.replace('.default', '')}": whole(parameter).cpu().contiguous()
        for name, parameter in model.named_parameters()
        if ".lora_" in name
    }
    if folder:
        model.peft_config["default"].save_pretrained(folder)
        save_file(weights, folder / "adapter_model.safetensors")


def whole(parameter: Any) -> Tensor:
    parameter = parameter.detach()
    if not hasattr(parameter, "full_tensor"):
        return parameter
    return parameter.to(parameter.device_mesh.device_type).full_tensor()
