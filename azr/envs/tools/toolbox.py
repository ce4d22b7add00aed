"""A run's tools: telling the model of them, calling them, and wording what they reply."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from azr.config.schema import SandboxConfig, ToolsConfig
from azr.config.validate import nearest
from azr.envs.tools.interpreter import Interpreter
from azr.envs.tools.search import Search
from azr.envs.tools.tool import Tool
from azr.errors import RunError, UserError
from azr.graders.problem import Problem
from azr.plugins import is_import_path, load_plugin
from azr.prompts.builder import PromptBuilder
from azr.types import Tokens
from azr_sandbox import Limits
from azr_sandbox.rows import Verifier

ANSWER = "answer"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30


class ToolError(RunError):
    """Raised when a tool gives no usable reply after all its retries."""


def find_tool(name: str) -> type[Tool]:
    ours: dict[str, type[Tool]] = {tool.name: tool for tool in (Search, Interpreter)}
    if not is_import_path(name):
        if name not in ours:
            raise UserError(f"tools.use: there is no tool {name!r}. {nearest(name, ours)}")
        return ours[name]
    tool = load_plugin(name, "tools.use", Tool)
    tag = str(getattr(tool, "name", ""))
    if not (re.fullmatch(r"[\w-]+", tag) and hasattr(tool, "purpose")) or tag in (ANSWER, "think"):
        raise UserError(f"tools.use: {name} needs a `purpose`, and a `name` that can be its tag.")
    return tool


class Toolbox:
    """Describes a run's tools to the model, and calls them. It is falsy if there are none."""

    def __init__(
        self,
        config: ToolsConfig,
        sandbox: SandboxConfig,
        prompts: PromptBuilder,
        verifier: Verifier,
    ) -> None:
        makers: dict[type[Tool], Callable[[], Tool]] = {
            Search: lambda: Search(config.search),
            Interpreter: lambda: Interpreter(
                verifier, Limits(sandbox.cpu_seconds, sandbox.memory_mb)
            ),
        }
        self.config = config
        self._tools = {kind.name: makers.get(kind, kind)() for kind in map(find_tool, config.use)}
        if len(self._tools) < len(config.use):
            raise UserError("tools.use names two tools with the same tag.")
        self.context_tokens = min(prompts.context_tokens, config.context_tokens or 1 << 30)
        self.stop = tuple(f"</{tag}>" for tag in (*self._tools, ANSWER))
        self._action = re.compile(rf"<({'|'.join((*self._tools, ANSWER))})>(.*?)</\1>", re.DOTALL)
        self._encoder = prompts.style.encoder
        self._threads = ThreadPoolExecutor(config.concurrency, "azr-tool")
        uses = (f"Write <{t.name}>...</{t.name}> to {t.purpose}." for t in self._tools.values())
        self.guide = f"{' '.join(uses)} Write <{ANSWER}>...</{ANSWER}> to give your final answer."

    def __bool__(self) -> bool:
        return bool(self._tools)

    def introduce(self, problem: Problem) -> Problem:
        """Put the guide to the tools before a prompt, unless it already names every tool's tag."""
        instruction, completion = problem.question.instruction, problem.question.completion
        wording = "".join([instruction.text, *(turn["content"] for turn in instruction.earlier)])
        if all(f"<{name}>" in wording for name in self._tools):
            return problem
        question = replace(
            problem.question,
            instruction=replace(instruction, text=f"{self.guide}\n\n{instruction.text}"),
            completion=replace(completion, text=f"{self.guide}\n\n{completion.text}"),
        )
        return replace(problem, question=question)

    def action(self, turn: str) -> tuple[str | None, str]:
        """Return the tag and content of a turn's first whole element. An empty call has no tag."""
        found = self._action.search(turn)
        if not found or not (found[2].strip() or found[1] == ANSWER):
            return None, ""
        return found[1], found[2].strip()

    async def observe(self, name: str | None, request: str, room: int) -> tuple[str, Tokens]:
        """Call a tool, and return its reply as text and as at most `room` tokens, with tags.

        If `name` is None, the tokens are a reminder of how to use the tools.
        """
        if name is None:
            return "", self._encoder.continuation(f"\n\n{self.guide}\n\n")
        tool = self._tools[name]
        opening, closing = (
            self._encoder.continuation(tag)
            for tag in (f"\n\n<{tool.reply_tag}>", f"</{tool.reply_tag}>\n\n")
        )
        kept = max(0, min(room, self.config.reply_tokens) - len(opening) - len(closing))
        # No token has a hundred characters, and encoding megabytes would take seconds.
        reply = self._encoder.continuation((await self._call(tool, request))[: 100 * kept])[:kept]
        return self._encoder.decode(reply), (*opening, *reply, *closing)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _call(self, tool: Tool, request: str) -> str:
        for attempt in range(self.config.retries + 1):
            pause = min(_FIRST_PAUSE * 2 ** (attempt - 1), _LONGEST_PAUSE) if attempt else 0
            await asyncio.sleep(pause)
            try:
                reply = await asyncio.wrap_future(self._threads.submit(tool.call, request))
            except Exception as error:  # whatever a user's tool raises
                cause = f"{type(error).__name__}: {error}"
                continue
            if isinstance(reply, str) and reply.strip():
                return reply
            cause = f"it returned {reply!r:.60}, not text"
        raise ToolError(f"The {tool.name} tool failed: {cause:.300}")
