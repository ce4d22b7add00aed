"""Real steps of self-play, in which a function of the prompt stands in for the model."""

import asyncio
from itertools import cycle, islice
from types import SimpleNamespace

from azr.config.compose import compose
from azr.config.schema import Config
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.types import Reply
from tests.helpers import play, selfplay
from tests.tiny import TOKENIZER

_SIZES = (
    *("experiment=quick", "selfplay.max_seeds=2", "selfplay.proposer.prompts=1"),
    *("selfplay.solver.tasks=1", "selfplay.solver.max_tokens=300", "prompt.max_tokens=3000"),
    "selfplay.proposer.topics=null",
)


class Steps:
    """`say` gets a prompt, and returns the replies to it. They repeat if more are wanted."""

    def __init__(self, sandbox, say, *overrides):
        config = compose(Config, [*_SIZES, *overrides])
        style = make_style(config.prompt, Encoder(TOKENIZER, frozenset()))
        self.environment = selfplay(config, PromptBuilder(style, 4096), sandbox)
        self.say, self.requests, self._step = say, [], 0
        asyncio.run(self.environment.prepare(self))

    def submit(self, request):
        prompt = TOKENIZER.decode(request.prompt)
        self.requests.append((prompt, request))
        texts = islice(cycle(self.say(prompt)), request.samples)
        return asyncio.sleep(0, [Reply((5,), (-1.0,), (0,), text, False) for text in texts])

    def next(self):
        self._step += 1
        rollout = play(self.environment, self, self._step)

        def rows(role, kind=None):
            return [r for r in rollout.samples if r["role"] == role and kind in (None, r["kind"])]

        labels = [TOKENIZER.decode(e.prompt + e.tokens) for e in rollout.episodes if e.imitated]
        return SimpleNamespace(**vars(rollout), rows=rows, labels=labels)

    def tasks(self, kind):
        return list(self.environment.archive.buffers[kind])
