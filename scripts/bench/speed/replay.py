"""One side of the `host` benchmark: plays a run's recorded replies with whichever azr is imported.

Arguments: the run's folder, and the number of programs to add to the archive.
"""

import asyncio
import json
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import psutil

from azr.config.compose import compose
from azr.config.schema import Config
from azr.envs.mix import find_environment
from azr.graders.verifier import start_verifier
from azr.trainer.build import make_setup
from azr.types import Reply, Request

Row = dict[str, Any]

# With a topic, each version would draw starts of its own, which the replies do not continue.
SETTINGS = ["experiment=quick", "selfplay.proposer.topics=null", "selfplay.buffer.size=1000000"]


class Replay:
    """A sampler that gives a step's recorded replies, and keeps its own time apart."""

    def __init__(self, rows: list[Row], decode: Callable[..., str], proposal_tokens: int) -> None:
        self._decode, self._proposal_tokens, self.seconds = decode, proposal_tokens, 0.0
        proposals = [row for row in rows if row["role"] == "propose"]
        inputs = {row["group"]: row["task"]["inputs"][0] for row in proposals if row["task"]}
        self._proposals = cycle(
            [as_proposal(row, inputs.get(row["group"], "0")) for row in proposals]
        )
        answers: dict[str, list[Reply]] = defaultdict(list)
        for row in (row for row in rows if row["role"] == "solve"):
            for key in (row["kind"], row["prompt"].partition("\n\nassert")[0]):
                answers[key].append(as_reply(row, row["reply"]))
        self._answers = {key: cycle(replies) for key, replies in answers.items()}

    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        began = time.thread_time()
        replies = self._replies_to(request)
        chosen = [next(replies) for _ in range(request.samples)]
        self.seconds += time.thread_time() - began
        return asyncio.sleep(0, chosen)

    def _replies_to(self, request: Request) -> Iterator[Reply]:
        """A program that was not answered in the recording gets answers to others."""
        if request.max_tokens == self._proposal_tokens:
            return self._proposals
        prompt = self._decode(request.prompt)
        kind = "code_f" if prompt.endswith("def f") else "code_i"
        return self._answers.get(prompt.partition("\n\nassert")[0], self._answers[kind])


def as_proposal(row: Row, usual_input: str) -> Reply:
    """Join a reply to the start that it continued, and add the call that it was spared."""
    start = row["prompt"].rpartition("def f")[2]
    body = row["reply"].partition("\n\n")[0].rstrip()
    given = row["task"]["inputs"][0] if row["task"] else usual_input
    program = row["task"]["program"].removeprefix("def f") if row["task"] else start + body
    return as_reply(row, f"{program}\n\nprint(f({given}))  #")


def as_reply(row: Row, text: str) -> Reply:
    count = row["tokens"]
    return Reply((5,) * count, (-1.0,) * count, (0,) * count, text, row.get("cause") == "cut_off")


def descendants_seconds() -> float:
    seconds = sum(psutil.Process().cpu_times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])  # its own, and that of its ended children
    return seconds


async def play(steps: list[list[Row]], padding: int, stack: ExitStack) -> dict[str, float]:
    config = compose(Config, SETTINGS)
    verifier = stack.enter_context(closing(start_verifier(config.sandbox)))
    setup = make_setup(config, verifier, Mock(), stack)
    environment: Any = find_environment("selfplay")(setup)
    decode, tokens = setup.prompts.style.encoder.decode, config.selfplay.proposer.max_tokens
    samplers = [Replay(rows, decode, tokens) for rows in steps]
    await environment.prepare(samplers[0])
    if padding:
        sys.path.append(str(Path(__file__).parents[3]))
        from scripts.bench.speed.selfplay import pad

        for buffer in environment.archive.buffers.values():
            pad(buffer, padding)

    programs = episodes = main = others = 0.0
    for step, sampler in enumerate(samplers, 1):
        others_before, main_before = descendants_seconds(), time.process_time()
        rollout = await environment.rollout(sampler, step)
        rollout.metrics |= getattr(rollout, "commit", dict)()
        environment.state_dict()  # as the trainer does after each step
        if step > 1:
            main += time.process_time() - main_before - sampler.seconds
            others += descendants_seconds() - others_before
            programs += rollout.metrics["propose/code_o/new"]
            episodes += len(rollout.episodes)
    return {
        "programs": programs,
        "episodes": episodes,
        "main_ms": 1000 * main / programs,
        "total_ms": 1000 * (main + others) / programs,
    }


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("samples/*.jsonl"))
    recorded = [list(map(json.loads, file.read_text().splitlines())) for file in files]
    with ExitStack() as resources:
        print(json.dumps(asyncio.run(play(recorded, int(sys.argv[2]), resources))))
