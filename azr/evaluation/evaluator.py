"""Scoring a model, or its saved responses, on benchmarks."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.metadata import version
from itertools import compress
from typing import Any

from azr.config.schema import EvalConfig, ToolsConfig
from azr.envs.tools.toolbox import Toolbox
from azr.envs.tools.turns import ToolSampler
from azr.errors import RunError, UserError
from azr.evaluation.benchmarks import (
    BenchmarkSetup,
    expand,
    first_problems,
    load_problems,
    takes_tools,
)
from azr.evaluation.folder import EvalFolder, is_same_problem
from azr.evaluation.scores import GradedProblem, Results, results_of
from azr.graders.problem import Graders, Problem
from azr.prompts.builder import PromptBuilder
from azr.types import Progress, Request, Sampler, derive_seed

Benchmarks = Mapping[str, Sequence[Problem]]
# A problem's responses, and which of them were cut off if that is known.
Responses = tuple[Sequence[str], Sequence[bool] | None]


def load_benchmarks(setup: BenchmarkSetup) -> Benchmarks:
    config = setup.config
    return {
        name: first_problems(name, load_problems(name, setup), config.limit)
        for name in expand(config.benchmarks, config.data, setup.prefix)
    }


def response_settings(
    config: EvalConfig, prompts: PromptBuilder, tools: ToolsConfig
) -> dict[str, Any]:
    """Return the settings with which responses are sampled, as the results record them."""
    prompt = {f"prompt.{key}": value for key, value in prompts.style.settings.items()}
    return config.sampling() | prompt | ({"tools": tools.use} if tools.use else {})


class Evaluator:
    """Collects responses to the benchmarks' problems, grades them and writes the results."""

    def __init__(
        self,
        benchmarks: Benchmarks,
        graders: Graders,
        progress: Progress,
        settings: Mapping[str, Any],
    ) -> None:
        self._benchmarks = benchmarks
        self._graders = graders
        self._progress = progress
        self._unparsed: dict[str, list[str]] = {}
        packages = ("azr", "math-verify", "torch", "transformers")
        self._record = {"settings": dict(settings), "versions": {p: version(p) for p in packages}}

    async def score(
        self, respond: Callable[[str, Problem], Awaitable[Responses]], folder: EvalFolder
    ) -> Results:
        """Score every benchmark. Problems that the folder already holds are not asked again."""
        rows = {name: await self._score_one(name, respond, folder) for name in self._benchmarks}
        results = {name: result | self._record for name, result in results_of(rows).items()}
        for name in self._benchmarks:
            if ids := await self._unparsed_golds(name):
                results[name]["unparsed_golds"] = ids
        folder.write_results(results)
        return results

    async def _unparsed_golds(self, name: str) -> list[str]:
        if name not in self._unparsed:
            problems = self._benchmarks[name]
            marks = await asyncio.gather(*(p.has_unparsed_gold(self._graders) for p in problems))
            ids = self._unparsed[name] = [problem.id for problem in compress(problems, marks)]
            if ids:
                self._progress.warn(
                    f"{name}: {len(ids)} gold answer(s) cannot be parsed, so only the same "
                    f"spelling is right. `unparsed_golds` in results.json has them all: "
                    f"{', '.join(ids[:10])}"
                )
        return self._unparsed[name]

    async def _score_one(
        self, name: str, respond: Callable[[str, Problem], Awaitable[Responses]], folder: EvalFolder
    ) -> list[GradedProblem]:
        problems = self._benchmarks[name]
        fingerprints = {problem.id: problem.fingerprint for problem in problems}
        rows = {row["id"]: row for row in folder.rows(name)}
        if not all(
            id in fingerprints and is_same_problem(row, fingerprints[id])
            for id, row in rows.items()
        ):
            raise UserError(
                f"{folder.file(name)} holds responses to problems that are not among this "
                "evaluation's: the data has changed, or the limit is lower. Choose another output."
            )
        if rows:
            self._progress.say(f"{name}: resuming after {len(rows)} of {len(problems)} problems.")
        folder.write_rows(name, list(rows.values()))

        async def score_problem(problem: Problem) -> None:
            row = await self._judge(problem, *await respond(name, problem))
            rows[problem.id] = row | fingerprints[problem.id]
            folder.add(name, rows[problem.id])
            self._progress.count(name, len(rows), len(problems))

        await asyncio.gather(*(score_problem(p) for p in problems if p.id not in rows))
        ordered = [rows[problem.id] for problem in problems]
        folder.write_rows(name, ordered)
        return ordered

    async def _judge(
        self, problem: Problem, responses: Sequence[str], cut_off: Sequence[bool] | None
    ) -> GradedProblem:
        scores = await problem.score_all(
            responses, cut_off or [False] * len(responses), self._graders
        )
        row = {
            "id": problem.id,
            "kind": problem.kind,
            "responses": list(responses),
            "correct": [(score or 0) >= 1 for score in scores],
            "parsed": [score is not None for score in scores],
            "cut_off": cut_off,
        }
        return {name: value for name, value in row.items() if value is not None}


class EvalGenerator:
    """Samples the model's responses to benchmark problems.

    It builds every request up front, so that a prompt with no room for a reply fails at once.
    """

    def __init__(
        self,
        benchmarks: Benchmarks,
        config: EvalConfig,
        prompts: PromptBuilder,
        sampler: Sampler,
        tools: Toolbox,
    ) -> None:
        self._prompts = prompts
        with_tools = [name for name in benchmarks if tools and takes_tools(name)]
        self._samplers: dict[str, Sampler] = dict.fromkeys(benchmarks, sampler)
        self._samplers |= dict.fromkeys(with_tools, ToolSampler(sampler, tools))
        self._requests = {
            (name, problem.id): self._request(
                name, tools.introduce(problem) if name in with_tools else problem, config
            )
            for name, problems in benchmarks.items()
            for problem in problems
        }

    async def __call__(self, benchmark: str, problem: Problem) -> Responses:
        replies = await self._samplers[benchmark].submit(self._requests[benchmark, problem.id])
        for reply in replies:
            if reply.fault:
                raise RunError(f"{reply.fault}. Once it is mended, the same command resumes.")
        texts = [self._prompts.style.response(problem.question, reply.text) for reply in replies]
        return texts, [reply.truncated for reply in replies]

    def _request(self, benchmark: str, problem: Problem, config: EvalConfig) -> Request:
        usual = problem.reasoning_tokens if self._prompts.style.reasons else problem.plain_tokens
        request = self._prompts.request(
            problem.question,
            config.samples,
            config.max_tokens or usual,
            derive_seed(config.seed, benchmark, problem.id),
            config.sampling_temperature,
            config.top_p,
        )
        if request.max_tokens < 1:
            raise UserError(
                f"{problem.place}: its prompt of {len(request.prompt)} tokens fills the model's "
                f"context. Leave out {benchmark}, or use a model with a longer one."
            )
        return request
