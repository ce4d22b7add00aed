"""The report: one offline HTML page. All that comes from a run goes in as data, never as markup."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from azr.data.files import write_whole
from azr.evaluation.comparison import compare, verdict_on
from azr.evaluation.folder import EvalFolder
from azr.runs.alerts import alerts_of
from azr.runs.stored import StoredRun
from azr.types import Progress

_HERE = Path(__file__).parent

_MAX_TASKS = 60_000  # for each run. A run with more shows an even sample


def write_report(runs: Sequence[StoredRun], output: Path) -> None:
    charting = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    scripts = [_read(file) for file in (charting, _HERE / "charts.js", _HERE / "tasks.js")]
    data = json.dumps(list(map(describe, runs)), separators=(",", ":"))
    page = Template(_read(_HERE / "page.html")).substitute(
        allowed_scripts=" ".join(map(_source_hash, scripts)),
        style=_read(_HERE / "page.css"),
        data=data.replace("<", "\\u003c"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    write_whole(output, page)


def refresh_report(run: StoredRun, progress: Progress) -> None:
    """Rewrite a run's report during training. A failure is only a warning, so training goes on."""
    try:
        write_report([run], run.path / "report.html")
    except Exception as error:
        progress.warn(f"report.html was not written: {error}")


def describe(run: StoredRun) -> dict[str, Any]:
    record, settings, rows = run.record(), run.settings(), run.metrics()
    series: dict[str, list[list[float]]] = defaultdict(lambda: [[], []])
    for row in rows:
        for name, value in row.items():
            series[name][0].append(row["step"])
            series[name][1].append(float(f"{value:.4g}"))
    scored = [int(row["step"]) for row in rows if any(name.startswith("eval/") for name in row)]
    all_tasks, hardware = run.count_rows("tasks.jsonl"), record["hardware"]
    return {
        "name": run.path.resolve().name,
        "facts": [
            settings["model"]["path"],
            f"experiment={settings['experiment']} recipe={settings['recipe']}",
            f"step {rows[-1]['step'] if rows else 0} of {settings['run']['steps']}",
            f"{hardware['device']}, {hardware['precision']}",
        ],
        "verdicts": _verdicts(run, scored),
        "warnings": alerts_of(rows),
        "benchmarks": _curves(run, scored),
        "series": series,
        "tasks": list(run.log("tasks.jsonl", stride=1 + all_tasks // _MAX_TASKS)),
        "all_tasks": all_tasks,
    }


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _source_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _curves(run: StoredRun, steps: list[int]) -> dict[str, list[list[float]]]:
    """Return, by benchmark, each step's score and the ends of its interval, in percent."""
    curves = defaultdict(list)
    for step in steps:
        for name, result in EvalFolder(run.evaluation(step)).results().items():
            shares = (result["pass@1"], *result["interval"])
            curves[name].append([step, *(round(100 * share, 1) for share in shares)])
    return curves


def _verdicts(run: StoredRun, steps: list[int]) -> list[dict[str, str]]:
    folders = [EvalFolder(run.evaluation(step)) for step in (0, max(steps, default=0))]
    if len(steps) < 2 or not all(folder.benchmarks() for folder in folders):
        text = "No verdict yet: that needs scores from step 0 and from a later step."
        return [{"kind": "noise", "text": text}]
    verdicts = []
    for name, change in compare(*folders).items():
        (low, high), kind = change["interval"], verdict_on(change)
        meaning = {"gain": "A gain", "loss": "A loss", "noise": "No change beyond noise"}[kind]
        text = (
            f"{meaning} on {name}: {change['before']:.1%} at step 0, {change['after']:.1%} at step "
            f"{steps[-1]} ({100 * change['change']:+.1f} ± {50 * (high - low):.1f} points, "
            f"{change['n']} problems)."
        )
        verdicts.append({"kind": kind, "text": text})
    return verdicts
