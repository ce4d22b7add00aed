"""Scoring a model, or its saved responses, on benchmarks."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from itertools import compress
from typing import Any, NamedTuple, Protocol

from azr.config.schema import EvalConfig, ToolsConfig
from azr.data.digests import digest_value
from azr.envs.tools.toolbox import Toolbox
from azr.envs.tools.turns import ToolSampler
from azr.errors import RunError, UserError
from azr.evaluation.benchmarks import (
    DOCTESTS,
    BenchmarkSetup,
    expand,
    first_problems,
    load_problems,
    retention,
    takes_tools,
)
from azr.evaluation.benchmarks.retention import RETENTION, Replies
from azr.evaluation.copies import joined
from azr.evaluation.folder import EvalFolder, is_same_problem
from azr.evaluation.scores import GradedProblem, Results, results_of
from azr.graders.problem import Graders, Problem
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.endpoint import EndpointReply
from azr.types import Progress, Request, Sampler, derive_seed
from azr_sandbox.pool import describe_missing

Benchmarks = Mapping[str, Sequence[Problem]]

_TRACE_TOKENS = 1024


class Responses(NamedTuple):
    """A problem's responses, or why an endpoint gave none."""

    texts: Sequence[str]
    cut_off: Sequence[bool] | None = None  # if that is known
    sent: Mapping[str, Any] | None = None  # as in `EndpointReply`
    refusal: str | None = None


class Responder(Protocol):
    """Where responses come from: a model, or a file."""

    async def __call__(self, benchmark: str, problem: Problem) -> Responses: ...

    def is_void(self, benchmark: str, problem: Problem) -> bool:
        """Whether responses that a folder holds for this problem must be replaced."""
        ...


def load_benchmarks(setup: BenchmarkSetup, warn: Callable[[str], None]) -> Benchmarks:
    """Load the problems, but for those of `retention`, which need a model: see `with_retention`."""
    config = setup.config
    loaded = {
        name: first_problems(name, load_problems(name, setup), config.limit)
        for name in expand(config.benchmarks, config.data, setup.prefix)
        if name != RETENTION
    }
    if loaded.get(DOCTESTS) == []:
        lack = "The package has no doctests that give their documented values in the sandbox"
        if config.benchmarks == [DOCTESTS]:
            raise UserError(f"{lack}.")
        warn(f"{lack}, so that benchmark is left out.")
        del loaded[DOCTESTS]
    return loaded


def with_retention(
    benchmarks: Benchmarks, replies: Replies, encoder: Encoder, limit: int | None
) -> Benchmarks:
    """Add the benchmark that is made of the starting model's replies."""
    problems = first_problems(RETENTION, retention.problems(replies, encoder), limit)
    return {**benchmarks, RETENTION: problems}


def response_settings(
    config: EvalConfig, prompts: PromptBuilder, tools: ToolsConfig
) -> dict[str, Any]:
    """Return the settings with which responses are sampled, as the results record them."""
    prompt = {f"prompt.{key}": value for key, value in prompts.style.settings.items()}
    return config.sampling() | prompt | ({"tools": tools.use} if tools.use else {})


class Evaluator:
    """Collects responses to the benchmarks' problems, grades them and writes the results.

    The results record `settings`, which decide the responses, and `grading`, for their verdicts.
    """

    def __init__(
        self,
        benchmarks: Benchmarks,
        graders: Graders,
        progress: Progress,
        settings: Mapping[str, Any],
        grading: Mapping[str, Any] | None = None,
    ) -> None:
        self._benchmarks = benchmarks
        self._graders = graders
        self._progress = progress
        self._settings = dict(settings)
        self._grading = {"grading": dict(grading)} if grading else {}
        self._unparsed: dict[str, list[str]] = {}
        packages, layers = ("azr", "math-verify", "torch", "transformers"), graders.verifier.layers
        self._record: dict[str, Any] = {"versions": {p: version(p) for p in packages}}
        if gap := describe_missing(layers):
            self._record["weaker_confinement"] = (
                f"{gap} Code ran under the sandbox's portable floor instead, which may refuse a "
                "right solution's imports."
            )

    async def score(self, respond: Responder, folder: EvalFolder) -> Results:
        """Score every benchmark. Problems that the folder already holds are not asked again."""
        scored = {name: await self._score_one(name, respond, folder) for name in self._benchmarks}
        results = results_of({name: joined(rows) for name, (rows, _) in scored.items()})
        for name in results:
            results[name] |= {"settings": self._settings} | self._grading | self._record
        for name, (rows, refusals) in scored.items():
            results[name] |= self._endpoint_notes(name, rows, refusals)
            problems = self._benchmarks[name]
            results[name]["data_digest"] = digest_value([p.content_digest for p in problems])
            if ids := await self._unparsed_golds(name):
                results[name]["unparsed_golds"] = ids
        folder.write_results(results)
        return results

    def _endpoint_notes(
        self, name: str, rows: Sequence[GradedProblem], refusals: Mapping[str, str]
    ) -> dict[str, Any]:
        """Warn of the parameters and problems that an endpoint refused, and return their record."""
        notes: dict[str, Any] = {}
        if sent := {key: value for row in rows for key, value in row.get("sent", {}).items()}:
            left_out = [key for key, value in sent.items() if value is None]
            notes |= {"settings": self._settings | sent, "not_sent": left_out}
            self._progress.warn(
                f"{name}: the endpoint does not take {', '.join(left_out)} as asked. `settings` "
                "in results.json has what was sent."
            )
        if refusals:
            notes["refused"], reason = dict(refusals), next(iter(refusals.values()))
            self._progress.warn(
                f"{name}: the endpoint refused {len(refusals)} problem(s), which are left out of "
                f"the score and listed under `refused` in results.json: {reason}."
            )
        return notes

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
        self, name: str, respond: Responder, folder: EvalFolder
    ) -> tuple[list[GradedProblem], dict[str, str]]:
        """Return a benchmark's graded rows, and the reason for each id that an endpoint refused."""
        problems = self._benchmarks[name]
        held = self._held_rows(name, respond, folder)
        rows = {p.id: held[p.id] for p in problems if self._is_graded(p, held.get(p.id, {}))}
        if held:
            again = f", and grading {len(held) - len(rows)} of them again" if rows != held else ""
            self._progress.say(
                f"{name}: resuming after {len(held)} of {len(problems)} problems{again}."
            )
        refusals: dict[str, str] = {}

        async def score_problem(problem: Problem) -> None:
            if row := held.get(problem.id):
                responses = Responses(row["responses"], row.get("cut_off"), row.get("sent"))
            else:
                responses = await respond(name, problem)
            if responses.refusal is None:
                rows[problem.id] = await self._judge(problem, responses)
                folder.add(name, rows[problem.id])
            else:
                refusals[problem.id] = responses.refusal
                if 2 * len(refusals) > len(problems):  # a score on the rest would mislead
                    raise UserError(
                        f"The endpoint refuses most problems of {name}: {responses.refusal}. "
                        "If it is their length, lower max_tokens."
                    )
            self._progress.count(name, len(rows) + len(refusals), len(problems))

        await asyncio.gather(*(score_problem(p) for p in problems if p.id not in rows))
        ordered = [rows[problem.id] for problem in problems if problem.id in rows]
        folder.write_rows(name, ordered)
        return ordered, {p.id: refusals[p.id] for p in problems if p.id in refusals}

    def _held_rows(
        self, name: str, respond: Responder, folder: EvalFolder
    ) -> dict[str, GradedProblem]:
        """Return the folder's rows whose responses still stand, and leave only those in it."""
        problems = {problem.id: problem for problem in self._benchmarks[name]}
        rows = {row["id"]: row for row in folder.stored_rows(name)}
        if not all(id in problems and _was_asked(problems[id], row) for id, row in rows.items()):
            raise UserError(
                f"{folder.file(name)} holds responses to problems that are not among this "
                "evaluation's: the data has changed, or the limit is lower. Choose another output."
            )
        rows = {id: row for id, row in rows.items() if not respond.is_void(name, problems[id])}
        folder.write_rows(name, list(rows.values()))
        return rows

    def _is_graded(self, problem: Problem, row: GradedProblem) -> bool:
        """Whether a row's verdicts still hold."""
        is_same = row.get("grading_digest") == self._grading_digest(problem)
        return is_same and row.get("copy_of") == problem.copy_of and problem.rules is not None

    def _grading_digest(self, problem: Problem) -> str:
        return digest_value([problem.content_digest, problem.rules, self._record])[:16]

    async def _judge(self, problem: Problem, responses: Responses) -> GradedProblem:
        texts, cut_off = responses.texts, responses.cut_off
        scores = await problem.score_all(texts, cut_off or [False] * len(texts), self._graders)
        row = {
            "id": problem.id,
            "kind": problem.kind,
            "copy_of": problem.copy_of,
            "responses": list(texts),
            "correct": [(score or 0) >= 1 for score in scores],
            "parsed": [score is not None for score in scores],
            "cut_off": cut_off,
            "sent": responses.sent or None,
            **problem.fingerprint,
            "prompt_digest": problem.prompt_digest,
            "grading_digest": self._grading_digest(problem),
        }
        return {name: value for name, value in row.items() if value is not None}


def _was_asked(problem: Problem, row: GradedProblem) -> bool:
    """Whether a row's responses are to this very prompt. Older rows tell less about theirs."""
    is_same_prompt = row.get("prompt_digest") in (None, problem.prompt_digest)
    return is_same_prompt and is_same_problem(row, problem.fingerprint)


class EvalGenerator:
    """Samples the model's responses to benchmark problems.

    It builds every request up front, so that a prompt with no room for a reply fails at once.
    `has_failed` says whether a request's stored replies were a server's failures.
    """

    def __init__(
        self,
        benchmarks: Benchmarks,
        config: EvalConfig,
        prompts: PromptBuilder,
        sampler: Sampler,
        tools: Toolbox,
        has_failed: Callable[[Request], bool] = lambda _: False,
    ) -> None:
        self.benchmarks, self._prompts, self._has_failed = benchmarks, prompts, has_failed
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
        sent: dict[str, Any] = {}
        for reply in replies:
            if isinstance(reply, EndpointReply):
                if reply.fault:
                    return Responses([], refusal=reply.fault)
                sent |= reply.sent
            elif reply.fault:
                raise RunError(f"{reply.fault}. Once it is mended, the same command resumes.")
        if problem.tokens:
            return Responses([reply.text for reply in replies])
        texts = [self._prompts.style.response(problem.question, reply.text) for reply in replies]
        return Responses(texts, [reply.truncated for reply in replies], sent)

    def is_void(self, benchmark: str, problem: Problem) -> bool:
        return self._has_failed(self._requests[benchmark, problem.id])

    def _request(self, benchmark: str, problem: Problem, config: EvalConfig) -> Request:
        if problem.tokens:
            return Request(problem.tokens, 1, 1, 0, 0.0, 1.0, ())
        usual = problem.reasoning_tokens if self._prompts.style.reasons else problem.plain_tokens
        if self._prompts.style.traces(problem.question):
            usual = _TRACE_TOKENS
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
