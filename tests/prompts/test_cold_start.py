"""The help that a reply gets, on scripted text and on a real model."""

import asyncio
from contextlib import closing
from random import Random

import pytest
import torch

from azr.config.schema import PromptConfig, SamplerConfig
from azr.prompts.cold_start import ColdStart
from azr.prompts.encoding import Encoder
from azr.prompts.question import CALL_OPENING, PROGRAM_OPENING
from azr.prompts.styles import make_style
from azr.sampler.pool import EnginePool
from azr.sampler.thread import EngineThread
from azr.sampler.torch_engine import TorchEngine
from azr.types import Episode, Request
from azr_sandbox.replies.layout import answer_block
from tests.scripted import END, Speaker
from tests.tiny import TOKENIZER, chosen, plain_logprobs, tiny_policy

STYLE = make_style(PromptConfig("think"), Encoder(TOKENIZER, frozenset([0])))
OUTPUT = ("```output\n",)
OPENED = "\n</think> <answer>\n```output\n"


def helped(parts, openings=OUTPUT, budget=100, most=300):
    """The reply of a model that says each of `parts` in turn, and the requests that it took."""
    remaining = iter(parts)
    speaker = Speaker(lambda prompt: next(remaining))
    request = Request((5, 6), 1, most, 0, stop=("</answer>",))
    (reply,) = asyncio.run(ColdStart(STYLE).sample(speaker, request, budget, openings))
    return reply, speaker.requests


def written(reply):
    return [TOKENIZER.decode(reply.tokens[span.start : span.stop]) for span in reply.given]


def test_a_reply_that_keeps_the_frame_is_left_alone():
    reply, requests = helped(["so</think>\n<answer>7</answer>"])
    assert (reply.text, reply.given, len(requests)) == ("so</think>\n<answer>7</answer>", (), 1)


def test_the_budget_does_not_bind_an_answer_that_has_begun():
    start = "so</think> <answer>1"
    reply, _ = helped([start + "2" * 9, "</answer>"], budget=len(TOKENIZER.encode(start)))
    assert (reply.text, reply.given, reply.truncated) == (f"{start}</answer>", (), False)


@pytest.mark.parametrize(
    "said",
    [
        f"it is 7{END}",
        f"it is 7</think> The answer is 8.{END}",
        "it is 7<answer>8</answer>",
        "it is 7</answer>",
        "it is 7\nand so on " + "and on " * 99,
    ],
)
def test_help_begins_where_the_frame_breaks(said):
    reply, requests = helped([said, "7\n``` and more"])
    assert reply.text == f"it is 7{OPENED}7\n```\n</answer>" == TOKENIZER.decode(reply.tokens)
    assert written(reply) == [OPENED, "\n</answer>"] and not reply.truncated
    assert TOKENIZER.decode(requests[1].prompt[2:]) == f"it is 7{OPENED}"


def test_each_block_is_opened_in_turn_and_open_fences_are_closed():
    parts = [f"```python\nx = 1{END}", "(x):\n    return x\n```", f"(3){END}"]
    reply, _ = helped(parts, (PROGRAM_OPENING, CALL_OPENING))
    assert reply.text == (
        "```python\nx = 1\n```\n</think> <answer>\n"
        "```python\ndef f(x):\n    return x\n```\n```input\nf(3)\n```\n</answer>"
    )


def test_an_answer_that_is_left_open_is_closed_and_counts_as_helped():
    reply, _ = helped([f"so</think> <answer>7{END}"])
    assert answer_block(reply.text).strip() == "7" and written(reply) == ["\n</answer>"]


def test_a_kind_that_names_no_blocks_gets_the_tags_alone():
    reply, _ = helped([END, "a ``` b</answer>"], openings=())
    assert reply.text == "\n</think> <answer>\na ``` b</answer>"


def test_an_answer_that_never_ends_is_cut_off():
    reply, _ = helped([f"so{END}", "1, " * 999], most=80)
    assert reply.truncated and len(reply.tokens) == 80


def test_any_reply_ends_framed_or_cut_off_within_its_limit():
    pieces = ["a", " b", "\n", "é", "```", "<think>", "</think>", "<answer>", "</answer>", END]
    for seed in range(300):
        random = Random(seed)
        parts = ["".join(random.choices(pieces, k=random.randint(1, 12))) + END for _ in range(4)]
        most = random.randint(2, 120)
        openings = OUTPUT * random.randint(0, 2)
        reply, _ = helped(parts, openings, random.randint(1, most), most)
        assert len(reply.tokens) == len(reply.logprobs) == len(reply.versions) <= most
        assert reply.truncated or answer_block(reply.text) is not None, parts
        mask = Episode.from_reply((5,), reply, 0, "g").loss_mask
        assert [logprob != 0 for logprob in reply.logprobs] == list(mask)
        assert 0 not in reply.tokens[:-1]


def test_on_a_real_model_only_sampled_tokens_are_trained_and_a_wave_stays_together():
    policy, plain = tiny_policy()
    engine, waves = TorchEngine(policy, SamplerConfig()), []
    add = engine.add
    engine.add = lambda wave: (waves.append(len(wave)), add(wave))
    requests = [Request((40 + n, 50), 2, 48, n, 0.7, stop=("</answer>",)) for n in range(3)]

    async def sample():
        pool, cold_start = EnginePool([host]), ColdStart(STYLE)
        return await asyncio.gather(
            *(cold_start.sample(pool, request, 3 + request.seed, OUTPUT) for request in requests)
        )

    with closing(EngineThread(lambda: engine)) as host:
        groups = asyncio.run(sample())
    assert waves == [3, 6]
    for request, replies in zip(requests, groups, strict=True):
        for reply in replies:
            mask = torch.tensor(Episode.from_reply(request.prompt, reply, 0, "g").loss_mask)
            exact = chosen(plain_logprobs(plain, request.prompt, reply.tokens, 0.7), reply.tokens)
            assert "</think> <answer>" in written(reply)[0] and mask[reply.given[0].stop]
            assert torch.allclose(exact[mask], torch.tensor(reply.logprobs)[mask], atol=1e-4)
