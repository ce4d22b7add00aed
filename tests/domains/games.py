"""One step of a game, in which a test writes each role's replies."""

import asyncio
from itertools import cycle

from azr.config.compose import compose
from azr.config.schema import Config
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.question import fence
from azr.prompts.styles import make_style
from azr.selfplay.labels import labels_of
from azr.tasks.questions import ask_solver
from azr.types import Reply
from tests.helpers import play, selfplay, stock
from tests.tiny import TOKENIZER

STYLES = ("plain", "trace", "direct", "think")
_PROPOSAL_TOKENS = 777
_SIZES = (
    *("prompt.max_tokens=6000", "selfplay.solver.max_tokens=600", "selfplay.solver.samples=4"),
    *(f"selfplay.proposer.max_tokens={_PROPOSAL_TOKENS}", "selfplay.proposer.prompts=1"),
    *("selfplay.cold_start.enabled=false", "selfplay.labels.variants=1"),
)


def python(code):
    return fence("python", code)


def prompts_of(config):
    style = make_style(config.prompt, Encoder(TOKENIZER, frozenset()))
    return PromptBuilder(style, 8192, config.prompt.max_tokens)


class Round:
    """A step of a preset in the direct style. `answer(prompt)` gives the replies to a prompt."""

    def __init__(self, sandbox, overrides, proposals, answer, seeds):
        sizes = (*_SIZES, "prompt.style=direct", f"selfplay.proposer.samples={len(proposals)}")
        config = compose(Config, [*sizes, *overrides])
        self.environment = selfplay(config, prompts_of(config), sandbox)
        for name, buffer in self.environment.archive.buffers.items():
            stock(self.environment, name, *(buffer.kind.verify(s, sandbox) for s in seeds))
        self._proposals, self._answer = proposals, answer
        rollout = play(self.environment, self, 1, lambda episodes: {e.group: 0.3 for e in episodes})
        self.metrics, self.samples = rollout.metrics, rollout.samples
        self.proposals = [row for row in rollout.samples if row["role"] == "propose"]
        labels = (e for e in rollout.episodes if e.imitated and e.role == "solve")
        self.labels = [TOKENIZER.decode(e.prompt + e.tokens) for e in labels]

    def submit(self, request):
        is_proposal = request.max_tokens == _PROPOSAL_TOKENS
        texts = self._proposals if is_proposal else self._answer(TOKENIZER.decode(request.prompt))
        pairs = zip(range(request.samples), cycle(texts))
        return asyncio.sleep(0, [Reply((5,), (-1.0,), (0,), text, False) for _, text in pairs])


def labels_are_right(kind, tasks, style, sandbox):
    """Whether each task has a label in this style, which the solver would be paid for."""
    config = compose(Config, [*_SIZES, f"prompt.style={style}"])
    prompts, verdicts = prompts_of(config), []
    for task in tasks:
        question = ask_solver(kind, task)
        (label,) = labels_of(kind, [task], prompts, sandbox).made
        reply = TOKENIZER.decode(label.tokens, skip_special_tokens=True)
        for stop in prompts.style.stop(question):
            before, found, _ = reply.partition(stop)
            reply = before + found
        verdicts.append(kind.grade(task, prompts.style.read(question, reply), sandbox).verdict)
    return bool(verdicts) and set(verdicts) == {"correct"}
