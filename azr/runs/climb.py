"""Whether a run's tasks grow harder, and the families in which they grow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import filter as matching
from math import sqrt
from statistics import fmean
from typing import Any

from azr.data.files import read_json, read_lines
from azr.errors import UserError
from azr.evaluation.seeds import reach_of
from azr.runs.stored import StoredRun
from azr.types import Metrics

MATRIX_FILE, MATRIX_FORMAT = "curriculum.json", 1
_SIGNS_OF_COLLAPSE = ("propose/novelty", "propose/program_size", "propose/*/valid")
_CLEAR_GROWTH = 1.15  # of the live size, from the first third of the steps to the last
_FAMILIES, _MEMBERS, _PROGRAM_CHARACTERS = 2, 8, 1000


def read_matrix(run: StoredRun) -> dict[str, Any] | None:
    """Return what `azr curriculum` has written, if it has been run."""
    if not (file := run.path / MATRIX_FILE).exists():
        return None
    if (matrix := read_json(file)).get("format") != MATRIX_FORMAT:
        raise UserError(f"{file} is damaged, or was written by a newer azr.")
    return matrix


def climb_of(
    rows: Sequence[Metrics], alerts: Mapping[str, str], matrix: Mapping[str, Any] | None
) -> dict[str, str] | None:
    """Say whether the tasks harden, stay flat or collapse. Return None if none were proposed."""
    if not any(name.startswith("propose/") for row in rows for name in row):
        return None
    if signs := [name for sign in _SIGNS_OF_COLLAPSE for name in matching(alerts, sign)]:
        return _verdict("collapse", f"The curriculum collapses. {alerts[signs[0]].split('. ')[0]}.")
    sizes = [row["propose/program_size"] for row in rows if "propose/program_size" in row]
    trend, size = _by_sizes(sizes)
    if matrix and len(matrix["stretches"]) > 1:
        trend, evidence = _by_scores(matrix)
        return _verdict(trend, f"{_WORDS[trend]} {evidence} {size}".strip())
    return _verdict(trend, " ".join(filter(None, (_WORDS[trend], size, _BETTER_EVIDENCE))))


_WORDS = {
    "harden": "The tasks harden.",
    "flat": "The tasks stay flat.",
    "ease": "The tasks get easier.",
    "unknown": "The run is too short for the tasks' sizes to show a trend.",
}
_BETTER_EVIDENCE = "To judge by scores, run: azr curriculum RUN"


def _by_sizes(sizes: Sequence[float]) -> tuple[str, str]:
    """Compare the first third of the steps with the last, against the spread within each."""
    if (third := len(sizes) // 3) < 2:
        return "unknown", ""
    first, last = sizes[:third], sizes[-third:]
    early, late = fmean(first), fmean(last)
    has_grown = late >= _CLEAR_GROWTH * early and late - early > reach_of([first, last])
    evidence = f"The live size of new tasks goes from {early:.1f} to {late:.1f}."
    return "harden" if has_grown else "flat", evidence


def _by_scores(matrix: Mapping[str, Any]) -> tuple[str, str]:
    """Compare the first stretch with the last, by solvers that have seen neither or both."""
    first, *_, last = matrix["stretches"]
    fair = [
        row["scores"]
        for row in matrix["checkpoints"]
        if not first["first_step"] <= row["step"] < last["last_step"]
    ]
    early, late = (fmean(scores[place] for scores in fair) for place in (0, -1))
    # The solvers share their problems, so they do not count as further evidence.
    margin = 1.96 * sqrt(early * (1 - early) / first["tasks"] + late * (1 - late) / last["tasks"])
    trend = "harden" if early - late > margin else "ease" if late - early > margin else "flat"
    return trend, (
        f"The same solvers get {early:.0%} of the first stretch's tasks right, and {late:.0%} of "
        f"the last's (± {100 * margin:.0f} points)."
    )


def _verdict(trend: str, text: str) -> dict[str, str]:
    kinds = {"harden": "gain", "collapse": "loss", "ease": "loss"}
    return {"trend": trend, "kind": kinds.get(trend, "noise"), "text": text}


def families_of(run: StoredRun) -> list[list[dict[str, Any]]]:
    """Return the deepest families in one buffer, each as its members from the top down."""
    for file in sorted(run.path.glob("buffers/*.jsonl"), key=lambda file: file.stem == "code_f"):
        rows = {line.fields.get("id"): _member(line.fields) for line in read_lines(file)}
        children, depths = defaultdict(list), dict.fromkeys(rows, 0)
        for id, row in reversed(rows.items()):  # a child comes after its parent
            if row["parent"] and row["parent"] in rows:
                children[row["parent"]].append(id)
                depths[row["parent"]] = max(depths[row["parent"]], depths[id] + 1)
        roots = [id for id in children if not (rows[id]["parent"] and rows[id]["parent"] in rows)]
        if roots:
            deepest = sorted(roots, key=depths.__getitem__, reverse=True)[:_FAMILIES]
            return [list(_descend(root, rows, children, depths)) for root in deepest]
    return []


def _descend(
    root: str, rows: Mapping[Any, Any], children: Mapping[Any, Any], depths: Mapping[Any, int]
) -> Iterator[dict[str, Any]]:
    """Go down the longest line first, so that it is among the members that are shown."""
    stack = [(root, 0)]
    for _ in range(_MEMBERS):
        if stack:
            id, generation = stack.pop()
            yield rows[id] | {"generation": generation}
            later = sorted(children.get(id, ()), key=depths.__getitem__)
            stack += ((child, generation + 1) for child in later)


def _member(row: Mapping[str, Any]) -> dict[str, Any]:
    member = {name: row.get(name) for name in ("parent", "step", "size", "solve_rate")}
    return member | {"program": str(row.get("snippet"))[:_PROGRAM_CHARACTERS]}
