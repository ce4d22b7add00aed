"""What a run comes to: its scores, its history and its tasks."""

from typing import Any

from azr.data.files import read_json, read_lines
from azr.evaluation.comparison import compare
from azr.evaluation.folder import EvalFolder
from azr.evaluation.summary import comparison_table, results_table
from azr.runs.coverage import COVERAGE_FILE, coverage_sentence
from azr.runs.stored import StoredRun
from azr.tasks.task import Task
from azr.types import TrainResult


def result_of(run: StoredRun, first: int, last: int, best: int | None) -> TrainResult:
    """Sum up a run that has gone from step `first` to step `last`."""
    before, after = (EvalFolder(run.evaluation(step)) for step in (first, last))
    parts = []
    if after.results():
        parts.append(f"Step {last}, in percent:\n{results_table(after.results())}\n")
    if after.results() and (reason := why_not_comparable(run, last)):
        parts.append(f"{reason}\n")
    elif before.results() and after.results() and last > first:
        changes = compare(before, after)
        parts.append(comparison_table(changes, f"step {first}", f"step {last}") + "\n")
    if best:
        benchmark = run.settings()["eval"]["best"]
        parts.append(f"The best on {benchmark} is {run.checkpoints.path(best)}")
    if (topics := run.path / COVERAGE_FILE).exists():
        parts.append(f"{coverage_sentence(read_json(topics))} They are listed in {topics}")
    parts.append(f"The report is {run.path / 'report.html'}")
    summary = "\n".join([*parts, f"The trained model is in {run.model}"])
    scores = before.results(), after.results()
    return TrainResult(run.path, run.model, last, *scores, summary, run.metrics(), _tasks(run))


def why_not_comparable(run: StoredRun, step: int) -> str | None:
    if changed := run.history().scoring_changes(run.first_step, step):
        return (
            f"Step {step} is not compared with step {run.first_step}, since it was scored with "
            f"another {' and '.join(changed)}. Score both with `azr eval`."
        )
    return None


def _tasks(run: StoredRun) -> list[dict[str, Any]]:
    files = sorted(run.path.glob("buffers/*.jsonl"))
    return [task_row(line.fields) for file in files for line in read_lines(file)]


def task_row(row: dict[str, Any]) -> dict[str, Any]:
    """Turn a buffer's row into one with the same columns for every kind."""
    task = Task.from_row(row)
    return {
        "task_id": task.id,
        "kind": row["kind"],
        "step": task.step,
        "program": task.program,
        "inputs": list(task.inputs),
        "outputs": list(task.outputs),
        "message": task.message,
        "data": dict(task.data),
        "source": task.source,
        "solve_rate": row.get("solve_rate"),
    }
