"""Making a run's model, adapter or buffers into a folder that others can load."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import pyarrow
import pyarrow.parquet

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.runs.card import write_card
from azr.runs.stored import StoredRun, write_note
from azr.tasks.task import Task

_TEXT, _TEXTS = pyarrow.string(), pyarrow.list_(pyarrow.string())
_COLUMNS = {"kind": _TEXT, "step": pyarrow.int64(), "program": _TEXT, "inputs": _TEXTS}
_COLUMNS |= {"outputs": _TEXTS, "message": _TEXT, "solve_rate": pyarrow.float64()}


def prepare(source: Path, what: str, folder: Path, trust_remote_code: bool) -> None:
    """Fill `folder` with the model, the adapter or the buffers, and a README.

    `source` is a checkpoint, or a run, which stands for its newest checkpoint.
    """
    run, step = StoredRun.holding(source)
    if what == "buffers":
        _write_buffers(run, step, folder)
    else:
        from azr.model.lora import save_adapter  # these import torch
        from azr.runs.load_model import find_model, load_checkpoint

        if what == "adapter":
            if not run.settings()["learner"]["lora"]["rank"]:
                raise UserError(f"{run.path} trained all weights, so it has no adapter.")
            save_adapter(load_checkpoint(run, step, trust_remote_code).model, folder)
        else:
            with ExitStack() as stack:
                config = ModelConfig(str(source), trust_remote_code=trust_remote_code)
                shutil.copytree(find_model(config, stack).model.path, folder, dirs_exist_ok=True)
            for name in ("template.txt", "wording.yaml"):  # `azr.json` holds them
                (folder / name).unlink(missing_ok=True)
        write_note(folder, run.record()["prompt"])
    write_card(folder, run, what, step)


def _write_buffers(run: StoredRun, step: int, folder: Path) -> None:
    selfplay = run.checkpoints.state(step)["environments"].get("selfplay")
    if not selfplay:
        raise UserError(f"{run.path} did not use self-play, so it has no buffers.")
    rows = [
        vars(Task.from_row(row)) | {"kind": kind, "solve_rate": row.get("solve_rate")}
        for kind, buffer in selfplay["buffers"].items()
        for row in buffer
    ]
    for row in rows:  # a model can write half of a surrogate pair, which parquet cannot hold
        row["message"] = row["message"] and row["message"].encode(errors="replace").decode()
    table = pyarrow.Table.from_pylist(rows, pyarrow.schema(_COLUMNS))
    pyarrow.parquet.write_table(table, folder / "train.parquet")
