"""Plays azr's own self-play environment, with `verifiers`' agents in the place of its samplers."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import verifiers.v1 as vf
from openai import AsyncOpenAI
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

from azr.config.compose import compose, key_of
from azr.config.schema import Config
from azr.envs.setup import ProposerModel, Setup
from azr.envs.tools.toolbox import Toolbox
from azr.errors import UserError
from azr.graders.problem import Graders
from azr.graders.verifier import start_verifier
from azr.prompts.endpoint import content_of, endpoint_prompts
from azr.runs.display import Display
from azr.sampler.endpoint_replies import whole_text
from azr.selfplay.environment import SelfPlay
from azr.types import Reply, Request

_SIZES = (
    *("prompt.style=direct", "selfplay.share_programs=false", "selfplay.patience=1000000"),
    *("selfplay.proposer.prompts=1", "selfplay.proposer.samples=1", "selfplay.proposer.examples=3"),
    *("selfplay.solver.tasks=1", "selfplay.solver.samples=4", "selfplay.solver.choice=new_first"),
    *("selfplay.proposer.weight=1", "selfplay.solver.weight=1"),
)
_FIXED = (
    # These would write or imitate tokens, which only a trainer that holds the model can do.
    *("selfplay.objectives=[proposer_rl,solver_rl]", "selfplay.cold_start.enabled=false"),
    "selfplay.solver.max_tokens=4000",  # the longest answer of a task, here in characters
)
_READ = (
    "recipe",
    "selfplay.",
    "sandbox.",
    "options.",
    "prompt.style",
    "prompt.wording",
    "run.seed",
)
_UNREAD = (
    "selfplay.objectives",
    *("selfplay.labels.", "selfplay.cold_start.", "selfplay.hindsight", "selfplay.proposer.model"),
    *("selfplay.proposer.max_tokens", "selfplay.solver.max_tokens", "selfplay.proposer.weight"),
    *("selfplay.proposer.train=", "selfplay.proposer.style", "selfplay.model_seeds"),
    *("selfplay.solver.weight", "selfplay.proposer.imitation"),
)
# Nothing but a chat request runs there, so it needs no container and no account.
_LOCAL = vf.AgentConfig(runtime=SubprocessConfig())


class SelfPlayTasksetConfig(vf.TasksetConfig):
    steps: int = 1000
    """The number of tasks. Each is one step, with proposer prompts of its own."""


class SelfPlayTaskset(vf.Taskset[vf.Task, SelfPlayTasksetConfig]):
    """Only numbers the steps, since the tasks themselves are yet to be proposed."""

    def load(self) -> Iterator[vf.Task]:
        for step in range(1, self.config.steps + 1):
            yield vf.Task(vf.TaskData(name=f"step {step}"))


class SelfPlayEnvConfig(vf.EnvConfig):
    proposer: vf.AgentConfig = _LOCAL
    solver: vf.AgentConfig = _LOCAL
    overrides: list[str] = []  # noqa: RUF012 (pydantic copies it)
    """azr's own keys, such as `selfplay.kinds=[sql_rows]` or `selfplay.solver.samples=8`."""


@dataclass
class _Episode:
    """The agents of the episode that is being played, and their runs so far."""

    agents: vf.Agents
    traces: list[vf.Trace] = field(default_factory=list)


_playing: ContextVar[_Episode] = ContextVar("episode")


class _AgentSampler:
    """Answers azr's requests with one of the episode's agents."""

    def __init__(self, role: str) -> None:
        self._role = role

    def submit(self, request: Request) -> "asyncio.Future[list[Reply]]":
        return asyncio.gather(*(self._reply(request) for _ in range(request.samples)))

    async def _reply(self, request: Request) -> Reply:
        episode, task = _playing.get(), vf.Task(vf.TaskData(prompt=content_of(request.prompt)))
        trace = await getattr(episode.agents, self._role).run(task)
        if not trace.ok:  # a fault is never a wrong answer
            raise RuntimeError(f"the {self._role} failed: {trace.last_error}")
        episode.traces.append(trace)
        reasoning = trace.assistant_messages[-1].reasoning_content
        text = whole_text(trace.last_reply, reasoning, request.stop)
        # Its one token is the trace's number, by which the reward finds its way back.
        return Reply((len(episode.traces) - 1,), (0.0,), (0,), text, trace.is_truncated)


class SelfPlayEnv(vf.Env[SelfPlayEnvConfig]):
    """Keeps the buffers for as long as it is served, so that later episodes see earlier tasks."""

    def __init__(self, config: SelfPlayEnvConfig) -> None:
        super().__init__(config)
        self._settings, self._stack = _settings(config.overrides), ExitStack()

    async def start(self) -> None:
        config, stack = self._settings, self._stack
        verifier = stack.enter_context(closing(start_verifier(config.sandbox)))
        graders, prompts = (
            stack.enter_context(closing(Graders(verifier))),
            endpoint_prompts(config.prompt),
        )
        tools = stack.enter_context(
            closing(Toolbox(config.tools, config.sandbox, prompts, verifier))
        )
        proposer = ProposerModel(prompts, _AgentSampler("proposer"))
        self._selfplay = SelfPlay(Setup(config, prompts, graders, tools, Display(), proposer))
        await self._selfplay.prepare(_AgentSampler("solver"))

    async def stop(self) -> None:
        self._stack.close()

    async def run(self, task: vf.Task, agents: vf.Agents) -> None:
        _playing.set(episode := _Episode(agents))
        rollout = await self._selfplay.rollout(_AgentSampler("solver"), (task.data.idx or 0) + 1)
        rollout.commit()
        for played in rollout.episodes:
            trace = episode.traces[played.tokens[0]]
            trace.record_reward(played.baseline, played.reward)
            if played.solved is not None:
                trace.record_metric("correct", float(played.solved))


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    """Sends the prompt as one chat request, from this process."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: Any,
        trace: vf.Trace,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
        tool_interception_url: str | None = None,
    ) -> ProgramResult:
        messages = [message.model_dump(exclude_none=True) for message in data.prompt]
        async with AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            await client.chat.completions.create(model=ctx.model, messages=messages)
        return ProgramResult(0, "", "")


def _settings(overrides: list[str]) -> Config:
    for override in overrides:
        if not key_of(override).startswith(_READ) or override.startswith(_UNREAD):
            raise UserError(f"{key_of(override)} has no effect in a verifiers environment.")
    given = set(map(key_of, overrides))
    sizes = [size for size in _SIZES if key_of(size) not in given]
    config = compose(Config, [*sizes, *overrides, *_FIXED])
    if config.prompt.style not in ("direct", "think"):
        raise UserError("A verifiers agent holds a chat, so prompt.style must be direct or think.")
    return config
