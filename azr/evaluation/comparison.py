"""Two evaluations, problem by problem."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from azr.errors import UserError
from azr.evaluation.folder import EvalFolder, is_same_problem
from azr.evaluation.scores import GradedProblem, Results, by_kind, paired_change

# With fewer changed problems, even all in one direction is not significant by the sign test.
_LEAST_CHANGED = 6
_TELLING_SETTINGS = ("prompt.", "temperature", "top_p", "max_tokens")


def compare(before: EvalFolder, after: EvalFolder) -> Results:
    """For each benchmark in both: the change in pass@1 over the problems that both scored."""
    for store in (before, after):
        if not store.benchmarks():
            raise UserError(
                f"{store.path} holds no evaluation. Name an output folder of `azr eval`, "
                "or a run's eval/step-N."
            )
    changes = {}
    for benchmark in sorted({*before.benchmarks()} & {*after.benchmarks()}):
        old, new = ({row["id"]: row for row in _rows(s, benchmark)} for s in (before, after))
        both = [row for id, row in new.items() if id in old]
        if odd := [row["id"] for row in both if not is_same_problem(row, old[row["id"]])]:
            raise UserError(f"{benchmark}: the id {odd[0]} is another problem in each evaluation.")
        if both:
            changes[benchmark] = _change(old, both) | {"unpaired": len(old.keys() ^ new.keys())}
            if kinds := by_kind(both):
                changes[benchmark]["kinds"] = {k: _change(old, rows) for k, rows in kinds.items()}
    if not changes:
        raise UserError(f"{before.path} and {after.path} have no problem in common.")
    return changes


def differences(before: EvalFolder, after: EvalFolder) -> list[str]:
    """The settings that would move the scores even with the same weights."""
    old, new = _settings(before), _settings(after)
    return [
        f"{key} is {old[key]!r:.60} in one and {new[key]!r:.60} in the other"
        for key in sorted(old.keys() & new.keys())
        if old[key] != new[key] and key.startswith(_TELLING_SETTINGS)
    ]


def verdict_on(change: dict[str, Any]) -> Literal["gain", "loss", "noise"]:
    low, high = change["interval"]
    if low * high <= 0 or change["gained"] + change["lost"] < _LEAST_CHANGED:
        return "noise"
    return "gain" if low > 0 else "loss"


def _settings(store: EvalFolder) -> dict[str, Any]:
    """A run's evaluations have them only in their results."""
    recorded = (result["settings"] for result in store.results().values() if "settings" in result)
    return store.settings() or next(recorded, {})


def _rows(store: EvalFolder, benchmark: str) -> list[GradedProblem]:
    rows = store.rows(benchmark)
    if not all("id" in row and row.get("correct") for row in rows):
        raise UserError(f"{store.file(benchmark)} holds no verdicts. Score it with `azr eval`.")
    return rows


def _change(old: dict[str, GradedProblem], rows: Sequence[GradedProblem]) -> dict[str, Any]:
    before = [fmean(old[row["id"]]["correct"]) for row in rows]
    after = [fmean(row["correct"]) for row in rows]
    change, reach = paired_change(before, after)
    return {
        "n": len(rows),
        "before": fmean(before),
        "after": fmean(after),
        "change": change,
        "interval": [change - reach, change + reach],
        "gained": sum(new > was for was, new in zip(before, after, strict=True)),
        "lost": sum(new < was for was, new in zip(before, after, strict=True)),
    }
