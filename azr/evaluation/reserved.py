"""Scoring the solver, greedily, on the task sets that it never trains on."""

import asyncio
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from azr.config.schema import Config
from azr.episode import Metrics, Sampler
from azr.errors import UserError
from azr.evaluation.intervals import wilson_interval
from azr.tasks.player import Player
from azr.tasks.registry import make_kinds
from azr.tasks.reserved import reserved_tasks
from azr_sandbox import SandboxError


@dataclass(frozen=True)
class Evaluation:
    """Rows `{id, kind, responses, correct}`, by benchmark."""

    rows: dict[str, list[dict[str, Any]]]

    def results(self) -> dict[str, dict[str, Any]]:
        results = {}
        for benchmark, rows in self.rows.items():
            kinds = dict.fromkeys(row["kind"] for row in rows)
            by_kind = {kind: _score([row for row in rows if row["kind"] == kind]) for kind in kinds}
            results[benchmark] = _score(rows) | {"kinds": by_kind}
        return results

    def metrics(self) -> Metrics:
        metrics = {}
        for benchmark, result in self.results().items():
            metrics[f"eval/{benchmark}/pass@1"] = result["pass@1"]
            for kind, part in result["kinds"].items():
                metrics[f"eval/{benchmark}/{kind}/pass@1"] = part["pass@1"]
        return metrics


class Evaluator:
    """Scores all three kinds, whichever are trained, so that runs compare."""

    def __init__(self, config: Config, player: Player) -> None:
        self._player = player
        self._benchmarks = config.eval.benchmarks
        self._problems = [
            (benchmark, kind, number, task)
            for benchmark in dict.fromkeys(config.eval.benchmarks)
            for kind in make_kinds(reserved_tasks(benchmark), config.selfplay.proposer)
            for number, task in enumerate(reserved_tasks(benchmark)[kind.name][: config.eval.limit])
        ]
        for benchmark, kind, _, task in self._problems:
            if not player.fits(kind.ask_solver(task)):
                raise UserError(
                    f"A {benchmark} prompt is longer than {player.max_prompt_tokens} tokens. Raise "
                    "prompt.max_tokens if the model's context allows, or set eval.benchmarks=[]."
                )

    async def evaluate(self, sampler: Sampler) -> Evaluation:
        answers = await asyncio.gather(
            *(
                self._player.solve(sampler, kind, task, 1, 0, greedy=True)
                for _, kind, _, task in self._problems
            )
        )
        rows: dict[str, list[dict[str, Any]]] = {benchmark: [] for benchmark in self._benchmarks}
        for (benchmark, kind, number, _), (attempt,) in zip(self._problems, answers, strict=True):
            if attempt.verdict.verdict == "error":
                raise SandboxError(attempt.verdict.reason)
            rows[benchmark].append(
                {
                    "id": f"{kind.name}/{number}",
                    "kind": kind.name,
                    "responses": [attempt.reply.text],
                    "correct": [attempt.verdict.verdict == "correct"],
                }
            )
        return Evaluation(rows)


def _score(rows: list[dict[str, Any]]) -> dict[str, Any]:
    share = fmean(row["correct"][0] for row in rows)
    return {"pass@1": share, "n": len(rows), "interval": wilson_interval(share, len(rows))}
