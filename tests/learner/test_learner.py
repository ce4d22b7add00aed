from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.optimizer import register_optimizer_step_pre_hook

from azr.config.schema import AlgorithmConfig, LearnerConfig
from azr.episode import Episode, Request
from azr.learner import packing, scoring
from azr.learner.learner import Learner
from azr.sampler.torch_sampler import TorchSampler
from tests.helpers import sample
from tests.tiny import ARCHITECTURES, DEVICES, chosen, plain_logprobs, tiny_policy

TEMPERATURE = 0.7


def episode(prompt, tokens, mask=None):
    count = len(tokens)
    return Episode(
        tuple(prompt),
        tuple(tokens),
        mask or (True,) * count,
        (0.0,) * count,
        (0,) * count,
        0.0,
        "g",
        "b",
    )


def uneven_batch():
    """Groups of many sizes, with a repeated reply, one-token replies, masks and zero advantages."""
    random = Random(0)

    def tokens(count):
        return random.choices(range(1, 800), k=count)

    prompts = [tokens(length) for length in (11, 1, 23, 6)]
    lengths = [(4, 1, 9, 9, 2), (3, 5), (7,), (1, 1)]
    episodes = [
        episode(p, tokens(n)) for p, group in zip(prompts, lengths, strict=True) for n in group
    ]
    episodes += [episodes[0], episode(prompts[1], tokens(4), (True, False, False, True))]
    scales = [random.gauss(0, 1) * (index % 4 != 3) for index in range(len(episodes))]
    return episodes, [
        torch.tensor(e.loss_mask) * scale for e, scale in zip(episodes, scales, strict=True)
    ]


def plain_gradient(model, episodes, advantages, entropy_bonus):
    total = 0
    for one, advantage in zip(episodes, advantages, strict=True):
        logprobs = plain_logprobs(model, one.prompt, one.tokens, TEMPERATURE)
        entropy = torch.distributions.Categorical(logits=logprobs).entropy()
        terms = -advantage.to(model.device) * chosen(logprobs, one.tokens) - entropy_bonus * entropy
        total = total + terms[torch.tensor(one.loss_mask)].sum()
    (total / sum(e.trained_tokens for e in episodes)).backward()
    return gradient(model)


def gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def learner_for(policy, algorithm=None, **settings):
    return Learner(policy, LearnerConfig(**settings), algorithm or AlgorithmConfig(), TEMPERATURE)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("checkpointing", "row_tokens", "entropy_bonus"),
    [(False, 2048, 0.0), (True, 2048, 0.1), (True, 20, 0.0), (False, 20, 0.1)],
)
def test_the_shared_prompt_gradient_is_the_plain_one(
    architecture, device, checkpointing, row_tokens, entropy_bonus, monkeypatch
):
    monkeypatch.setattr(scoring, "_CHUNK_LOGITS", 800 * 7)
    monkeypatch.setattr(packing, "_BLOCK_TOKENS", 12)
    policy, plain = tiny_policy(architecture, device, attention_dropout=0.5)
    episodes, advantages = uneven_batch()
    learner = learner_for(
        policy,
        AlgorithmConfig(entropy_bonus=entropy_bonus),
        micro_batch_tokens=row_tokens,
        activation_checkpointing=checkpointing,
        max_grad_norm=float("inf"),
    )
    taken = []
    with register_optimizer_step_pre_hook(lambda *_: taken.append(gradient(policy.model))):
        learner.update(episodes, advantages)
    (actual,) = taken
    expected = plain_gradient(plain, episodes, advantages, entropy_bonus)
    assert expected.norm() > 0.1
    assert (actual - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize(("checkpointing", "passes"), [(False, 1), (True, 2)])
def test_activation_checkpointing_recomputes_the_layers(checkpointing, passes):
    policy, _ = tiny_policy()
    calls = []
    policy.model.model.layers[0].self_attn.register_forward_pre_hook(lambda *_: calls.append(1))
    learner_for(policy, activation_checkpointing=checkpointing).update(*uneven_batch())
    assert len(calls) == passes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "gap"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "gpt2"])
def test_sampler_and_learner_logprobs_agree_also_after_an_update(
    architecture, precision, gap, device
):
    policy, _ = tiny_policy(architecture, device)
    policy.precision = precision
    sampler, learner = TorchSampler(policy, 10_000), learner_for(policy, lr=0.01)
    requests = [Request(tuple(range(1, n)), 4, 12, n, TEMPERATURE, top_p=0.8) for n in (4, 15)]
    for version in (1, 2):
        results = zip(requests, sample(sampler, requests), strict=True)
        episodes = [
            Episode.from_reply(q.prompt, reply, 0, "g", "b")
            for q, replies in results
            for reply in replies
        ]
        advantages = [torch.ones(len(e.tokens)) for e in episodes]
        assert learner.update(episodes, advantages)["learner/logprob_gap"] < gap
        sampler.publish(learner.weights(), version)
    assert learner.update(episodes, advantages)["learner/logprob_gap"] > 0.2  # now they are stale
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
    metrics = learner_for(policy, AlgorithmConfig(entropy_bonus=0)).update(episodes, advantages)
    assert (metrics["learner/computed_tokens"], metrics["learner/trained_tokens"]) == (
        30 + 2 + 1,
        8,
    )


def test_the_clip_acts_from_the_second_epoch():
    def clipped_share(epochs, clip):
        learner = learner_for(tiny_policy()[0], AlgorithmConfig(epochs=epochs, clip=clip), lr=0.01)
        return learner.update(*uneven_batch())["learner/clipped_share"]

    assert clipped_share(1, 0.2) == 0
    assert clipped_share(2, 0.2) > clipped_share(2, 5.0)


def test_a_restored_learner_takes_the_same_next_step():
    first, second = tiny_policy()[0], tiny_policy(initializer_range=0.1)[0]
    original, restored = learner_for(first, lr=0.01), learner_for(second, lr=0.01)
    original.update(*uneven_batch())
    restored.load_state_dict(original.state_dict())
    for learner in (original, restored):
        learner.update(*uneven_batch())
    assert all(map(torch.equal, first.model.parameters(), second.model.parameters()))


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    policy, plain = tiny_policy()
    episodes, advantages = uneven_batch()
    with pytest.raises(FloatingPointError):
        learner_for(policy).update(episodes, [a * torch.nan for a in advantages])
    assert all(map(torch.equal, policy.model.parameters(), plain.parameters()))


short_tokens = st.lists(st.integers(0, 2), min_size=1, max_size=4)


@given(st.lists(st.builds(episode, short_tokens, short_tokens), max_size=12), st.integers(1, 30))
def test_every_token_is_predicted_from_its_own_context(episodes, max_tokens):
    rows = list(packing.pack(episodes, max_tokens))
    assert sorted(index for row in rows for index in row.episodes) == list(range(len(episodes)))
    for row in rows:
        assert row.size <= max_tokens or len(row.episodes) == 1
        contexts = [
            (() if s.continues is None else row.segments[s.continues].tokens) + s.tokens[: i + 1]
            for s in row.segments
            for i in range(len(s.tokens))
        ]
        members = [episodes[index] for index in row.episodes]
        expected = [
            (e.prompt + e.tokens[:i], token) for e in members for i, token in enumerate(e.tokens)
        ]
        assert [(contexts[s], t) for s, t in zip(row.sources, row.targets, strict=True)] == expected
