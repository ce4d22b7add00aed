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

from azr.config.schema.run import ANY_STEPS
from azr.data.files import read_json, write_whole
from azr.evaluation.benchmarks.retention import RETENTION
from azr.evaluation.comparison import compare, verdict_on
from azr.evaluation.folder import EvalFolder
from azr.runs.alerts import alerts_of
from azr.runs.arms import study_of
from azr.runs.climb import climb_of, families_of, read_matrix
from azr.runs.coverage import COVERAGE_FILE, coverage_sentence
from azr.runs.history import course
from azr.runs.report.study import METHOD, study_tables
from azr.runs.result import why_not_comparable
from azr.runs.stored import StoredRun
from azr.types import Metrics, Progress

_HERE = Path(__file__).parent

_MAX_TASKS = 8000  # on a page, so that it opens at once. With more, it shows an even sample
_MAX_PROMPTS = 400  # tasks that show their prompts too
_SCRIPTS = ("charts.js", "tasks.js", "climb.js")


def write_report(runs: Sequence[StoredRun], output: Path, arms: Sequence[str] = ()) -> None:
    """`arms` are the user's names for the arms."""
    charting = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    scripts = [_read(file) for file in (charting, *(_HERE / name for name in _SCRIPTS))]
    names, summary = {runs[0]: runs[0].path.resolve().name}, {}
    if len(runs) > 1 or arms:
        study = study_of(runs, arms)
        names = {run: arm.name for arm in study.arms for run in arm.runs}
        summary = {"tables": study_tables(study), "notes": [METHOD, *study.notes]}
    described = [describe(run, len(runs)) | {"arm": name} for run, name in names.items()]
    data = json.dumps(described, separators=(",", ":"))
    page = Template(_read(_HERE / "page.html")).substitute(
        allowed_scripts=" ".join(map(_source_hash, scripts)),
        style=_read(_HERE / "page.css"),
        data=data.replace("<", "\\u003c"),
        study=json.dumps(summary).replace("<", "\\u003c"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    write_whole(output, page)


def refresh_report(run: StoredRun, progress: Progress) -> None:
    """Rewrite a run's report during training. A failure is only a warning, so training goes on."""
    try:
        write_report([run], run.path / "report.html")
    except Exception as error:
        progress.warn(f"report.html was not written: {error}")


def describe_climb(run: StoredRun) -> dict[str, str] | None:
    rows = run.metrics()
    return climb_of(rows, _alerts(run, rows), read_matrix(run))


def describe(run: StoredRun, runs_on_page: int = 1) -> dict[str, Any]:
    record, settings, rows = run.record(), run.settings(), run.metrics()
    series: dict[str, list[list[float]]] = defaultdict(lambda: [[], []])
    for row in rows:
        for name, value in row.items():
            series[name][0].append(row["step"])
            series[name][1].append(float(f"{value:.4g}"))
    scored = [int(row["step"]) for row in rows if any(name.startswith("eval/") for name in row)]
    all_tasks, hardware = run.count_rows("tasks.jsonl"), record["hardware"]
    stages = run.history().between(run.first_step + 1, int(rows[-1]["step"]) if rows else 0)
    length = settings["run"]["steps"]
    length = f"{settings['run']['minutes']:g} minutes" if length == ANY_STEPS else length
    alerts, matrix = _alerts(run, rows), read_matrix(run)
    return {
        "name": run.path.resolve().name,
        "seed": settings["run"]["seed"],
        "facts": [
            settings["model"]["path"],
            course(
                stages, lambda s: "experiment={experiment} recipe={recipe}".format_map(s.settings)
            ),
            f"step {rows[-1]['step'] if rows else 0} of {length}",
            f"{hardware['device']}, {hardware['precision']}",
        ],
        "verdicts": _verdicts(run, scored),
        "warnings": list(alerts.values()),
        "climb": climb_of(rows, alerts, matrix),
        "matrix": matrix,
        "families": families_of(run),
        "topics": _topics(run),
        "benchmarks": _curves(run, scored),
        "series": series,
        "tasks": _tasks(run, all_tasks, runs_on_page),
        "all_tasks": all_tasks,
    }


def _alerts(run: StoredRun, rows: Sequence[Metrics]) -> dict[str, str]:
    length = run.settings()["run"]
    return alerts_of(rows, length["steps"], length["minutes"])


def _topics(run: StoredRun) -> dict[str, Any] | None:
    if not (file := run.path / COVERAGE_FILE).exists():
        return None
    summary = read_json(file)
    return summary | {"sentence": coverage_sentence(summary)}


def _tasks(run: StoredRun, count: int, runs_on_page: int) -> list[dict[str, Any]]:
    tasks, stride = [], 1 + count * runs_on_page // _MAX_TASKS
    for number, task in enumerate(run.log("tasks.jsonl", stride)):
        if number % (1 + count * runs_on_page // stride // _MAX_PROMPTS):
            task = {name: part for name, part in task.items() if not name.endswith("prompt")}
        tasks.append(task)
    return tasks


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
    first = run.first_step
    folders = [EvalFolder(run.evaluation(step)) for step in (first, max(steps, default=0))]
    if len(steps) < 2 or not all(folder.benchmarks() for folder in folders):
        text = f"No verdict yet: that needs scores from step {first} and from a later step."
        return [{"kind": "noise", "text": text}]
    if reason := why_not_comparable(run, steps[-1]):
        return [{"kind": "noise", "text": reason}]
    verdicts = []
    for name, change in compare(*folders).items():
        if name == RETENTION:  # any training lowers it, so that is no news
            text = f"Retention: in ordinary chat and text, {change['after']:.0%} of next tokens are"
            verdicts.append({"kind": "noise", "text": f"{text} still those of the start."})
            continue
        kind = verdict_on(change)
        meaning = {"gain": "A gain", "loss": "A loss", "noise": "No change beyond noise"}[kind]
        text = (
            f"{meaning} on {name}: {change['before']:.1%} at step {first}, "
            f"{change['after']:.1%} at step {steps[-1]} "
            f"({100 * change['change']:+.1f} ± {100 * change['margin']:.1f} points, "
            f"{change['n']} problems)."
        )
        verdicts.append({"kind": kind, "text": text})
    return verdicts
