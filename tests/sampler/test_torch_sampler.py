import asyncio
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
import torch

from azr.config.schema import SamplerConfig
from azr.sampler.draw import draw
from azr.sampler.pool import EnginePool
from azr.sampler.thread import EngineThread
from azr.sampler.torch_engine import TorchEngine
from azr.types import Request
from tests.helpers import sample
from tests.tiny import ARCHITECTURES, HYBRIDS, PATHS, chosen, plain_logprobs, tiny_policy
from tests.watching import Watch

REQUESTS = [
    Request(tuple(range(5, 5 + length)), samples, max_tokens, seed=length, temperature=0.7)
    for length, samples, max_tokens in [(1, 3, 9), (12, 5, 14), (7, 1, 3), (20, 4, 12), (3, 2, 1)]
]
BOTH_RUNNERS = pytest.mark.parametrize("kernels", ["plain", "reference"])


def sampler_for(policy, cache_tokens=10_000):
    return TorchEngine(policy, SamplerConfig(cache_tokens=cache_tokens))


@pytest.mark.parametrize(("device", "kernels"), PATHS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("cache_tokens", [10_000, 170], ids=["at once", "joining"])
def test_logprobs_are_the_plain_models(architecture, device, kernels, cache_tokens):
    policy, plain = tiny_policy(architecture, device, kernels)
    policy.vocabulary = replace(policy.vocabulary, end_tokens=frozenset(range(100)))
    results = sample(sampler_for(policy, cache_tokens), REQUESTS)
    assert [len(replies) for replies in results] == [request.samples for request in REQUESTS]
    assert len({len(reply.tokens) for replies in results for reply in replies}) > 3
    for request, replies in zip(REQUESTS, results, strict=True):
        for reply in replies:
            expected = chosen(
                plain_logprobs(plain, request.prompt, reply.tokens, 0.7), reply.tokens
            )
            assert reply.logprobs == pytest.approx(expected.tolist(), abs=2e-4)
            assert all(token >= 100 for token in reply.tokens[:-1])
            assert reply.truncated == (reply.tokens[-1] >= 100)
            assert len(reply.tokens) == request.max_tokens or not reply.truncated


@BOTH_RUNNERS
def test_greedy_replies_are_those_of_generate(kernels):
    policy, plain = tiny_policy(kernels=kernels)
    request = replace(REQUESTS[1], temperature=0)
    expected = plain.generate(torch.tensor([request.prompt]), do_sample=False, max_new_tokens=14)
    (replies,) = sample(sampler_for(policy), [request])
    assert {reply.tokens for reply in replies} == {tuple(expected[0, 12:].tolist())}


@pytest.mark.parametrize(
    ("architecture", "kernels"), [("llama", "plain"), ("llama", "reference"), ("lfm2", "plain")]
)
def test_a_reply_depends_on_its_seed_and_not_on_its_batch(architecture, kernels):
    policy, _ = tiny_policy(architecture, kernels=kernels)

    def tokens(requests, cache_tokens):
        return [
            [r.tokens for r in replies]
            for replies in sample(sampler_for(policy, cache_tokens), requests)
        ]

    together = tokens(REQUESTS, 10_000)
    assert together == tokens(REQUESTS, 1) == tokens(REQUESTS[::-1], 150)[::-1]
    (neighbours,) = tokens([replace(REQUESTS[1], seed=REQUESTS[1].seed + 1)], 10_000)
    assert len({*neighbours, *together[1]}) == 10


def test_a_groups_prompt_and_a_shared_start_are_computed_once():
    policy, _ = tiny_policy()
    computed = []
    policy.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: computed.append(ids[0].numel())
    )
    results = sample(sampler_for(policy), REQUESTS)
    replies = sum(len(reply.tokens) - 1 for replies in results for reply in replies)
    assert sum(computed) == sum(len(request.prompt) for request in REQUESTS) - 12 + replies


@BOTH_RUNNERS
def test_sampling_never_narrows_the_weights_again(kernels):
    policy, _ = tiny_policy(kernels=kernels, tie_word_embeddings=True)
    policy.precision, weight = torch.bfloat16, policy.model.get_output_embeddings().weight
    engine = sampler_for(policy)
    with Watch(policy.model) as watch:
        for _ in range(2):
            sample(engine, REQUESTS[2:3])
    assert watch.count("_to_copy") and not any(weight.shape in s for s in watch.shapes("_to_copy"))


@BOTH_RUNNERS
def test_a_stop_string_ends_a_reply_even_across_tokens(kernels):
    policy, _ = tiny_policy(kernels=kernels)
    request = replace(REQUESTS[1], samples=1, temperature=0)
    ((whole,),) = sample(sampler_for(policy), [request])
    before = policy.vocabulary.decode(whole.tokens[:5])
    stop = whole.text[len(before) - 2 : len(before) + 1]
    ((reply,),) = sample(sampler_for(policy), [replace(request, stop=("never", stop))])
    assert (reply.tokens, reply.text, reply.truncated) == (
        whole.tokens[:6],
        whole.text[: len(before) + 1],
        False,
    )


def test_ids_beyond_the_tokenizer_do_no_harm():
    policy, _ = tiny_policy(vocabulary=5000)
    (replies,) = sample(sampler_for(policy), [replace(REQUESTS[1], stop=("zzz",))])
    assert max(max(reply.tokens) for reply in replies) >= policy.vocabulary.size


def test_waiting_requests_join_as_others_leave():
    policy, _ = tiny_policy()
    engine = TorchEngine(policy, SamplerConfig(max_sequences=2))
    engine.add([(n, Request((1,), 1, tokens, n)) for n, tokens in enumerate((9, 2, 2, 2))])
    assert [[id for id, _ in engine.step()] for _ in range(9)] == [
        [],
        [1],
        [],
        [2],
        [],
        [3],
        [],
        [],
        [0],
    ]


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_generation_survives_an_update_and_each_token_has_its_version(architecture):
    (policy, old), (_, new) = (tiny_policy(architecture, initializer_range=r) for r in (0.2, 0.3))
    engine, request = sampler_for(policy), REQUESTS[1]
    engine.add([(0, request)])
    assert engine.step() == engine.step() == engine.step() == []
    engine.begin_update()
    engine.receive({"tensors": {name: p.detach() for name, p in new.named_parameters()}})
    engine.end_update(7)
    while not (finished := engine.step()):
        pass
    for reply in finished[0][1]:
        before, after = (
            chosen(plain_logprobs(model, request.prompt, reply.tokens, 0.7), reply.tokens).tolist()
            for model in (old, new)
        )
        assert reply.logprobs == pytest.approx(before[:3] + after[3:], abs=2e-4)
        assert reply.versions == (0,) * 3 + (7,) * 11


@pytest.mark.parametrize("architecture", HYBRIDS)
def test_a_hybrid_samples_its_prompts_in_one_batch(architecture):
    policy, passes = tiny_policy(architecture)[0], []
    policy.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: passes.append(tuple(ids[0].shape))
    )
    sample(sampler_for(policy, 65_536), REQUESTS)
    assert passes[:2] == [(5, 20), (13, 1)] and len(passes) == 14


def test_a_fleet_answers_in_order_and_a_failure_reaches_the_caller():
    async def submit_all(pool, requests):
        return await asyncio.gather(*map(pool.submit, requests))

    def tokens(results):
        return [[reply.tokens for reply in replies] for replies in results]

    one, two, alone = (sampler_for(tiny_policy()[0]) for _ in range(3))
    with closing(EngineThread(lambda: one)) as first, closing(EngineThread(lambda: two)) as second:
        pool = EnginePool([first, second])
        assert tokens(asyncio.run(submit_all(pool, REQUESTS))) == tokens(sample(alone, REQUESTS))
        with pytest.raises(IndexError):
            asyncio.run(submit_all(pool, [replace(REQUESTS[0], prompt=(10**6,)), REQUESTS[1]]))


@pytest.mark.parametrize(
    ("top_p", "shares"), [(1.0, [0.5, 0, 0.3, 0.2]), (0.7, [0.625, 0, 0.375, 0])]
)
def test_draws_follow_the_distribution_and_report_its_untruncated_logprobs(top_p, shares):
    probabilities = torch.tensor([0.5, 0.0, 0.3, 0.2])
    tokens, logprobs = draw(
        2 * probabilities.log().expand(1000, 4), torch.arange(1000) / 1000, 2.0, top_p
    )
    counts = Counter(tokens.tolist())
    assert [counts[token] / 1000 for token in range(4)] == pytest.approx(shares, abs=0.002)
    assert counts[1] == 0
    assert torch.allclose(logprobs, probabilities[tokens].log(), atol=1e-5)
