"""Real architectures with small random weights."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from azr.model.attention import PACKED_ATTENTION, can_pack
from azr.model.policy import Policy
from azr.model.vocabulary import Vocabulary
from tests.helpers import SMOKE_MODEL

TOKENIZER = AutoTokenizer.from_pretrained(SMOKE_MODEL)

# The last two take the plain path; gemma2 also caps its logits and has a sliding window.
ARCHITECTURES = ["llama", "qwen2", "qwen3", "gpt2", "gemma2"]

DEVICES = [
    "cpu",
    *(
        pytest.param(
            name, marks=[pytest.mark.gpu, pytest.mark.skipif(not found, reason=f"no {name} device")]
        )
        for name, found in (
            ("cuda", torch.cuda.is_available()),
            ("mps", torch.backends.mps.is_available()),
        )
    ),
]


def tiny_policy(architecture="llama", device="cpu", vocabulary=800, **settings):
    """A policy, and a copy of its model that runs on transformers' own attention."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if architecture != "gpt2":
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    if architecture == "gemma2":
        sizes |= {"sliding_window": 8}
    tokens = {
        "vocab_size": vocabulary,
        "bos_token_id": None,
        "eos_token_id": 0,
        "pad_token_id": None,
    }
    config = AutoConfig.for_model(
        architecture, **(sizes | tokens | {"initializer_range": 0.2} | settings)
    )
    model = AutoModelForCausalLM.from_config(config).to(device)
    plain = copy.deepcopy(model).eval()
    if can_pack(config):
        model.set_attn_implementation(PACKED_ATTENTION)
    return Policy(model, Vocabulary.of(TOKENIZER, config), torch.device(device)), plain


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
