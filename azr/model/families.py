"""What azr can do with a model, judged from its `config.json` before any weight is downloaded."""

from collections.abc import Mapping
from typing import Any, NoReturn

from azr.errors import UserError

Architecture = Mapping[str, Any]

# Families whose layers have the same names in vLLM, which ignores an adapter with other names.
_TAKE_ADAPTERS = ("llama", "qwen2", "qwen3", "mistral", "gemma2", "gemma3_text", "phi3")
# Families that take packed rows. The tests check each against the unpacked path.
_PACKED = (
    *_TAKE_ADAPTERS,
    *("gemma3", "gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"),
    *("granite", "olmo2", "olmo3", "smollm3", "mixtral", "qwen3_moe"),
)
# Families that cannot be packed, mostly because some layers keep a state, but take padded batches.
# The tests check each against one sequence at a time.
_PADDED = (
    *("qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text", "qwen3_next"),
    *("lfm2", "lfm2_moe", "granitemoehybrid", "gpt_oss"),
)
_WITHOUT_KV_CACHE = ("mamba", "mamba2", "falcon_mamba", "recurrent_gemma", "rwkv", "xlstm")


def can_pack(architecture: Architecture) -> bool:
    """Whether the model takes packed rows, in which sequences share their prompts."""
    text = architecture.get("text_config") or architecture
    rope = text.get("rope_parameters") or text.get("rope_scaling") or {}
    # LongRoPE chooses its frequencies by the longest sequence in a pass, and so for all of them.
    is_longrope = rope.get("rope_type", rope.get("type")) in ("longrope", "su")
    is_causal = text.get("use_bidirectional_attention") in (None, False, "vision")
    return architecture.get("model_type") in _PACKED and is_causal and not is_longrope


def can_batch(architecture: Architecture) -> bool:
    """Whether the model takes several sequences a pass, packed or padded."""
    return can_pack(architecture) or architecture.get("model_type") in _PADDED


def refuse_sequence_parallel() -> NoReturn:
    raise UserError(
        f"learner.sequence_parallel needs a model of one of these types, without LongRoPE: "
        f"{', '.join(_PACKED)}."
    )


def takes_adapter(architecture: Architecture) -> bool:
    """Whether vLLM can be sent a LoRA adapter. If not, it is sent the merged weights."""
    return architecture.get("model_type") in _TAKE_ADAPTERS


def refuse_untrainable(path: str, architecture: Architecture, sampler: str) -> None:
    if reason := _why_untrainable(architecture, sampler):
        raise UserError(f"model.path={path} ({architecture.get('model_type')}) {reason}")


def _why_untrainable(architecture: Architecture, sampler: str) -> str | None:
    kind, classes = architecture.get("model_type"), architecture.get("architectures") or []
    if quantization := architecture.get("quantization_config"):
        method = quantization.get("quant_method", "bitsandbytes")
        return f"is quantized with {method}, and cannot be trained. Choose the unquantized model."
    if architecture.get("is_encoder_decoder") or any("MaskedLM" in name for name in classes):
        return "is not a causal language model. Choose a decoder-only one."
    if kind in _WITHOUT_KV_CACHE and sampler == "torch":
        return "keeps no KV cache, which sampler=torch needs. Choose a transformer."
    if not kind or "auto_map" in architecture or any("ForCausalLM" in name for name in classes):
        return None
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return "does not load with AutoModelForCausalLM. Choose a text-only version of the model."
    return None
