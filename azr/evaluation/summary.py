"""Results and comparisons as tables. Scores are in percent, with 95% intervals."""

from collections.abc import Iterator, Sequence
from typing import Any

from azr.evaluation.comparison import verdict_on
from azr.evaluation.scores import Results


def results_table(results: Results) -> str:
    lines = [["", "problems", "pass@1 (95%)", "", "cut off", "unparsed"]]
    for name, result in _with_kinds(results):
        k, (low, high) = result.get("samples", 1), result["interval"]
        lines.append(
            [
                name,
                str(result["n"]),
                f"{100 * result['pass@1']:.1f} ({100 * low:.1f}-{100 * high:.1f})",
                f"pass@{k} {100 * result[f'pass@{k}']:.1f}" if k > 1 else "",
                *(_percent(result.get(share)) for share in ("cut_off", "unparsed")),
            ]
        )
    notes = [
        f"{name} leaves out {len(result['refused'])} problem(s) that the endpoint refused."
        for name, result in results.items()
        if "refused" in result
    ]
    return "\n".join([aligned(lines), *notes])


def comparison_table(changes: Results, before: str = "before", after: str = "after") -> str:
    lines = [["", "problems", before, after, "paired change (95%)", "gained", "lost", ""]]
    for name, change in _with_kinds(changes):
        verdict = {"gain": "a gain", "loss": "a loss", "noise": "within noise"}[verdict_on(change)]
        if unpaired := change.get("unpaired"):
            verdict += f"; {unpaired} more are in only one"
        lines.append(
            [
                name,
                str(change["n"]),
                *(f"{100 * change[when]:.1f}" for when in ("before", "after")),
                f"{100 * change['change']:+.1f} ± {100 * change['margin']:.1f}",
                *(str(change[way]) for way in ("gained", "lost")),
                verdict,
            ]
        )
    return aligned(lines)


def _with_kinds(results: Results) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, result in results.items():
        yield name, result
        if len(kinds := result.get("kinds", {})) > 1:
            yield from ((f"  {kind}", part) for kind, part in kinds.items())


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def aligned(lines: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in lines
    )
