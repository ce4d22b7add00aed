"""Scores a run's checkpoints on tasks from each stretch of the run.

Down a column, the solver changes and the tasks stay. Along a row, the tasks change.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from azr.config.schema import EvalCommandConfig
from azr.data.files import read_lines, write_json, write_lines
from azr.errors import UserError
from azr.eval_command.run import run_evaluation
from azr.eval_command.trained_on import kinds_of_run
from azr.graders.verifier import start_verifier
from azr.runs.checkpoints import step_name
from azr.runs.climb import MATRIX_FILE, MATRIX_FORMAT
from azr.runs.stored import StoredRun
from azr.tasks.kind import DomainKind
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import Verifier

_Row = dict[str, Any]


def score_curriculum(
    run: StoredRun, config: EvalCommandConfig, given: Sequence[str], stretches: int, tasks: int
) -> dict[str, Any]:
    """Write the run's `curriculum.json`. `given` names the keys that the user set in `config`."""
    if not (steps := run.checkpoints.steps()):
        raise UserError(f"{run.path} has no checkpoint to score.")
    names, kinds = kinds_of_run(run, config)
    # One kind keeps the cells comparable. One answer makes its score a matter of the task alone.
    kind = min(kinds, key=lambda kind: not kind.has_one_answer)
    file = run.path / "buffers" / f"{kind.name}.jsonl"
    rows = [line.fields for line in read_lines(file)] if file.exists() else []
    rows = [row for row in rows if row.get("step") and kind.can_grade(Task.from_row(row))]
    if not rows:
        raise UserError(f"{run.path} holds no {kind.name} task that the model has proposed.")
    with closing(start_verifier(config.sandbox)) as verifier:
        kind.prepare(verifier)
        parts = list(_stretches(rows, stretches))
        drawn = [_fresh_tasks(kind, part, tasks, verifier) for part in parts]
    folder = run.path / "curriculum" / f"{derive_seed(drawn, repr(config)):014x}"
    data = {f"stretch-{n}": folder / f"stretch-{n}.jsonl" for n in range(1, len(drawn) + 1)}
    for path, own in zip(data.values(), drawn, strict=True):
        write_lines(path, own)
    scoring = replace(config, benchmarks=list(data), data={n: str(p) for n, p in data.items()})
    scoring = replace(scoring, kinds=names, library=kind.config.library, options=dict(kind.options))
    matrix = {
        "format": MATRIX_FORMAT,
        "kind": kind.name,
        "stretches": [
            {"first_step": part[0]["step"], "last_step": part[-1]["step"], "tasks": len(own)}
            for part, own in zip(parts, drawn, strict=True)
        ],
        "checkpoints": [
            {"step": step, "scores": _scores(run, step, scoring, given, folder)}
            for step in (0, *steps)
        ],
    }
    write_json(run.path / MATRIX_FILE, matrix)
    return matrix


def _stretches(rows: Sequence[_Row], count: int) -> Iterator[list[_Row]]:
    """Split the rows into stretches of about as many steps each."""
    steps = sorted({row["step"] for row in rows})
    count = min(count, len(steps))
    for number in range(count):
        own = set(steps[number * len(steps) // count : (number + 1) * len(steps) // count])
        yield sorted((row for row in rows if row["step"] in own), key=lambda row: row["step"])


def _fresh_tasks(kind: DomainKind, rows: list[_Row], count: int, verifier: Verifier) -> list[_Row]:
    """Draw tasks, with other inputs where the kind has some, since the solver has learned these."""
    drawn = map(Task.from_row, Random(0).sample(rows, len(rows)))
    unseen = (kind.vary(replace(task, step=-1), 1, verifier) or [task] for task in drawn)
    return [kind.row_of(replace(task, step=0)) for (task,) in islice(unseen, count)]


def _scores(
    run: StoredRun, step: int, config: EvalCommandConfig, given: Sequence[str], folder: Path
) -> list[float]:
    model = replace(config.model, path=str(run.checkpoints.path(step)))
    if not step:
        trained = run.history().at(0).config
        model = replace(model, path=trained.model.path, revision=trained.model.revision)
        config, given = replace(config, prompt=trained.prompt.for_untrained), ["prompt.style"]
    scoring = replace(config, model=model, output=str(folder / step_name(step)))
    results = run_evaluation(scoring, given).results
    return [results[name]["pass@1"] for name in config.benchmarks]
