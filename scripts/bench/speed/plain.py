"""The peers that are no trainers: transformers alone, and vLLM alone."""

import os
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from azr.sampler.vllm_engine import environment
from scripts.bench.speed.limit import DEVICE, wait_for_device
from scripts.bench.speed.workload import LEARNING_RATE, Workload


def transformers_step(work: Workload, rows_a_pass: int, steps: int) -> dict[str, float]:
    """`generate` on weights in the workload's precision, and cross-entropy on float32 ones."""
    dtype, length = getattr(torch, work.precision), work.reply_tokens
    sampler, learner = (
        AutoModelForCausalLM.from_pretrained(work.model, dtype=its).to(DEVICE)
        for its in (dtype, torch.float32)
    )
    optimizer = torch.optim.AdamW(learner.parameters(), LEARNING_RATE, fused=True)
    prompts = torch.tensor(_prompts(work), device=DEVICE).repeat_interleave(work.samples, 0)
    settings = {"do_sample": True, "top_k": 0, "min_new_tokens": length, "max_new_tokens": length}
    for _ in range(steps):
        began = time.perf_counter()
        rows = sampler.generate(prompts, attention_mask=torch.ones_like(prompts), **settings)
        wait_for_device()
        sampled = time.perf_counter()
        for part in rows.split(rows_a_pass):
            with torch.autocast(DEVICE, dtype, enabled=dtype != torch.float32):
                logits = learner(part[:, :-1], logits_to_keep=length, use_cache=False).logits
            targets = part[:, -length:].flatten()
            torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
        wait_for_device()
    learning = time.perf_counter() - sampled
    return {"sampling": sampled - began, "learning": learning, "tokens": rows.numel()}


def vllm_sampling(work: Workload, steps: int, **options: Any) -> dict[str, float]:
    os.environ.update(environment())
    from vllm import LLM, SamplingParams

    engine = LLM(
        work.model,
        dtype=work.precision,
        max_model_len=work.prompt_tokens + work.reply_tokens,
        max_num_seqs=work.prompts * work.samples,
        skip_tokenizer_init=True,
        **options,
    )
    prompts = [{"prompt_token_ids": prompt} for prompt in _prompts(work)]
    settings = SamplingParams(
        n=work.samples, max_tokens=work.reply_tokens, ignore_eos=True, logprobs=0, detokenize=False
    )
    for _ in range(steps):
        engine.reset_prefix_cache()
        began = time.perf_counter()
        results = engine.generate(prompts, settings, use_tqdm=False)
    tokens = sum(work.prompt_tokens + len(x.token_ids) for one in results for x in one.outputs)
    return {"sampling": time.perf_counter() - began, "tokens": tokens}


def _prompts(work: Workload) -> list[list[int]]:
    tokenizer: Any = AutoTokenizer.from_pretrained(work.model)
    return [tokenizer.encode(text) for text in work.texts(tokenizer)]
