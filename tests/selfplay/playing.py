"""Steps of the default recipe, on programs and answers that a test chooses."""

import asyncio
from itertools import cycle
from types import SimpleNamespace

from azr.config.compose import compose
from azr.config.schema import Config
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.tasks.task import Task
from azr.types import Reply
from azr_sandbox import SandboxError
from tests.helpers import play, selfplay, stock
from tests.tiny import TOKENIZER

SEED = Task("def f(x):\n    return [x, x + 100, 3]", ("0",), ("[0, 100, 3]",))
_SIZES = (
    *("experiment=smoke", "selfplay.kinds=[code_o]", "selfplay.proposer.skip=[code_i,code_f]"),
    *("selfplay.proposer.samples=1", "selfplay.solver.choice=new_first", "prompt.max_tokens=3000"),
    *("selfplay.cold_start.enabled=false", "selfplay.solver.max_tokens=200"),
)


class Watched:
    """A verifier that lists its calls. Those for which `fails(name, arguments)` holds, fail."""

    def __init__(self, sandbox, fails=lambda name, arguments: False):
        self._sandbox, self._fails = sandbox, fails
        self.workers, self.calls = sandbox.workers, []

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append((name, repr(arguments)))
            if self._fails(name, repr(arguments)):
                raise SandboxError("a worker died")
            return getattr(self._sandbox, name)(*arguments)

        return call


class Game:
    def __init__(self, sandbox, *overrides, programs=("def f(x):\n    return",), answer=" 0\n"):
        config = compose(
            Config, [*_SIZES, f"selfplay.proposer.prompts={len(programs)}", *overrides]
        )
        self._style = make_style(config.prompt, Encoder(TOKENIZER, frozenset()))
        prompts = PromptBuilder(self._style, 4096, config.prompt.max_tokens)
        self.environment = selfplay(config, prompts, sandbox)
        for name, buffer in self.environment.archive.buffers.items():
            draft = buffer.kind.draft(SEED.program, list("0123"))
            stock(self.environment, name, buffer.kind.verify(draft, sandbox))
        self._programs, self._answers = (
            cycle(programs),
            cycle([answer] if isinstance(answer, str) else answer),
        )
        self._proposal_tokens, self._steps = config.selfplay.proposer.max_tokens, 0

    def submit(self, request):
        is_proposal = request.max_tokens == self._proposal_tokens
        texts = [
            self._proposal() if is_proposal else next(self._answers) for _ in range(request.samples)
        ]
        return asyncio.sleep(0, [Reply((5,), (-1.0,), (0,), text, False) for text in texts])

    def step(self):
        self._steps += 1
        rollout = play(self.environment, self, self._steps)
        return SimpleNamespace(
            **vars(rollout),
            proposals=[row for row in rollout.samples if row["role"] == "propose"],
            answers=[row for row in rollout.samples if row["role"] == "solve"],
            labels=[TOKENIZER.decode(e.prompt + e.tokens) for e in rollout.episodes if e.imitated],
        )

    def stored(self, kind):
        return self.environment.state_dict()["buffers"][kind]

    def _proposal(self):
        program = next(self._programs)
        if self._style.name == "plain":
            return f"{program.removeprefix('def f')}\n\nprint(f(4))  #"
        fences = f"```python\n{program}\n```\n```input\nf(4)\n```"
        return f"</think> <answer>{fences}</answer>" if self._style.name == "think" else fences
