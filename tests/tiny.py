"""Real architectures with small random weights."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from azr.model.attention import choose_attention
from azr.model.policy import Policy, freeze_other_modalities
from azr.model.vocabulary import Vocabulary
from tests.helpers import SMOKE_MODEL

TOKENIZER = AutoTokenizer.from_pretrained(SMOKE_MODEL)

NEEDS = {
    name: [pytest.mark.gpu, pytest.mark.skipif(not found, reason=f"no {name} device")]
    for name, found in (
        ("cuda", torch.cuda.is_available()),
        ("mps", torch.backends.mps.is_available()),
    )
}
# Each device with a choice of kernels. tests/test_fast_path.py has CUDA's own.
PATHS = [
    pytest.param("cpu", "plain", id="cpu"),
    pytest.param("cpu", "reference", id="reference"),
    *(pytest.param(name, "reference", id=name, marks=marks) for name, marks in NEEDS.items()),
]


# What a family needs beside the usual sizes. Softcaps are low enough to matter.
FAMILIES = {
    "mistral": {"sliding_window": 8},
    "gemma2": {"sliding_window": 8, "attn_logit_softcapping": 0.3, "final_logit_softcapping": 3.0},
    "gemma3_text": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "gemma3": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "phi3": {"sliding_window": 5},
    "olmo2": {},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "smollm3": {"no_rope_layers": [1, 0]},
    "olmo3": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "granite": {"logits_scaling": 2.0, "attention_multiplier": 0.2, "residual_multiplier": 0.5},
    "gemma4_text": {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "sliding_window": 8,
        "global_head_dim": 16,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": 800,
        "final_logit_softcapping": 3.0,
    },
}
# Families with layers that keep a state, and so cannot be packed.
HYBRIDS = {
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_multiple_of": 16},
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
_LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_SHARED_EXPERT = {"shared_expert_intermediate_size": 32}
PADDED = HYBRIDS | {
    "qwen3_5_moe_text": HYBRIDS["qwen3_5_text"] | _EXPERTS | _SHARED_EXPERT,
    "qwen3_next": HYBRIDS["qwen3_5_text"] | _EXPERTS | _SHARED_EXPERT,
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1} | _EXPERTS,
    "granitemoehybrid": _LOCAL_EXPERTS
    | {"layer_types": ["mamba", "attention"], "logits_scaling": 2.0}
    | {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
    | {"shared_intermediate_size": 32},
    "gpt_oss": {"sliding_window": 8} | _LOCAL_EXPERTS,
}
PACKED = ["llama", "qwen2", "qwen3", *FAMILIES, "gemma4", "gemma4_unified"]
ARCHITECTURES = [*PACKED, *PADDED, "gpt2"]  # the last runs one sequence at a time


def tiny_config(architecture, vocabulary=800, **settings):
    """`gemma3` and `qwen3_5` are multimodal. The Gemma 4s have such a config, without towers."""
    if architecture in ("gemma4", "gemma4_unified"):
        own = FAMILIES["gemma4_text"] | {"pad_token_id": 0, "use_bidirectional_attention": "vision"}
        text = tiny_config(f"{architecture}_text", vocabulary, **own | settings)
        return AutoConfig.for_model(architecture, text_config=text, initializer_range=0.2)
    if architecture in ("qwen3_5", "qwen3_5_moe"):
        text = tiny_config(f"{architecture}_text", vocabulary, **settings)
        vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
        vision |= {"out_hidden_size": 32, "patch_size": 2, "num_position_embeddings": 4}
        parts = {"text_config": text.to_dict(), "vision_config": vision}
        return AutoConfig.for_model(
            architecture, **parts, tie_word_embeddings=text.tie_word_embeddings
        )
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if architecture != "gpt2":
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    tokens = {
        "vocab_size": vocabulary,
        "bos_token_id": None,
        "eos_token_id": 0,
        "pad_token_id": None,
    }
    own = (FAMILIES | PADDED).get(architecture, {})
    if "vocab_size_per_layer_input" in own:
        own = own | {"vocab_size_per_layer_input": vocabulary}
    text = sizes | tokens | {"initializer_range": 0.2} | own | settings
    if architecture != "gemma3":
        return AutoConfig.for_model(architecture, **text)
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    return AutoConfig.for_model(
        architecture,
        text_config=text,
        vision_config=vision,
        mm_tokens_per_image=4,
        initializer_range=0.2,
    )


def tiny_policy(architecture="llama", device="cpu", kernels="plain", **settings):
    """A policy, and a copy of its model that runs on transformers' plainest attention."""
    torch.manual_seed(0)
    config = tiny_config(architecture, **settings)
    model = AutoModelForCausalLM.from_config(config).to(device)
    freeze_other_modalities(model)
    plain = copy.deepcopy(model).eval()
    plain.set_attn_implementation("eager")
    choose_attention(model)
    vocabulary = Vocabulary.of(TOKENIZER, config)
    return Policy(model, vocabulary, torch.device(device), kernels=kernels), plain


def tiny_folder(path, architecture="llama", **settings):
    """The same as a folder that anything can load."""
    tiny_policy(architecture, **settings)[1].save_pretrained(path)
    TOKENIZER.save_pretrained(path)
    return str(path)


def plain_logprobs(model, prompt, tokens, temperature=1.0):
    """The whole distribution at each reply position, by the most ordinary route."""
    ids = torch.tensor([[*prompt, *tokens]], device=model.device)
    logits = model(input_ids=ids, use_cache=False).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)


def chosen(logprobs, tokens):
    return logprobs[range(len(tokens)), list(tokens)]
