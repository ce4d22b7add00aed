"""Model folders of real sizes, with random weights and made-up words, so nothing is downloaded."""

from itertools import chain, islice, product
from string import ascii_lowercase
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from scripts.bench.speed.limit import DEVICE

_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers")
_HEADS = ("num_attention_heads", "num_key_value_heads")
SHAPES = {  # of SmolLM2-135M and Qwen2.5-1.5B
    "135M": dict(zip(_SIZES + _HEADS, (49_152, 576, 1536, 30, 9, 3), strict=True)),
    "1.5B": dict(zip(_SIZES + _HEADS, (151_936, 1536, 8960, 28, 12, 2), strict=True)),
}
_END = "<end>"


def write(folder: str, name: str, changes: dict[str, int]) -> str:
    settings: dict[str, Any] = {"tie_word_embeddings": True, "eos_token_id": 0, "pad_token_id": 0}
    config = LlamaConfig.from_dict(SHAPES[name] | changes | settings | {"bos_token_id": None})
    with torch.device(DEVICE):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    words = ("Ġ" + "".join(letters) for letters in product(ascii_lowercase, repeat=4))
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())  # so that any other text can be spelled
    tokens = islice(chain([_END], letters, words), config.vocab_size)
    ids = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, [], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=_END, pad_token=_END)
    wrapped.save_pretrained(folder)
    return folder
