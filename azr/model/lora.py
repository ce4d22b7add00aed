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
    """Freeze the model, and add a trainable adapter. Do nothing if the LoRA rank is 0."""
    if not config.rank:
        return
    import peft

    # Layers that are already frozen, such as a vision tower's, get no adapter.
    frozen = [
        name
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and not module.weight.requires_grad
    ]
    adapter = peft.LoraConfig(
        r=config.rank,
        task_type="CAUSAL_LM",
        base_model_name_or_path=model.name_or_path or None,
        lora_alpha=config.alpha,
        target_modules=config.targets or "all-linear",
        exclude_modules=[*frozen, "lm_head", "embed_tokens"] if config.targets else frozen or None,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)  # every rank must draw the same initial weights
        try:
            peft.inject_adapter_in_model(adapter, model)
        except ValueError as error:
            raise UserError(f"learner.lora.targets: {str(error).splitlines()[0]}") from None
    for name, module in model.named_modules():
        is_known = isinstance(module, peft.tuners.lora.Linear | peft.tuners.lora.ParamWrapper)
        if isinstance(module, peft.tuners.lora.LoraLayer) and not is_known:
            raise UserError(f"learner.lora.targets: {name} is not a linear layer. Leave it out.")


def merged_weights(model: Any) -> Iterator[tuple[str, Tensor]]:
    """Yield the full weights, with any adapter merged in, under the source model's names.

    Under FSDP, every rank must consume the whole iterator.
    """
    # Adapters are found by the parameter that they change. In a mixture of experts, one module has
    # several such parameters, and peft nests one wrapper for each.
    adapters = {
        id(getattr(layer.get_base_layer(), getattr(layer, "parameter_name", "weight"))): layer
        for layer in model.modules()
        if hasattr(layer, "lora_A")
    }
    for name, parameter in model.named_parameters():
        if ".lora_" in name:
            continue
        weight = whole(parameter)
        if id(parameter) in adapters:
            weight = weight.float() + _lora_delta(adapters[id(parameter)], weight)
        yield name.replace(".base_layer", ""), weight


def _lora_delta(layer: Any, weight: Tensor) -> Tensor:
    """Return what an adapter adds to its weight. peft's own merge cannot take FSDP's shards."""
    down, up = (whole(part["default"].weight) for part in (layer.lora_A, layer.lora_B))
    if weight.ndim == 2:
        change = layer.scaling["default"] * up @ down
        return change.T if layer.fan_in_fan_out else change
    experts = len(weight)
    down, up = down.unflatten(0, (experts, -1)), up.unflatten(1, (-1, experts)).permute(2, 0, 1)
    change = layer.scaling["default"] * up @ down
    return change.mT if getattr(layer.get_base_layer(), "is_transposed", False) else change


def save_adapter(model: Any, folder: Path | None) -> None:
    """Save the adapter in peft's format. Under FSDP the other ranks call this with no folder."""
    weights = {
        f"base_model.model.{name.replace('.default', '')}": whole(parameter).cpu().contiguous()
        for name, parameter in model.named_parameters()
        if ".lora_" in name
    }
    if folder:
        model.peft_config["default"].save_pretrained(folder)
        save_file(weights, folder / "adapter_model.safetensors")


def whole(parameter: Any) -> Tensor:
    """Return the full tensor, gathered from all ranks if FSDP shards it."""
    parameter = parameter.detach()
    if not hasattr(parameter, "full_tensor"):
        return parameter
    return parameter.to(parameter.device_mesh.device_type).full_tensor()
