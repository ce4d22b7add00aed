"""Making a run's model, adapter or buffers into a folder that others can load."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.interop.task_set import TaskSet, columns_of
from azr.plugins import is_import_path
from azr.runs.card import write_card
from azr.runs.stored import StoredRun, write_note
from azr.tasks.task import Task

_TEXT, _TEXTS = pyarrow.string(), pyarrow.list_(pyarrow.string())
_COLUMNS = {"kind": _TEXT, "step": pyarrow.int64(), "program": _TEXT, "inputs": _TEXTS}
_COLUMNS |= {"outputs": _TEXTS, "message": _TEXT, "solve_rate": pyarrow.float64()}
_COLUMNS |= {"task_id": _TEXT, "data": _TEXT, "style": _TEXT}
_MESSAGES = pyarrow.list_(pyarrow.struct({"role": _TEXT, "content": _TEXT}))


def prepare(
    source: Path, what: str, folder: Path, trust_remote_code: bool, style: str = "direct"
) -> list[str]:
    """Fill `folder` with the model, the adapter or the buffers, and a README.

    `source` is a checkpoint, or a run, which stands for its newest checkpoint. Returns the kinds
    whose tasks got no prompt, because their code is not trusted.
    """
    run, step = StoredRun.holding(source)
    unprompted = []
    if what == "buffers":
        unprompted = _write_buffers(run, step, folder, trust_remote_code, style)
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
                mode = folder.stat().st_mode
                shutil.copytree(find_model(config, stack).model.path, folder, dirs_exist_ok=True)
                folder.chmod(mode)  # a checkpoint's export was in a private folder
                for file in folder.glob("*.safetensors"):  # safetensors ignores the umask
                    file.chmod(mode & 0o666)
            for name in ("template.txt", "wording.yaml"):  # `azr.json` holds them
                (folder / name).unlink(missing_ok=True)
        write_note(folder, run.history().at(step).prompt)
    write_card(folder, run, what, step)
    return unprompted


def _write_buffers(run: StoredRun, step: int, folder: Path, trusted: bool, style: str) -> list[str]:
    selfplay = run.checkpoints.state(step)["environments"].get("selfplay")
    if not selfplay:
        raise UserError(f"{run.path} did not use self-play, so it has no buffers.")
    settings = run.settings()
    own = [name for name in settings["selfplay"]["kinds"] if is_import_path(name) and trusted]
    tasks = TaskSet(style=style, kinds=own, options=settings.get("options"))
    rows: list[dict[str, Any]] = []
    for kind, buffer in selfplay["buffers"].items():
        to_row = tasks.row if tasks.knows(kind) else columns_of
        stored = ((Task.from_row(row), row.get("solve_rate")) for row in buffer)
        rows += (to_row(kind, t) | {"solve_rate": s} for t, s in stored if tasks.can_grade(kind, t))
    for row in rows:  # a model can write half of a surrogate pair, which parquet cannot hold
        row["message"] = row["message"] and row["message"].encode(errors="replace").decode()
    table = pyarrow.Table.from_pylist(
        rows, pyarrow.schema(_COLUMNS | {"prompt": _TEXT if style == "plain" else _MESSAGES})
    )
    pyarrow.parquet.write_table(table, folder / "train.parquet")
    return [kind for kind in selfplay["buffers"] if not tasks.knows(kind)]
