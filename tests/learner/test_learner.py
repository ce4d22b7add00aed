from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import AutoModelForCausalLM

from azr.config.schema import AlgorithmConfig, KlConfig, LoraConfig, SamplerConfig
from azr.learner import head, packing
from azr.learner.learner import Learner
from azr.model import segments
from azr.sampler.torch_engine import TorchEngine
from azr.types import Episode, Request
from tests.helpers import sample
from tests.learner.batches import (
    TEMPERATURE,
    config_for,
    episode,
    gradient_of_update,
    plain_gradient,
    teach,
    uneven_batch,
)
from tests.tiny import (
    ARCHITECTURES,
    HYBRIDS,
    PATHS,
    chosen,
    plain_logprobs,
    tiny_folder,
    tiny_policy,
)


def learner_for(policy, algorithm=None, **settings):
    return Learner(config_for(algorithm, **settings), policy)


@pytest.mark.parametrize(("device", "kernels"), PATHS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("checkpointing", "row_tokens", "entropy_bonus"),
    [(False, 256, 0.0), (True, 40, 0.1)],
)
def test_the_shared_prompt_gradient_is_the_plain_one(
    architecture, device, kernels, checkpointing, row_tokens, entropy_bonus, monkeypatch
):
    monkeypatch.setitem(head._CHUNK_LOGITS, "other", 800 * 23)
    monkeypatch.setattr(segments, "_BLOCK_TOKENS", 12)
    policy, plain = tiny_policy(
        architecture, device, kernels, attention_dropout=0.5, tie_word_embeddings=checkpointing
    )
    episodes, advantages = uneven_batch()
    learner = learner_for(
        policy,
        AlgorithmConfig(entropy_bonus=entropy_bonus),
        micro_batch_tokens=row_tokens,
        activation_checkpointing=checkpointing,
    )
    actual = gradient_of_update(learner, episodes, advantages)
    expected = plain_gradient(plain, episodes, advantages, entropy_bonus)
    assert expected.norm() > 0.1
    assert (actual - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma2"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_gradient_in_bfloat16_is_near_the_plain_one(architecture, checkpointing):
    policy, plain = tiny_policy(architecture, tie_word_embeddings=True)
    policy.precision = torch.bfloat16
    learner = learner_for(
        policy,
        AlgorithmConfig(entropy_bonus=0),
        micro_batch_tokens=20,
        activation_checkpointing=checkpointing,
    )
    actual = gradient_of_update(learner, *uneven_batch())
    expected = plain_gradient(plain, *uneven_batch(), 0)
    assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(("checkpointing", "passes"), [(False, 1), (True, 2)])
def test_activation_checkpointing_recomputes_the_layers(checkpointing, passes):
    policy, _ = tiny_policy()
    calls = []
    policy.model.model.layers[0].self_attn.register_forward_pre_hook(lambda *_: calls.append(1))
    teach(learner_for(policy, activation_checkpointing=checkpointing), *uneven_batch())
    assert len(calls) == passes


@pytest.mark.parametrize(("device", "kernels"), PATHS)
@pytest.mark.parametrize(("precision", "gap"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen3_5_text", "gpt2"])
def test_sampler_and_learner_logprobs_agree_also_after_an_update(
    architecture, precision, gap, device, kernels
):
    policy, _ = tiny_policy(architecture, device, kernels)
    policy.precision = precision
    sampler, learner = TorchEngine(policy, SamplerConfig()), learner_for(policy, lr=0.01)
    requests = [Request(tuple(range(1, n)), 4, 12, n, TEMPERATURE, top_p=0.8) for n in (4, 15)]
    for version in (1, 2):
        results = zip(requests, sample(sampler, requests), strict=True)
        episodes = [
            Episode.from_reply(q.prompt, reply, 0, "g", "b")
            for q, replies in results
            for reply in replies
        ]
        advantages = [torch.ones(len(e.tokens)) for e in episodes]
        assert teach(learner, episodes, advantages)["learner/logprob_gap"] < gap
        sampler.end_update(version)
    assert teach(learner, episodes, advantages)["learner/logprob_gap"] > 0.2  # now they are stale
    assert {parameter.dtype for parameter in policy.model.parameters()} == {torch.float32}


def test_prompts_and_equal_replies_are_computed_once_and_ties_not_at_all():
    policy, _ = tiny_policy()
    prompt = range(1, 31)
    episodes = [episode(prompt, reply) for reply in ([1, 2, 3], [1, 2, 3], [4, 5])] + [
        episode([9] * 50, [1, 2])
    ]
    advantages = [
        torch.full([len(e.tokens)], a) for e, a in zip(episodes, (1.0, 1.0, -1.0, 0.0), strict=True)
    ]
    metrics = teach(learner_for(policy, AlgorithmConfig(entropy_bonus=0)), episodes, advantages)
    assert (metrics["learner/computed_tokens"], metrics["learner/trained_tokens"]) == (
        30 + 2 + 1,
        8,
    )


@pytest.mark.parametrize("architecture", HYBRIDS)
def test_a_hybrid_learns_several_episodes_a_pass(architecture):
    policy, passes = tiny_policy(architecture)[0], []
    policy.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: passes.append(ids[0].shape)
    )
    episodes, advantages = uneven_batch()
    teach(learner_for(policy, micro_batch_tokens=150), episodes, advantages)
    assert sum(rows for rows, _ in passes) == len(episodes) and len(passes) == 3
    assert all(rows * width <= 150 for rows, width in passes)


def test_the_clip_acts_from_the_second_epoch():
    def clipped_share(epochs, clip):
        learner = learner_for(tiny_policy()[0], AlgorithmConfig(epochs=epochs, clip=clip), lr=0.01)
        return teach(learner, *uneven_batch())["learner/clipped_share"]

    assert clipped_share(1, 0.2) == 0
    assert clipped_share(2, 0.2) > clipped_share(2, 5.0)


def test_a_restored_learner_takes_the_same_next_step(tmp_path):
    first, second = tiny_policy()[0], tiny_policy(initializer_range=0.1)[0]
    original, restored = learner_for(first, lr=0.01), learner_for(second, lr=0.01)
    teach(original, *uneven_batch())
    original.save(tmp_path)
    restored.load(tmp_path)
    for learner in (original, restored):
        teach(learner, *uneven_batch())
    assert all(map(torch.equal, first.model.parameters(), second.model.parameters()))


def test_mini_batches_are_optimiser_steps():
    episodes, advantages = uneven_batch()
    episodes = [replace(e, group=str(e.prompt)) for e in episodes]
    steps = []
    with register_optimizer_step_pre_hook(lambda *_: steps.append(1)):
        teach(
            learner_for(tiny_policy()[0], AlgorithmConfig(epochs=2, mini_batches=3)),
            episodes,
            advantages,
        )
    assert len(steps) == 6


def test_a_demonstration_adds_its_cross_entropy_at_its_share():
    policy, plain = tiny_policy()
    episodes, advantages = uneven_batch()
    shown = replace(Episode.demonstration((5, 6), (7, 8, 9), "d"), share=0.5)
    (
        0.5 * -chosen(plain_logprobs(plain, shown.prompt, shown.tokens), shown.tokens).mean()
    ).backward()
    expected = plain_gradient(plain, episodes, advantages, 0.001)
    actual = gradient_of_update(
        learner_for(policy), [*episodes, shown], [*advantages, torch.zeros(3)]
    )
    assert (actual - expected).norm() < 1e-5 * expected.norm()


def test_the_kl_term_pulls_toward_a_reference_that_is_another_model(tmp_path):
    episodes, advantages = uneven_batch()
    reference = tiny_folder(tmp_path, initializer_range=0.1)
    algorithm = AlgorithmConfig(entropy_bonus=0, kl=KlConfig(loss_coef=1.0, reference=reference))
    learner = learner_for(tiny_policy()[0], algorithm, lr=0.003)
    kls = [teach(learner, episodes, [0 * a for a in advantages])["learner/kl"] for _ in range(15)]
    assert kls[-1] < kls[0] / 4


@pytest.mark.parametrize("architecture", ["qwen2", "gpt2"])
def test_lora_trains_only_its_adapter_and_exports_it_merged(tmp_path, architecture):
    policy, plain = tiny_policy(architecture)
    learner = learner_for(policy, lr=0.01, lora=LoraConfig(rank=4), activation_checkpointing=True)
    episodes, advantages = uneven_batch()
    teach(learner, episodes, advantages)
    assert torch.equal(policy.model.lm_head.weight, plain.lm_head.weight)
    policy.export(tmp_path)
    one = replace(episodes[0], logprobs=(0.0,) * len(episodes[0].tokens))
    merged, untrained = (
        -chosen(plain_logprobs(model, one.prompt, one.tokens, TEMPERATURE), one.tokens)
        .mean()
        .item()
        for model in (AutoModelForCausalLM.from_pretrained(tmp_path), plain)
    )
    own = teach(learner, [one], advantages[:1])["learner/logprob_gap"]
    assert own == pytest.approx(merged, abs=1e-4) and own != pytest.approx(untrained, abs=0.05)


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    policy, plain = tiny_policy()
    episodes, advantages = uneven_batch()
    metrics = teach(learner_for(policy), episodes, [a * torch.nan for a in advantages])
    assert metrics["learner/skipped_updates"] == 1
    assert all(map(torch.equal, policy.model.parameters(), plain.parameters()))


def test_each_shared_start_is_computed_once_however_they_nest():
    preamble, one, other = (1,) * 20, (2,) * 50, (3,) * 30
    prompts = [(*preamble, *start, last) for start in (one, other) for last in (7, 8, 9)]
    (row,) = packing.pack([episode(prompt, [1]) for prompt in (*prompts, (1, 1, 0))], 999)
    assert row.size == 20 + 50 + 30 + 6 + 3


short_tokens = st.lists(st.integers(0, 2), min_size=1, max_size=4)
prompts = st.builds(
    lambda stem, rest: [7] * stem + rest, st.sampled_from([0, 13, 26]), short_tokens
)


@given(
    st.lists(st.builds(episode, prompts, short_tokens), max_size=12),
    st.integers(1, 70),
    st.integers(1, 3),
)
def test_every_token_is_predicted_from_its_own_context(episodes, max_tokens, teams):
    rows = packing.pack(episodes, max_tokens, teams)
    assert sorted(index for row in rows for index in row.episodes) == list(range(len(episodes)))
    for row in rows:
        assert row.size <= max_tokens or len(row.episodes) == 1
        texts = []
        for segment in row.segments:
            texts.append((() if segment.parent is None else texts[segment.parent]) + segment.tokens)
        contexts = [
            text[: s.first_position + i + 1]
            for s, text in zip(row.segments, texts, strict=True)
            for i in range(len(s.tokens))
        ]
        members = [episodes[index] for index in row.episodes]
        expected = [
            (e.prompt + e.tokens[:i], token) for e in members for i, token in enumerate(e.tokens)
        ]
        sources, targets = (x.tolist() for x in packing.predictions(row, episodes))
        assert [(contexts[s], t) for s, t in zip(sources, targets, strict=True)] == expected


@pytest.mark.parametrize(("device", "kernels"), PATHS)
def test_likelihoods_are_those_before_the_update(device, kernels):
    policy, _ = tiny_policy(ARCHITECTURES[0], device, kernels)
    learner = learner_for(policy, AlgorithmConfig(epochs=2), lr=0.01, micro_batch_tokens=16)
    replies = {"a": [(5, 6), (5, 7)], "b": [(8,)]}
    labels = [
        Episode.demonstration((3, 4, 9), tokens, group, weight=2.0)
        for group in replies
        for tokens in replies[group]
    ]
    first, second, third = (each.sum().exp().item() for each in learner.policy_logprobs(labels))
    learner.update(learner.compute_logprobs(labels), step=1)
    assert learner.likelihoods() == pytest.approx({"a": (first + second) / 2, "b": third}, rel=1e-3)
    assert learner.policy_logprobs(labels)[2].exp().item() > 1.1 * third
