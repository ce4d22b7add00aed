"""The prompts that a run would begin with, found without starting its model."""

import asyncio
from contextlib import ExitStack, closing
from copy import deepcopy
from typing import Any

from azr.cluster.start import run_to_end
from azr.config.schema import Config
from azr.envs.mix import find_environment
from azr.envs.setup import Setup
from azr.graders.verifier import start_verifier
from azr.runs.display import Display
from azr.selfplay.environment import SelfPlay
from azr.trainer.build import make_setup
from azr.trainer.preflight import check_files
from azr.types import Reply, Request, Tokens


class _FirstRequest:
    """A sampler that notes the first prompt it is sent, and never replies."""

    def __init__(self) -> None:
        self.prompt: asyncio.Future[Tokens] = asyncio.get_running_loop().create_future()

    def submit(self, request: Request) -> "asyncio.Future[list[Reply]]":
        if not self.prompt.done():
            self.prompt.set_result(request.prompt)
        return asyncio.get_running_loop().create_future()


def first_prompts(config: Config) -> dict[str, str]:
    """Return a prompt for each role and kind of self-play, and one for each other environment."""
    check_files(config)
    config = deepcopy(config)
    config.selfplay.model_seeds = min(1, config.selfplay.model_seeds)  # more would need the model
    with ExitStack() as stack:
        display = stack.enter_context(Display())
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        return run_to_end(_collect(make_setup(config, verifier, display, stack)), verifier)


async def _collect(setup: Setup) -> dict[str, str]:
    prompts: dict[str, str] = {}
    for name in setup.config.mix.in_use:
        environment, sampler = find_environment(name)(setup), _FirstRequest()
        await environment.prepare(sampler)
        if isinstance(environment, SelfPlay):
            prompts |= environment.first_prompts()
            continue
        rollout = asyncio.create_task(environment.rollout(sampler, 1))
        either: list[asyncio.Future[Any]] = [rollout, sampler.prompt]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if sampler.prompt.done():
            rollout.cancel()
            prompts[name] = setup.prompts.style.encoder.decode(sampler.prompt.result())
        elif episodes := rollout.result().episodes:  # it samples nothing, and only imitates
            prompts[name] = setup.prompts.style.encoder.decode(episodes[0].prompt)
    return prompts
