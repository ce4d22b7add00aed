"""Where the referee runs: in worker processes, or on threads if a step is small."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar

from azr.config.schema import Config
from azr.envs.setup import Setup
from azr.graders.verifier import start_verifier
from azr.processes import Processes
from azr.prompts.builder import PromptBuilder
from azr.selfplay.referee import Referee
from azr.tasks.registry import KINDS

P = ParamSpec("P")
Item = TypeVar("Item")
T = TypeVar("T")

_PROPOSALS_EACH, _MOST_PROCESSES = 128, 32


class Workers:
    """Runs the referee's methods side by side. The results do not depend on where."""

    def __init__(self, setup: Setup, referee: Referee) -> None:
        self._referee, self._width = referee, setup.sandbox.workers
        self._processes: Processes | None = None
        if setup.stack and (count := count_processes(setup.config, setup.sandbox.workers)):
            arguments = setup.config, referee.prompts, referee.proposer_prompts
            self._processes = setup.stack.enter_context(Processes(count, _start, *arguments))
            self._width = count

    async def run(
        self, method: Callable[Concatenate[Referee, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if self._processes:
            return await self._processes.call(method, *args, **kwargs)
        return await asyncio.to_thread(method, self._referee, *args, **kwargs)

    async def map(self, method: Callable[[Referee, Item], T], items: Sequence[Item]) -> list[T]:
        """Run a method on many items, with one share of them for each worker."""
        size = math.ceil(len(items) / self._width) or 1
        shares = (items[start : start + size] for start in range(0, len(items), size))
        done = await asyncio.gather(*(self.run(_each, method, share) for share in shares))
        return [result for share in done for result in share]


def count_processes(config: Config, sandbox_workers: int) -> int:
    """A user's kind may keep state, so it stays in the training process."""
    rules = config.selfplay
    if not KINDS.keys() >= set(rules.kinds):
        return 0
    proposals = rules.proposer.prompts * rules.proposer.samples
    return min(sandbox_workers, proposals // _PROPOSALS_EACH, _MOST_PROCESSES)


def _start(config: Config, prompts: PromptBuilder, proposer_prompts: PromptBuilder) -> Referee:
    verifier = start_verifier(replace(config.sandbox, workers=1))
    return Referee(config, prompts, proposer_prompts, verifier)


def _each(referee: Referee, method: Callable[[Referee, Any], T], items: Sequence[Any]) -> list[T]:
    return [method(referee, item) for item in items]
