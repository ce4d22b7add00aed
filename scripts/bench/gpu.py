"""The GPU tests, and then a step on random weights of Qwen2.5-0.5B's shape.

It needs only torch and transformers, and downloads nothing. The peer is transformers' `generate`
and a plain backward pass over padded rows, on the same tokens.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2Config

from azr.config.schema import AlgorithmConfig, Config, LearnerConfig, SamplerConfig
from azr.data.bundled import bundled
from azr.learner.learner import Learner
from azr.model.attention import PACKED_ATTENTION
from azr.model.hardware import choose_precision
from azr.model.policy import Policy
from azr.model.vocabulary import Vocabulary
from azr.rl.batch import TrainSample
from azr.sampler.torch_engine import TorchEngine
from azr.types import Episode, Request

ROOT = Path(__file__).resolve().parents[2]
TEST_SECONDS = 420


def run_tests() -> str:
    if missing := [name for name in ("pytest", "hypothesis") if not find_spec(name)]:
        return f"skipped: {missing[0]} is not installed"
    folders = [f"tests/{name}" for name in ("sampler", "learner", "cluster")]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-k", "not mps", *folders]
    try:
        return (
            "failed"
            if subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS).returncode
            else "passed"
        )
    except subprocess.TimeoutExpired:
        return f"stopped after {TEST_SECONDS} s"


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """Of its second run."""
    for _ in range(2):
        began = time.perf_counter()
        work()
        torch.ones(1, device=device).item()  # waits for the device
    return time.perf_counter() - began


def benchmark(
    device: torch.device, layers: int, prompts: int, samples: int, length: int
) -> dict[str, float]:
    """Prompts have twice a reply's `length`."""
    shape = {
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
    }
    architecture = Qwen2Config.from_dict(
        shape | {"num_hidden_layers": layers, "tie_word_embeddings": True}
    )
    model: Any = AutoModelForCausalLM.from_config(architecture).to(device)
    vocabulary = Vocabulary(
        AutoTokenizer.from_pretrained(bundled("models/smoke")), frozenset(), 0, 1 << 15
    )
    policy = Policy(model, vocabulary, device, choose_precision("auto", device))
    ids = torch.randint(architecture.vocab_size, (prompts, 2 * length))
    rows = torch.empty(0)

    def plain_sample() -> None:
        nonlocal rows
        with policy.autocast():
            given = ids.repeat_interleave(samples, 0).to(device)
            rows = model.generate(
                given,
                attention_mask=torch.ones_like(given),
                do_sample=True,
                top_k=0,
                max_new_tokens=length,
            )

    def plain_learn() -> None:
        for group in rows.split(samples):
            with policy.autocast():
                logits = model(group[:, :-1], logits_to_keep=length, use_cache=False).logits
            torch.nn.functional.cross_entropy(
                logits.flatten(0, 1).float(), group[:, -length:].flatten()
            ).backward()
        model.zero_grad()

    figures = {
        "peer_sampling": seconds_of(plain_sample, device),
        "peer_learning": seconds_of(plain_learn, device),
    }

    model.set_attn_implementation(PACKED_ATTENTION)
    config = Config(
        algorithm=AlgorithmConfig(entropy_bonus=0),
        learner=LearnerConfig(lr=0, micro_batch_tokens=8192),
    )
    engine, learner = TorchEngine(policy, SamplerConfig()), Learner(config, policy)
    requests = [Request(tuple(row), samples, length, n) for n, row in enumerate(ids.tolist())]
    batch: list[TrainSample] = []

    def sample() -> None:
        batch.clear()
        engine.add(list(enumerate(requests)))
        while engine.busy:
            for n, replies in engine.step():
                episodes = (Episode.from_reply(requests[n].prompt, r, 0, str(n)) for r in replies)
                batch.extend(
                    TrainSample(episode, advantages=torch.ones(length)) for episode in episodes
                )

    figures["sampling"] = seconds_of(sample, device)
    figures["learning"] = seconds_of(
        lambda: figures.update(logprob_gap=learner.update(batch, 1)["learner/logprob_gap"]),
        device,
    )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="try a tiny benchmark without a GPU")
    if parser.parse_args().cpu:
        tests, name, figures = "skipped", "cpu", benchmark(torch.device("cpu"), 1, 2, 2, 4)
    elif torch.cuda.is_available():
        tests, name = run_tests(), torch.cuda.get_device_name()
        figures = benchmark(torch.device("cuda"), 24, 16, 8, 256)
    else:
        print(json.dumps({"skipped": "there is no CUDA device"}))
        return
    print(f"{name}; tests {tests}\n{'seconds':10}{'azr':>8}{'plain':>8}")
    for phase in ("sampling", "learning"):
        print(f"{phase:10}{figures[phase]:8.2f}{figures[f'peer_{phase}']:8.2f}")
    ratio = (figures["peer_sampling"] + figures["peer_learning"]) / (
        figures["sampling"] + figures["learning"]
    )
    print(json.dumps({"device": name, "tests": tests, **figures, "ratio": round(ratio, 2)}))
    sys.exit(tests.startswith(("failed", "stopped")))


if __name__ == "__main__":
    main()
