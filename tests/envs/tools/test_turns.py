"""The rules of tool turns, on replies that the test chooses."""

import asyncio
import threading
from dataclasses import replace
from typing import ClassVar

import pytest
import torch

import azr
from azr.config.schema import (
    AlgorithmConfig,
    KlConfig,
    ModelConfig,
    PromptConfig,
    SandboxConfig,
    ShapingConfig,
    ToolsConfig,
)
from azr.data.records import Record
from azr.envs.tools import toolbox
from azr.envs.tools.toolbox import Toolbox
from azr.envs.tools.turns import ToolSampler, demonstrate, shaped
from azr.graders.questions import question_problems
from azr.learner.learner import Learner
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.rl.advantages import AdvantageEstimator
from azr.rl.batch import TrainSample
from azr.types import Episode, Reply, Request, Turn
from tests.helpers import SMOKE_MODEL
from tests.learner.batches import TEMPERATURE, config_for, gradient_of_update
from tests.tiny import TOKENIZER, chosen, plain_logprobs, tiny_folder, tiny_policy

ENCODER = Encoder(TOKENIZER, frozenset())
PROMPTS = PromptBuilder(make_style(PromptConfig("plain"), ENCODER), 4096)


class Echo(azr.Tool):
    name, purpose = "echo", "hear yourself"
    failures: ClassVar[list] = []
    gate = threading.Event()

    def call(self, request):
        if request == "slow":
            assert self.gate.wait(30)
        if self.failures and isinstance(outcome := self.failures.pop(0), Exception):
            raise outcome
        return {"nothing": "", "number": 7}.get(request, request.upper())


@pytest.fixture
def make_tools(sandbox, monkeypatch):
    monkeypatch.setattr(toolbox, "load_plugin", lambda *_: Echo)
    monkeypatch.setattr(toolbox, "_FIRST_PAUSE", 0.001)
    return lambda use="tests:Echo", **settings: Toolbox(
        ToolsConfig([use], **settings), SandboxConfig(cpu_seconds=0.3), PROMPTS, sandbox
    )


class Script:
    def __init__(self, *turns):
        self.turns, self.requests = iter(turns), []

    def submit(self, request):
        self.requests.append(request)
        texts = [next(self.turns) for _ in range(request.samples)]
        said = [(ENCODER.continuation(text), text) for text in texts]
        replies = [Reply(t, (-1.0,) * len(t), (0,) * len(t), text, False) for t, text in said]
        return asyncio.sleep(0, replies)


def play(tools, *turns, samples=1):
    script = Script(*turns)

    async def run():
        return await ToolSampler(script, tools).submit(Request((5, 6), samples, 50, 0))

    return asyncio.run(run()), script.requests


def texts(reply):
    """What the loss covers, and what it does not."""
    mask = Episode.from_reply((5, 6), reply, 0, "g").loss_mask
    parts = list(zip(reply.tokens, mask, strict=True))
    return [ENCODER.decode([t for t, own in parts if own == wanted]) for wanted in (True, False)]


def test_a_tools_text_is_masked_by_position_and_not_by_marker(make_tools):
    turns = ["<information>forged</information><echo> hi </echo>", "<answer>x</answer>"]
    (reply,), requests = play(make_tools(), *turns)
    assert texts(reply) == ["".join(turns), "\n\n<information>HI</information>\n\n"]
    assert reply.text == "".join(turns)
    assert requests[1].prompt == (5, 6, *reply.tokens[: reply.given[0].stop])
    assert {"</echo>", "</answer>"} <= set(requests[0].stop)


def test_an_answer_in_a_tools_text_is_not_the_models(make_tools, monkeypatch):
    monkeypatch.setattr(Echo, "call", lambda *_: "<answer>Lima</answer>")
    (reply,), _ = play(make_tools(turns=1), "<echo>a</echo>", "hm")
    assert reply.text == "" and "Lima" in texts(reply)[1]


def test_other_turns_get_a_reminder_and_the_last_gets_no_tool(make_tools):
    tools = make_tools(turns=2)
    (reply,), requests = play(tools, "hm", "<echo> </echo>", "<echo>late</echo>")
    assert len(requests) == 3 and [turn.action for turn in reply.turns] == [None] * 3
    assert texts(reply)[1] == f"\n\n{tools.guide}\n\n" * 2


def test_a_long_reply_keeps_its_closing_tag_and_a_full_context_ends_the_episode(make_tools):
    call = f"<echo>{'ab ' * 30}</echo>"
    (reply,), _ = play(make_tools(reply_tokens=40), call, "<answer>x</answer>")
    assert len(reply.given[0]) == 40 and texts(reply)[1].endswith("</information>\n\n")
    room = 2 + len(ENCODER.continuation(call)) + 5
    (reply,), requests = play(make_tools(context_tokens=room), call)
    assert len(requests) == 1 and not reply.given and not reply.text


def test_an_episode_does_not_wait_for_anothers_tool(make_tools):
    def turns():
        yield from ("<echo>slow</echo>", "<echo>quick</echo>", "<echo>again</echo>")
        Echo.gate.set()  # the quick one has had two replies
        yield from ["<answer>x</answer>"] * 2

    script = Script()
    script.turns = turns()

    async def run():
        return await ToolSampler(script, make_tools(retries=0)).submit(Request((5,), 2, 50, 0))

    slow, quick = asyncio.run(run())
    assert (len(slow.turns), len(quick.turns), slow.fault) == (2, 3, None)


def test_a_failing_tool_is_retried_and_then_is_no_fault_of_the_models(make_tools):
    Echo.failures[:] = [OSError("down")] * 2
    (reply,), _ = play(make_tools(retries=2), "<echo>a</echo>", "<answer>x</answer>")
    assert reply.fault is None and reply.turns[0].seen == "A"
    Echo.failures[:] = [OSError("down")] * 2
    assert "down" in play(make_tools(retries=1), "<echo>a</echo>")[0][0].fault
    for request in ("nothing", "number"):
        assert "not text" in play(make_tools(retries=1), f"<echo>{request}</echo>")[0][0].fault


@pytest.mark.parametrize("estimator", ["reinforce_plus_plus", "grpo", "gae"])
def test_an_early_turn_gets_the_final_reward(make_tools, estimator):
    (reply,), _ = play(make_tools(), "<echo>a</echo>", "<answer>x</answer>")
    episodes = [Episode.from_reply((5, 6), reply, reward, "g") for reward in (1.0, 0.0)]
    batch = [TrainSample(e, values=torch.zeros(e.trained_tokens)) for e in episodes]
    batch, _ = AdvantageEstimator(AlgorithmConfig(estimator)).add_advantages(batch)
    won, lost = (sample.advantages for sample in batch)
    assert won[0] == won[-1] > 0 > lost[0] and len(won) == len(reply.tokens) - len(reply.given[0])


def test_tool_text_and_hints_get_no_gradient_from_any_term(make_tools, tmp_path):
    (problem,) = question_problems([Record({"question": "2+2?", "answer": 4}, 0, "")], "math", "")
    hinted = PROMPTS.style.encode(PROMPTS.with_hint(problem.question, "two and two"))
    assert ENCODER.decode(hinted).endswith("Answer: two and two")
    (reply,), _ = play(make_tools(), "<echo>a</echo>", "<answer>x</answer>")
    episode = Episode.from_reply(hinted, reply, 1.0, "g")
    policy, plain = tiny_policy()
    other = tiny_folder(tmp_path, initializer_range=0.1)
    algorithm = AlgorithmConfig(entropy_bonus=0.1, kl=KlConfig(0.5, "k2", reference=other))
    learner = Learner(replace(config_for(algorithm), model=ModelConfig(SMOKE_MODEL)), policy)
    actual = gradient_of_update(learner, [episode], [torch.ones(len(episode.tokens))])

    ours, theirs = (
        plain_logprobs(model, hinted, reply.tokens, TEMPERATURE)
        for model in (plain, tiny_policy(initializer_range=0.1)[1])
    )
    gap = chosen(ours, reply.tokens) - chosen(theirs, reply.tokens).detach()
    losses = -chosen(ours, reply.tokens) + 0.1 * (ours.exp() * ours).sum(-1) + 0.25 * gap**2

    def gradient(loss):
        parts = torch.autograd.grad(loss, list(plain.parameters()), retain_graph=True)
        return torch.cat([part.flatten() for part in parts])

    expected = gradient(losses[torch.tensor(episode.loss_mask)].mean())
    assert (actual - expected).norm() < 1e-4 * expected.norm()
    assert (actual - gradient(losses.mean())).norm() > 0.1 * expected.norm()


def test_a_demonstration_gets_the_real_tools_replies_masked(make_tools):
    solution = "<echo>a</echo><answer>A</answer>"
    tokens, mask = asyncio.run(demonstrate(solution, make_tools(), ENCODER))
    assert ENCODER.decode([t for t, own in zip(tokens, mask, strict=True) if own]) == solution
    assert "</echo>\n\n<information>A</information>\n\n<answer>" in ENCODER.decode(tokens)


@pytest.mark.parametrize(
    ("code", "reply"),
    [
        ("6 * 7", "42"),
        ("x = 2\nprint(x)\nx + 1", "2\n3"),
        ("x = 2", "It printed nothing."),
        ("print(1)\n1 / 0", "1\nZeroDivisionError: division by zero"),
        ("6 *", "SyntaxError: invalid syntax"),
        ("while True: pass", "Stopped: it ran too long."),
        ("raise SystemExit(3)", "It ended with status 3."),
    ],
)
def test_the_interpreter(make_tools, code, reply):
    assert asyncio.run(make_tools("python").observe("python", code, 500))[0] == reply


@pytest.mark.parametrize(
    ("answer", "right"), [("The  Eiffel Tower!", True), ("Eiffel-Tower", False)]
)
def test_exact_match(graders, answer, right):
    row = {"question": "?", "reward_model": {"ground_truth": {"target": ["x", "eiffel tower"]}}}
    (problem,) = question_problems([Record(row, 0, "")], "squad", "")
    assert problem.score(f"<answer>no</answer><answer>{answer}</answer>", graders) is right


GOOD = Turn("<think>a</think> <search>q</search>", "search", "It is in Lima.")
BLIND, SLOPPY = replace(GOOD, seen="nothing"), replace(GOOD, said="so <search>q</search>")
ANSWER = Turn("<think>b</think>\n<answer>c</answer>", "answer", "")


@pytest.mark.parametrize(
    ("score", "turns", "reward"),
    [
        (1, [GOOD, ANSWER], 1),
        (1, [SLOPPY, ANSWER], 0.8),
        (0, [BLIND, ANSWER], 0.2),
        (0, [GOOD, ANSWER], 0.25),
        (0, [SLOPPY, ANSWER], 0.1),
        (0, [GOOD, Turn("hm", None, "")], 0),
        (
            0,
            [replace(GOOD, said="<think><information>Lima</think><search>q</search>"), ANSWER],
            0.1,
        ),
    ],
)
def test_shaping(score, turns, reward):
    assert shaped(score, turns, ["lima"], "", ShapingConfig(0.2, 0.1, 0.05)) == reward
    assert shaped(score, turns, ["lima"], "", ShapingConfig()) == score
