"""Figures for a paper, as SVG or PDF: the arms' scores, or the curve of one metric."""

import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from azr.data.files import write_whole
from azr.runs.arms import Study
from azr.runs.curves import AXES, Curve, curves_of
from azr.runs.report.study import write_table

# Okabe and Ito's colours, which stay apart for readers who are colour-blind.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")  # once the colours have run out
_STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text, to be edited
    "pdf.fonttype": 42,  # which publishers ask for
    "svg.hashsalt": "azr",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
_LINE_INCHES = 0.17
_BESIDE_AN_AXIS, _IN_A_LEGEND = 30, 60  # characters on a line
_MOST_MARKERS = 30


def write_scores(study: Study, file: Path, format: str = "svg", axis: str = "steps") -> None:
    """Draw a row for each benchmark: its curves, and the last scores with their intervals."""
    labels = [wrapped(arm.name, _BESIDE_AN_AXIS) for arm in study.arms]
    lines = 1 + max(label.count("\n") for label in labels)
    height = max(2.5, 0.8 + len(labels) * max(0.4, (lines + 0.6) * _LINE_INCHES))
    rows = max(1, len(study.benchmarks))

    def draw(figure: Any) -> None:
        grid = figure.subplots(rows, 2, squeeze=False, width_ratios=(5, 4))
        for benchmark, (left, right) in zip(study.benchmarks, grid, strict=False):
            _draw_curves(left, study, f"eval/{benchmark}/pass@1", axis)
            _draw_last_scores(right, study, benchmark, labels)

    _write(file, format, (7.2, rows * height), draw)


def write_curves(study: Study, file: Path, format: str, metric: str, axis: str) -> None:
    if format == "csv":
        columns = ("arm", "metric", axis, "seeds", "mean", "low", "high")
        rows = (
            dict(zip(columns, (c.arm, metric, x, c.seeds, *values), strict=True))
            for c in curves_of(study.arms, metric, axis)
            for x, *values in zip(c.places, c.mean, c.low, c.high, strict=True)
        )
        write_table(file, columns, rows)
        return
    labels = {arm.name: wrapped(arm.name, _IN_A_LEGEND) for arm in study.arms}
    abreast = 2 if max(map(len, labels.values())) <= _IN_A_LEGEND // 2 - 6 else 1
    lines = sum(1.3 + label.count("\n") for label in labels.values()) / abreast

    def draw(figure: Any) -> None:
        drawn = _draw_curves(figure.subplots(), study, metric, axis)
        names = [labels[name] for name in drawn]
        place = {"loc": "outside lower center", "ncols": abreast, "frameon": False}
        figure.legend(list(drawn.values()), names, **place)

    _write(file, format, (5.0, 3.0 + lines * _LINE_INCHES), draw)


def wrapped(name: str, width: int) -> str:
    """Break a name between words. A word that is too long breaks after a sign, such as a dot."""
    lines = [""]
    for word in re.findall(r"\S+\s*", name):
        pieces = [word] if len(word.strip()) <= width else re.findall(r"[^\W_]+[\W_]*|[\W_]+", word)
        for piece in (p[n : n + width + 1] for p in pieces for n in range(0, len(p), width + 1)):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def _write(
    file: Path, format: str, inches: tuple[float, float], draw: Callable[[Any], None]
) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    content = io.BytesIO()
    with rc_context(_STYLE):
        draw(figure := Figure(inches, layout="constrained"))
        figure.savefig(content, format=format, metadata=_UNDATED[format], bbox_inches="tight")
    write_whole(file, content.getvalue())


def _draw_curves(axes: Any, study: Study, metric: str, axis: str) -> dict[str, Any]:
    """Return each arm's line. A benchmark's score is drawn in percent."""
    from matplotlib.ticker import EngFormatter

    score = re.fullmatch(r"eval/(.+)/(pass@\d+)", metric)
    curves, names = curves_of(study.arms, metric, axis), [arm.name for arm in study.arms]
    drawn = {c.arm: _draw_curve(axes, c, names.index(c.arm), 100 if score else 1) for c in curves}
    title = f"{score[1]} {score[2]} (%)" if score else metric
    axes.set(xlabel=AXES[axis][0], ylabel=wrapped(title, _BESIDE_AN_AXIS))
    if any(curve.seeds > 1 for curve in curves):
        axes.set_title("Mean and range of the seeds", fontsize=9, loc="left")
    axes.xaxis.get_major_locator().set_params(integer=axis != "minutes", nbins=6)
    if axis == "tokens":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return drawn


def _draw_curve(axes: Any, curve: Curve, number: int, scale: float) -> Any:
    colour, dash = _colour(number), _DASHES[number // len(_COLOURS) % len(_DASHES)]
    low, mean, high = ([scale * y for y in ys] for ys in (curve.low, curve.mean, curve.high))
    axes.fill_between(curve.places, low, high, color=colour, alpha=0.18, linewidth=0)
    marker = "o" if len(mean) <= _MOST_MARKERS else None
    return axes.plot(curve.places, mean, dash, color=colour, marker=marker, markersize=3)[0]


def _draw_last_scores(axes: Any, study: Study, benchmark: str, labels: Sequence[str]) -> None:
    names = [arm.name for arm in study.arms]
    for score in (score for score in study.scores if score.benchmark == benchmark):
        place, (mean, low, high) = names.index(score.arm), (100 * s for s in score.estimate)
        colour, seeds = _colour(place), [100 * s for s in score.by_seed]
        axes.errorbar(
            mean, place, xerr=[[mean - low], [high - mean]], fmt="o", color=colour, capsize=3
        )
        axes.plot(seeds, [place + 0.2] * len(seeds), "|", color=colour)
    axes.set_yticks(range(len(names)), labels)
    for place, label in enumerate(axes.get_yticklabels()):
        label.set_color(_colour(place))
    axes.set(xlabel="Last pass@1 (%)", ylim=(len(names) - 0.4, -0.6))
    axes.set_title("95% interval, and each seed", fontsize=9, loc="right")


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
