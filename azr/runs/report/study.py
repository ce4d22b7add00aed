"""A comparison of arms as tables, as a CSV file, and as a figure for a paper."""

import csv
import io
import textwrap
from pathlib import Path
from statistics import fmean
from typing import Any

from azr.data.files import write_whole
from azr.evaluation.summary import aligned
from azr.runs.arms import Study

# Okabe and Ito's colours, which stay apart for readers who are colour-blind.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text, to be edited
    "svg.hashsalt": "azr",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
METHOD = "Scores are in percent, at the last step. The 95% intervals cover both seeds and problems."


def study_tables(study: Study) -> list[list[list[str]]]:
    """Return the scores, and the contrasts if there are any. Each table starts with its heading."""
    scores = [["arm", "benchmark", "seeds", "pass@1 (95%)"]]
    for score in study.scores:
        mean, low, high = (100 * share for share in score.estimate)
        shown = f"{mean:.1f} ({low:.1f}-{high:.1f})"
        scores.append([score.arm, score.benchmark, str(len(score.by_seed)), shown])
    contrasts = [["arm", "against", "benchmark", "difference (95%)", ""]]
    for contrast in study.contrasts:
        mean, low, high = (100 * share for share in contrast.estimate)
        shown = f"{mean:+.1f} ({low:+.1f} to {high:+.1f})"
        contrasts.append(
            [contrast.arm, contrast.other, contrast.benchmark, shown, contrast.verdict]
        )
    return [table for table in (scores, contrasts) if table[1:]]


def study_text(study: Study) -> str:
    tables = list(map(aligned, study_tables(study)))
    notes = [METHOD, *study.notes] if tables else study.notes
    return "\n\n".join([*tables, "\n".join(notes)]).strip()


def study_rows(study: Study) -> dict[str, list[dict[str, Any]]]:
    scores = [
        {"arm": s.arm, "benchmark": s.benchmark, "seeds": len(s.by_seed), **s.estimate._asdict()}
        for s in study.scores
    ]
    contrasts = [
        {"arm": c.arm, "against": c.other, "benchmark": c.benchmark, **c.estimate._asdict()}
        | {"verdict": c.verdict}
        for c in study.contrasts
    ]
    return {"arms": scores, "contrasts": contrasts}


def write_csv(study: Study, file: Path) -> None:
    text = io.StringIO()
    columns = ("arm", "benchmark", "seeds", "mean", "low", "high")
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    for row in study_rows(study)["arms"]:
        is_formula = row["arm"].startswith(("=", "+", "-", "@"))  # as a spreadsheet would take it
        writer.writerow(row | {"arm": "'" + row["arm"] if is_formula else row["arm"]})
    write_whole(file, text.getvalue())


def write_svg(study: Study, file: Path) -> None:
    """Draw a row for each benchmark: the scores by step, and the last ones with their intervals."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows, text = max(1, len(study.benchmarks)), io.StringIO()
    with rc_context(_STYLE):
        figure = Figure((7.2, rows * max(2.5, 0.8 + 0.4 * len(study.arms))), layout="constrained")
        grid = figure.subplots(rows, 2, squeeze=False, width_ratios=(5, 4))
        for benchmark, (left, right) in zip(study.benchmarks, grid, strict=False):
            _draw_curves(left, study, benchmark)
            _draw_last_scores(right, study, benchmark)
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    write_whole(file, text.getvalue())


def _draw_curves(axes: Any, study: Study, benchmark: str) -> None:
    for number, arm in enumerate(study.arms):
        curve, colour = arm.curve(benchmark), _COLOURS[number % len(_COLOURS)]
        low, mean, high = ([100 * f(seeds) for seeds in curve.values()] for f in (min, fmean, max))
        axes.fill_between(list(curve), low, high, color=colour, alpha=0.18, linewidth=0)
        axes.plot(list(curve), mean, color=colour, marker="o", markersize=3)
    axes.set(xlabel="Training step", ylabel=f"{benchmark} pass@1 (%)")
    axes.set_title("Mean and range of the seeds", fontsize=9, loc="left")
    axes.xaxis.get_major_locator().set_params(integer=True)


def _draw_last_scores(axes: Any, study: Study, benchmark: str) -> None:
    names = [arm.name for arm in study.arms]
    for score in (score for score in study.scores if score.benchmark == benchmark):
        place, (mean, low, high) = names.index(score.arm), (100 * s for s in score.estimate)
        colour, seeds = _COLOURS[place % len(_COLOURS)], [100 * s for s in score.by_seed]
        axes.errorbar(
            mean, place, xerr=[[mean - low], [high - mean]], fmt="o", color=colour, capsize=3
        )
        axes.plot(seeds, [place + 0.2] * len(seeds), "|", color=colour)
    labels = [textwrap.fill(name, 28) for name in names]
    axes.set_yticks(range(len(names)), labels)
    for place, label in enumerate(axes.get_yticklabels()):
        label.set_color(_COLOURS[place % len(_COLOURS)])
    axes.set(xlabel="Last pass@1 (%)", ylim=(len(names) - 0.4, -0.6))
    axes.set_title("95% interval, and each seed", fontsize=9, loc="left")
