"""Running an arm, and the small record of it that outlives its run folder."""

import shutil
from pathlib import Path
from typing import Any

import azr
from azr.data.files import write_lines
from azr.data.records import HubSet, read_file, read_hub
from azr.evaluation.folder import EvalFolder
from azr.runs.stored import StoredRun
from azr.tasks.held_out import reserved_tasks
from scripts.bench.learning.arms import BENCHMARKS, Arm

Record = dict[str, Any]

_CURVES = (
    *(f"solve/{kind}/correct" for kind in ("code_i", "code_o", "code_f")),
    *("propose/code_o/new", "propose/program_size", "propose/trivial"),
    *("learner/supervised_loss", "learner/entropy", "learner/trained_tokens"),
    *("learner/computed_tokens", "sampler/generated_tokens", "perf/step_seconds"),
)


def run_arm(arm: Arm, seed: int, folder: Path, cruxeval: str | None) -> Record:
    model, record = arm.model, Record()
    if arm.overrides is not None:
        overrides = ["experiment=laptop", f"model.path={model}", f"run.seed={seed}", *arm.overrides]
        run = StoredRun(azr.train([*overrides, "eval.benchmarks=[]", f"run.dir={folder}"]).run_dir)
        model = str(run.model)
        record = {"overrides": overrides, "hardware": run.record()["hardware"], **_course(run)}
    subject = [f"model.path={model}", "prompt.style=plain"]
    record["marks"] = _marks(subject, arm.benchmarks, folder / "scores", cruxeval)
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    return record


def trivial_rules(folder: Path, cruxeval: str | None) -> Record:
    """The output is the input, the input is the output, and the program is the identity."""
    rows = read_file(cruxeval) if cruxeval else read_hub(HubSet("cruxeval-org/cruxeval"), "")
    heldout = {
        f"{kind}/{number}": {
            "code_i": f"f({task.outputs[0]})",
            "code_o": task.inputs[0],
            "code_f": "def f(x):\n    return x",
        }[kind]
        for kind, tasks in reserved_tasks("heldout").items()
        for number, task in enumerate(tasks)
    }
    answers = {
        "heldout": heldout,
        "cruxeval_o": {row.id: row.text("input") for row in rows},
        "cruxeval_i": {row.id: f"f({row.text('output')})" for row in rows},
    }
    for name, given in answers.items():
        lines = ({"id": id, "responses": [answer]} for id, answer in given.items())
        write_lines(EvalFolder(folder).file(name), lines)
    return {"marks": _marks([f"responses={folder}"], BENCHMARKS, folder / "scores", cruxeval)}


def _marks(
    subject: list[str], benchmarks: tuple[str, ...], output: Path, cruxeval: str | None
) -> dict[str, str]:
    """A character for each problem: 1 is right, 0 is wrong, and - is cut off or no answer."""
    data = [f"data.{name}={cruxeval}" for name in benchmarks if cruxeval and "cruxeval" in name]
    azr.evaluate([*subject, *data, f"benchmarks=[{','.join(benchmarks)}]", f"output={output}"])

    def mark(row: dict[str, Any]) -> str:
        is_answer = row["parsed"][0] and not any(row.get("cut_off", []))
        return "1" if row["correct"][0] else "0" if is_answer else "-"

    return {name: "".join(map(mark, EvalFolder(output).rows(name))) for name in benchmarks}


def _course(run: StoredRun) -> Record:
    steps = run.metrics()[1:]
    proposed = [
        f"{task['program']}\n\nf({task['pairs'][0][0]}) == {task['pairs'][0][1]}"
        for task in run.log("tasks.jsonl")
        if task["kind"] == "code_o" and task["proposed"] == task["step"]
    ]
    return {
        "curves": {
            name: [round(step[name], 3) if name in step else None for step in steps]
            for name in _CURVES
        },
        "first_tasks": proposed[:3],
        "last_tasks": proposed[-3:],
    }
