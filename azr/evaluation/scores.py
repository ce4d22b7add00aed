"""From graded responses to a benchmark's scores, with their intervals, and the paper's averages."""

from collections.abc import Mapping, Sequence
from math import comb, hypot, sqrt
from statistics import fmean, pvariance
from typing import Any

from azr.evaluation.benchmarks import CODE_SUITE, MATH_SUITE
from azr.types import Metrics

# {id, responses, correct, parsed}, and `cut_off` and `kind` where known
GradedProblem = dict[str, Any]
Results = dict[str, dict[str, Any]]

_USUAL_KS = (1, 5, 10, 100, *(2**power for power in range(1, 11)))
_AVERAGES = {
    "code_average": CODE_SUITE,
    "math_average": MATH_SUITE,
    "overall_average": ("code_average", "math_average"),
}

_Z = 1.959964  # the normal quantile of a 95% interval


def results_of(rows_by_benchmark: Mapping[str, Sequence[GradedProblem]]) -> Results:
    results = {}
    for benchmark, rows in rows_by_benchmark.items():
        results[benchmark] = _score(rows)
        if kinds := by_kind(rows):
            results[benchmark]["kinds"] = {kind: _score(part) for kind, part in kinds.items()}
    return with_averages(results)


def with_averages(results: Results) -> Results:
    """Add the average of each whole suite, or bring it up to date."""
    results = dict(results)
    for name, members in _AVERAGES.items():
        if all(member in results for member in members):
            results[name] = results.get(name, {}) | _average([results[m] for m in members])
    return results


def metrics_of(results: Results) -> Metrics:
    metrics = {}
    for benchmark, result in results.items():
        for name, value in result.items():
            if name.startswith("pass@") or (
                name in ("n", "cut_off", "unparsed") and value is not None
            ):
                metrics[f"eval/{benchmark}/{name}"] = value
        for kind, part in result.get("kinds", {}).items():
            metrics[f"eval/{benchmark}/{kind}/pass@1"] = part["pass@1"]
    return metrics


def by_kind(rows: Sequence[GradedProblem]) -> dict[str, list[GradedProblem]]:
    kinds = dict.fromkeys(row["kind"] for row in rows if row.get("kind"))
    return {kind: [row for row in rows if row.get("kind") == kind] for kind in kinds}


def pass_at(k: int, marks: Sequence[bool]) -> float:
    """The unbiased estimate of the chance that one of `k` samples is right."""
    return 1 - comb(len(marks) - sum(marks), k) / comb(len(marks), k)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a proportion.

    Unlike the normal approximation, it stays accurate near 0 and 1, where small models score.
    """
    centre = share + _Z**2 / (2 * count)
    half_width = _Z * sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return max(0.0, (centre - half_width) / scale), min(1.0, (centre + half_width) / scale)


def mean_interval(scores: Sequence[float], samples: int) -> tuple[float, float]:
    """Return a 95% interval for the mean of the problems' scores.

    It is Wilson's, at the number of right-or-wrong trials that would vary as much as these scores.
    """
    share, spread = fmean(scores), pvariance(scores)
    trials_per_problem = min(samples, share * (1 - share) / spread) if spread else 1
    return wilson_interval(share, len(scores) * trials_per_problem)


def _score(rows: Sequence[GradedProblem]) -> dict[str, Any]:
    samples = min(len(row["correct"]) for row in rows)
    result: dict[str, Any] = {}
    for k in sorted({k for k in (*_USUAL_KS, samples) if k <= samples}):
        scores = [pass_at(k, row["correct"]) for row in rows]
        result[f"pass@{k}"] = fmean(scores)
        result["interval" if k == 1 else f"interval@{k}"] = list(mean_interval(scores, samples))
    cut_off = [cut for row in rows for cut in row.get("cut_off", [])]
    return result | {
        "n": len(rows),
        "samples": samples,
        "cut_off": fmean(cut_off) if cut_off else None,
        "unparsed": fmean(not parsed for row in rows for parsed in row["parsed"]),
    }


def _average(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Average benchmarks with equal weights, treating their errors as independent."""
    mean = fmean(part["pass@1"] for part in parts)
    below, above = (
        hypot(*(part["interval"][side] - part["pass@1"] for part in parts)) / len(parts)
        for side in (0, 1)
    )
    return {
        "pass@1": mean,
        "interval": [mean - below, mean + above],
        "n": sum(part["n"] for part in parts),
    }
