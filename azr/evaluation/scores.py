"""From scored responses to a benchmark's results, and to the paper's averages."""

from collections.abc import Mapping, Sequence
from math import hypot
from statistics import fmean
from typing import Any

from azr.episode import Metrics
from azr.evaluation.benchmarks import CODE_SUITE, MATH_SUITE
from azr.evaluation.intervals import mean_interval, pass_at

Row = dict[str, Any]  # {id, responses, correct, parsed}, and `cut_off` and `kind` where known
Results = dict[str, dict[str, Any]]

_USUAL_KS = (1, 5, 10, 100, *(2**power for power in range(1, 11)))
_AVERAGES = {
    "code_average": CODE_SUITE,
    "math_average": MATH_SUITE,
    "overall_average": ("code_average", "math_average"),
}


def results_of(rows_by_benchmark: Mapping[str, Sequence[Row]]) -> Results:
    results = {}
    for benchmark, rows in rows_by_benchmark.items():
        results[benchmark] = _score(rows)
        if kinds := by_kind(rows):
            results[benchmark]["kinds"] = {kind: _score(part) for kind, part in kinds.items()}
    for name, members in _AVERAGES.items():
        if all(member in results for member in members):
            results[name] = _average([results[member] for member in members])
    return results


def metrics_of(results: Results) -> Metrics:
    metrics = {}
    for benchmark, result in results.items():
        for name, value in result.items():
            if name.startswith("pass@") or (name in ("cut_off", "unparsed") and value is not None):
                metrics[f"eval/{benchmark}/{name}"] = value
        for kind, part in result.get("kinds", {}).items():
            metrics[f"eval/{benchmark}/{kind}/pass@1"] = part["pass@1"]
    return metrics


def by_kind(rows: Sequence[Row]) -> dict[str, list[Row]]:
    kinds = dict.fromkeys(row["kind"] for row in rows if row.get("kind"))
    return {kind: [row for row in rows if row.get("kind") == kind] for kind in kinds}


def _score(rows: Sequence[Row]) -> dict[str, Any]:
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
    """Each part counts the same, and their errors are independent."""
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
