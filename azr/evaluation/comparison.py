"""Compares two evaluations, problem by problem."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from azr.errors import UserError
from azr.evaluation.folder import EvalFolder, is_same_problem
from azr.evaluation.scores import GradedProblem, Results, by_kind
from azr.evaluation.seeds import difference_over_seeds

_SCORE_SETTINGS = ("prompt.", "temperature", "top_p", "max_tokens", "max_completion_tokens")


def compare(before: EvalFolder, after: EvalFolder) -> Results:
    """Return the change in pass@1 on each shared benchmark, over the problems that both scored."""
    for folder in (before, after):
        if not folder.benchmarks():
            raise UserError(
                f"{folder.path} holds no evaluation. Name an output folder of `azr eval`, "
                "or a run's eval/step-N."
            )
    changes = {}
    for benchmark in sorted({*before.benchmarks()} & {*after.benchmarks()}):
        old, new = ({row["id"]: row for row in s.rows(benchmark)} for s in (before, after))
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
    """Describe what differs, and would move the scores even with the same weights."""
    old, new = _settings(before), _settings(after)
    is_known = old and new and "responses" not in old | new  # saved ones do not say how
    found = [
        f"{key} is {old.get(key, 'unset')!r:.60} in one and {new.get(key, 'unset')!r:.60} "
        "in the other"
        for key in sorted(old | new)
        if is_known and old.get(key) != new.get(key) and key.startswith(_SCORE_SETTINGS)
    ]
    theirs = before.results()
    for name, result in after.results().items():
        other = theirs.get(name, {})
        for key, what in (("data_digest", "problems or gold answers"), ("grading", "graders")):
            if key in result and other.get(key, result[key]) != result[key]:
                found.append(f"{name} has other {what} in each")
    return found


def verdict_on(change: dict[str, Any]) -> Literal["gain", "loss", "noise"]:
    low, high = change["interval"]
    return "gain" if low > 0 else "loss" if high < 0 else "noise"


def _settings(folder: EvalFolder) -> dict[str, Any]:
    """Return an evaluation's settings. Its results have them as an endpoint really got them."""
    recorded = (result["settings"] for result in folder.results().values() if "settings" in result)
    return next(recorded, None) or folder.settings() or {}


def _change(old: dict[str, GradedProblem], rows: Sequence[GradedProblem]) -> dict[str, Any]:
    before = [fmean(old[row["id"]]["correct"]) for row in rows]
    after = [fmean(row["correct"]) for row in rows]
    change, low, high = difference_over_seeds([before], [after])
    return {
        "n": len(rows),
        "before": fmean(before),
        "after": fmean(after),
        "change": change,
        "interval": [low, high],
        "margin": max(change - low, high - change),  # the interval stops at -1 and 1
        "gained": sum(new > was for was, new in zip(before, after, strict=True)),
        "lost": sum(new < was for was, new in zip(before, after, strict=True)),
    }
