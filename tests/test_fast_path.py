"""The GPU's path: what it waits for, its shapes, and its kernels' trials and fallbacks."""

from dataclasses import replace
from random import Random

import pytest
import torch

from azr.config.schema import AlgorithmConfig, SamplerConfig
from azr.learner import head
from azr.learner.learner import Learner
from azr.model.tree_attention import MaskedLayout
from azr.sampler.paged import attention, step
from azr.sampler.torch_engine import TorchEngine
from azr.types import Episode, Request
from scripts.bench.speed import random_model
from scripts.bench.speed.ours import step as ours_step
from scripts.bench.speed.plain import transformers_step
from scripts.bench.speed.workload import Workload
from tests.helpers import ROOT, sample
from tests.learner.batches import (
    TEMPERATURE,
    config_for,
    episode,
    gradient_of_update,
    plain_gradient,
    teach,
    uneven_batch,
)
from tests.stand_ins import replace_flex, stand_in_for_cuda
from tests.tiny import NEEDS, chosen, plain_logprobs, tiny_policy
from tests.watching import Watch

ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
ALL_IN_USE = {
    "attention in training": "flex_attention",
    "the output head": "torch.compile",
    "attention in prefill": "flex_attention",
    "attention in decoding": "Triton",
    "the decoding step": "CUDA graphs",
}


@pytest.fixture
def like_cuda(monkeypatch):
    stand_in_for_cuda(monkeypatch)


def endless(architecture="llama", device="cpu", kernels="reference", **settings):
    policy, plain = tiny_policy(architecture, device, kernels, **settings)
    policy.vocabulary = replace(policy.vocabulary, end_tokens=frozenset())
    return policy, plain


def requests_of(*sizes, seed=0):
    """Each size is the prompt's length, the samples, and the replies' length."""
    random = Random(seed)
    return [
        Request(tuple(random.choices(range(1, 800), k=n)), samples, length, seed + n, TEMPERATURE)
        for n, samples, length in sizes
    ]


def episodes_of(engine, requests):
    results = zip(requests, sample(engine, requests), strict=True)
    return [Episode.from_reply(q.prompt, r, 0, str(q.seed)) for q, rs in results for r in rs]


def ones(episodes):
    return [torch.ones(len(one.tokens)) for one in episodes]


@torch.no_grad()
def worst_gap(plain, episodes):
    return max(
        (
            chosen(plain_logprobs(plain, e.prompt, e.tokens, TEMPERATURE), e.tokens).cpu()
            - torch.tensor(e.logprobs)
        )
        .abs()
        .max()
        for e in episodes
    )


def assert_plain_gradient(learner, plain, episodes, advantages, tolerance=1e-5):
    actual = gradient_of_update(learner, episodes, advantages)
    expected = plain_gradient(plain, episodes, advantages, config_for().algorithm.entropy_bonus)
    assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("loss", ["ppo", f"{ROOT}/examples/cispo_loss.py:cispo"])
def test_an_update_reads_back_once_and_a_pass_is_one_copy_and_one_attention_a_layer(loss):
    policy, _ = endless("mistral")
    algorithm = AlgorithmConfig(epochs=3, loss=loss, old_logprobs="sampler", entropy_bonus=0.001)
    learner = Learner(config_for(algorithm, micro_batch_tokens=40), policy)
    with Watch(policy.model) as watch:
        teach(learner, *uneven_batch())
    passes = watch.count("embedding") - watch.count("embedding_dense_backward")
    assert passes >= 9 and watch.read_backs == 3 and watch.copies == passes
    assert watch.count(ATTENTION) - watch.count(f"{ATTENTION}_backward") == 2 * passes


@pytest.mark.parametrize(("kernels", "read_backs"), [("reference", 3), ("plain", 80)])
def test_the_sampler_reads_back_once_for_sixteen_tokens(kernels, read_backs):
    policy, _ = endless(kernels=kernels)
    engine = TorchEngine(policy, SamplerConfig())
    with Watch(policy.model) as watch:
        sample(engine, [replace(r, stop=("never",)) for r in requests_of((9, 4, 40), (30, 3, 25))])
    assert watch.read_backs == 3 if kernels == "reference" else watch.read_backs >= read_backs


def test_a_run_has_a_bounded_set_of_shapes():
    policy, _ = tiny_policy(kernels="reference", num_hidden_layers=1)
    learner = Learner(config_for(micro_batch_tokens=128), policy)
    engine, random, counts = TorchEngine(policy, SamplerConfig(max_sequences=8)), Random(0), []
    with Watch(policy.model) as watch:
        for number in range(12):
            sizes = [[random.randint(1, most) for most in (40, 4, 5)] for _ in range(3)]
            episodes = episodes_of(engine, requests_of(*sizes, seed=number))
            teach(learner, episodes, ones(episodes))
            engine.end_update(number)
            counts.append(len(watch.calls))
    assert counts[1] == counts[-1]


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gemma4_text"])
def test_graphs_and_fast_kernels_give_plain_logprobs_and_gradients(like_cuda, architecture):
    policy, plain = endless(architecture, kernels="cuda")
    learner = Learner(config_for(micro_batch_tokens=256, lr=0.01), policy)
    engine = TorchEngine(policy, SamplerConfig())
    for version in (1, 2):  # the second replays the first one's graphs, on new weights
        episodes = episodes_of(engine, requests_of((50, 2, 20), (3, 1, 5), seed=version))
        assert worst_gap(plain, episodes) < 2e-4
        assert_plain_gradient(learner, plain, episodes, ones(episodes), 1e-4)
        engine.end_update(version)
        plain.load_state_dict(policy.model.state_dict())
        plain.zero_grad()
    assert learner.fast_parts() | engine.fast_parts() == ALL_IN_USE


def test_a_graph_in_bfloat16_follows_every_kind_of_weight(like_cuda):
    """Qwen2 has biases, which autocast narrows, beside the matrices that have a lasting copy."""
    policy, plain = endless("qwen2", kernels="cuda", tie_word_embeddings=True)
    policy.precision = torch.bfloat16
    engine, requests = TorchEngine(policy, SamplerConfig()), requests_of((9, 2, 5))
    sample(engine, requests)
    for weight in plain.parameters():
        weight.data += torch.randn_like(weight) * (0.5 if weight.ndim == 1 else 0.05)
    engine.begin_update()
    engine.receive({"tensors": dict(plain.named_parameters())})
    engine.end_update(1)
    assert worst_gap(plain, episodes_of(engine, requests)) < 0.15
    assert engine.fast_parts()["the decoding step"] == "CUDA graphs"


def wrong_beyond(tokens, in_gradient=False):
    class Wrong(MaskedLayout):
        def attend(self, layer, query, key, value):
            is_late = (torch.arange(len(key)) >= tokens)[:, None, None]
            value = torch.where(is_late, value.detach() if in_gradient else 0 * value, value)
            return super().attend(layer, query, key, value)

    return Wrong


@pytest.mark.parametrize("in_gradient", [False, True])
def test_attention_that_is_wrong_only_at_long_lengths_falls_back_at_start_up(
    like_cuda, monkeypatch, caplog, in_gradient
):
    replace_flex(monkeypatch, wrong_beyond(600, in_gradient))
    policy, plain = tiny_policy(kernels="cuda")
    learner = Learner(config_for(micro_batch_tokens=1024), policy)
    warning = "Attention in training fell back from flex_attention, which failed at 1024 tokens"
    assert warning in caplog.text
    episodes = [episode(range(1, 700), [5, 6, 7]), episode(range(1, 700), [8, 9])]
    assert_plain_gradient(learner, plain, episodes, ones(episodes))


def test_a_row_longer_than_any_trial_is_tried_before_it_trains(like_cuda, monkeypatch, caplog):
    replace_flex(monkeypatch, wrong_beyond(600))
    policy, plain = tiny_policy(kernels="cuda")
    learner = Learner(config_for(micro_batch_tokens=128), policy)
    assert learner.fast_parts()["attention in training"] == "flex_attention"
    episodes = [episode(range(1, 700), [5, 6, 7]), episode([4], [8, 9])]
    assert_plain_gradient(learner, plain, episodes, ones(episodes))
    assert "failed at 768 tokens" in caplog.text


def test_a_head_whose_gradient_is_wrong_falls_back(like_cuda, monkeypatch, caplog):
    def without_entropy(*columns, form, with_entropy):
        return head.product_gradient(*columns, form, False)

    wrong = head._Kernels(head.token_scores, without_entropy)
    monkeypatch.setattr(head, "_compiled_kernels", lambda: wrong)
    policy, plain = tiny_policy(kernels="cuda")
    learner = Learner(config_for(micro_batch_tokens=128), policy)
    assert "The output head fell back from torch.compile" in caplog.text
    assert_plain_gradient(learner, plain, *uneven_batch())


def cut_at_4096(layer, query, keys, values, spans):
    first = spans.first.maximum(spans.end - 4096)
    return attention.reference_kernel(layer, query, keys, values, spans._replace(first=first))


def without_a_compiler(*_):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(cut_at_4096, "8192 tokens (it is"), (without_a_compiler, "64 tokens (Failed to find C")],
)
def test_a_decoding_kernel_that_fails_falls_back(like_cuda, monkeypatch, caplog, kernel, cause):
    monkeypatch.setattr(attention, "triton_kernel", kernel)
    policy, plain = endless(kernels="cuda")
    engine = TorchEngine(policy, SamplerConfig())
    assert f"Attention in decoding fell back from Triton, which failed at {cause}" in caplog.text
    assert engine.fast_parts()["the decoding step"] == "CUDA graphs"
    assert worst_gap(plain, episodes_of(engine, requests_of((9, 2, 5)))) < 2e-4


def test_a_graph_with_a_frozen_length_falls_back(like_cuda, monkeypatch, caplog):
    layout = step.DecodeLayout

    def reading_the_length(cache, kernel, spans):
        longest = max(spans.end.tolist())
        return layout(cache, kernel, spans._replace(first=spans.first.maximum(spans.end - longest)))

    monkeypatch.setattr(step, "DecodeLayout", reading_the_length)
    policy, plain = endless(kernels="cuda")
    engine = TorchEngine(policy, SamplerConfig())
    assert "The decoding step fell back from CUDA graphs" in caplog.text
    assert worst_gap(plain, episodes_of(engine, requests_of((9, 2, 20)))) < 2e-4


def on_cuda(test):
    for mark in NEEDS["cuda"]:
        test = mark(test)
    return test


@on_cuda
@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_on_cuda_every_fast_part_is_in_use_and_right(architecture):
    settings = {"head_dim": 32, "initializer_range": 0.05, "attn_logit_softcapping": 5.0}
    policy, plain = endless(architecture, "cuda", "cuda", **settings)
    policy.precision = torch.bfloat16
    learner = Learner(config_for(micro_batch_tokens=1024, lr=0.003), policy)
    engine = TorchEngine(policy, SamplerConfig(cache_tokens=2048))
    for version in (1, 2):
        episodes = episodes_of(engine, requests_of((700, 8, 200), (3, 9, 40), seed=version))
        assert worst_gap(plain, episodes) < 0.1
        assert_plain_gradient(learner, plain, episodes, ones(episodes), 0.05)
        engine.end_update(version)
        plain.load_state_dict(policy.model.state_dict())
        plain.zero_grad()
    assert (learner.fast_parts() | engine.fast_parts()).items() >= ALL_IN_USE.items()


@on_cuda
def test_on_cuda_an_update_waits_once_and_a_page_of_tokens_once():
    policy, _ = endless("llama", "cuda", "cuda", head_dim=32, initializer_range=0.05)
    policy.precision = torch.bfloat16
    learner = Learner(config_for(micro_batch_tokens=1024), policy)
    engine, requests = TorchEngine(policy, SamplerConfig()), requests_of(*[(600, 4, 64)] * 3)

    def one_step():
        episodes = episodes_of(engine, requests)
        teach(learner, episodes, ones(episodes))

    one_step()  # which has the trials
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning) as caught:
            one_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing" in str(warning.message) for warning in caught) <= 64 // 16 + 1


def test_the_gpu_benchmarks_sides_get_the_same_tokens_from_its_random_model(tmp_path):
    small = {"num_hidden_layers": 1, "vocab_size": 6000, "hidden_size": 72, "head_dim": 8}
    work = Workload(random_model.write(str(tmp_path), "135M", small), "float32", 2, 2, 9, 3)
    ours, theirs = ours_step(work, 128, 1, 4, "reference"), transformers_step(work, 2, 1)
    assert ours["tokens"] == theirs["tokens"] == 2 * 2 * (9 + 3) and ours["logprob_gap"] < 1e-4
