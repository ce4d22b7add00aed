"""Which topics a run's tasks really use, and which of those the solver has learned."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

COVERAGE_FILE, COVERAGE_FORMAT = "topics.json", 1
_LATEST, _LEARNED = 5, 0.5  # how many of a topic's tasks tell, and the solve rate that they need


def coverage(offered: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Sum up the buffers' rows by topic. `offered` is the entry `topics` of `run.json`.

    A topic's solve rate is that of its newest tasks.
    """
    tasks, rates = defaultdict(set), defaultdict(list)
    for row in sorted(rows, key=lambda row: row.get("step") or 0):
        for topic in row.get("topics", ()):
            tasks[topic].add(row.get("id"))
            if row.get("solve_rate") is not None and row["kind"] in offered["rated_by"]:
                rates[topic].append(row["solve_rate"])
    topics = {}
    for name in offered["names"]:
        rate = round(fmean(rates[name][-_LATEST:]), 3) if rates[name] else None
        is_learned = rate is not None and rate >= _LEARNED
        topics[name] = {"tasks": len(tasks[name]), "solve_rate": rate, "learned": is_learned}
    return {"format": COVERAGE_FORMAT, "topics": topics, "left_out": offered["left_out"]}


def coverage_sentence(summary: Mapping[str, Any]) -> str:
    topics = summary["topics"].values()
    covered, learned = (sum(bool(each[key]) for each in topics) for key in ("tasks", "learned"))
    left_out = f" {len(summary['left_out'])} more were left out." if summary["left_out"] else ""
    return (
        f"Of {len(topics)} topics, the tasks cover {covered}, and {learned} are learned.{left_out}"
    )
