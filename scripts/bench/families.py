"""Each family's batched step against one sequence at a time: a small random model, 8 x 8."""

import argparse
import json
import time
from dataclasses import replace
from random import Random
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from azr.config.schema import AlgorithmConfig, Config, LearnerConfig, ModelConfig
from azr.data.bundled import bundled
from azr.learner.learner import Learner
from azr.model.attention import choose_attention
from azr.model.hardware import choose_device, choose_kernels, choose_precision, keep_freed_memory
from azr.model.policy import Policy
from azr.model.vocabulary import Vocabulary
from azr.rl.batch import TrainSample
from azr.sampler.torch_engine import TorchEngine
from azr.types import Episode, Request

PROMPTS, SAMPLES, PROMPT_TOKENS, REPLY_TOKENS = 8, 8, 127, 32
SIZES = {
    "vocab_size": 4096,
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "bos_token_id": None,
    "eos_token_id": 0,
    "pad_token_id": None,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "mistral": {"sliding_window": 96},
    "gemma2": {"sliding_window": 96},
    "gemma3_text": {"sliding_window": 96},
    "phi3": {},
    "olmo2": {},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "smollm3": {},
    "olmo3": {"sliding_window": 96},
    "granite": {},
    "gemma4_text": {
        "sliding_window": 96,
        "global_head_dim": 128,
        "hidden_size_per_layer_input": 32,
        "vocab_size_per_layer_input": 4096,
    },
    "qwen3_5_text": {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
    "lfm2": {"layer_types": ["conv", "conv", "full_attention", "conv"]},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 384},
}


def step_seconds(family: str, packed: bool, device: torch.device, precision: torch.dtype) -> float:
    """Time the second of two steps."""
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, **SIZES, **FAMILIES[family]),
        attn_implementation="eager" if family == "gemma2" else "sdpa",  # SDPA has no softcap
    )
    if packed:
        choose_attention(model)
    vocabulary = Vocabulary.load(ModelConfig(str(bundled("models/smoke"))))
    policy = Policy(model, replace(vocabulary, end_tokens=frozenset()), device, precision)
    policy.kernels, policy.batches = choose_kernels("auto", device), packed
    config = Config(
        algorithm=AlgorithmConfig(entropy_bonus=0), learner=LearnerConfig(micro_batch_tokens=512)
    )
    learner, engine, random = (
        Learner(config, policy),
        TorchEngine(policy, config.sampler),
        Random(0),
    )
    prompts = [tuple(random.choices(range(1, 4096), k=PROMPT_TOKENS)) for _ in range(PROMPTS)]
    for step in (1, 2):
        began, batch = time.perf_counter(), []
        engine.add([(n, Request(p, SAMPLES, REPLY_TOKENS, n)) for n, p in enumerate(prompts)])
        while engine.busy:
            for number, replies in engine.step():
                episodes = [Episode.from_reply(prompts[number], r, 0, str(number)) for r in replies]
                batch += [TrainSample(e, advantages=torch.ones(REPLY_TOKENS)) for e in episodes]
        learner.update(batch, step)
        engine.end_update(step)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16"))
    device = choose_device("auto")
    precision, ratios = choose_precision(parser.parse_args().precision, device), {}
    keep_freed_memory()
    print(f"{precision!s:16}{'batch, s':>10}{'plain, s':>10}{'ratio':>8}")
    for family in FAMILIES:
        packed, plain = (step_seconds(family, p, device, precision) for p in (True, False))
        ratios[family] = round(plain / packed, 2)
        print(f"{family:16}{packed:10.2f}{plain:10.2f}{ratios[family]:8.2f}")
    print(json.dumps({"ratio": min(ratios.values())} | ratios))


if __name__ == "__main__":
    main()
