"""A sweep: a run for each combination of values, one after another, and their comparison."""

import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azr.config.compose import as_override, compose, key_of
from azr.config.overrides import grid
from azr.config.schema import Config
from azr.data.text import printable
from azr.errors import RunError, UserError
from azr.runs.arms import record_order, study_of
from azr.runs.history import LENGTH_KEYS, matters, settings_of
from azr.runs.report.figures import write_scores
from azr.runs.report.page import write_report
from azr.runs.report.study import study_text, write_csv
from azr.runs.stored import StoredRun
from azr.trainer.launch import named_config, say
from azr.types import derive_seed

_LONGEST_NAME = 120

# Runs `azr train` with these overrides, and returns its exit status.
Command = Callable[[list[str]], int]


@dataclass(frozen=True)
class Cell:
    """One run of a sweep."""

    overrides: list[str]  # its folder too
    config: Config

    @property
    def run(self) -> StoredRun:
        return StoredRun(self.config.run.path)

    @property
    def is_done(self) -> bool:
        try:
            return self.run.is_finished and self.run.history().stages[-1].config == self.config
        except UserError:  # it is damaged, which training it will explain
            return False


def plan_sweep(
    overrides: Sequence[str], config_dir: str | None, from_file: str | None
) -> tuple[Path, list[Cell]]:
    """Return the sweep's folder and its runs. Every config is checked before any run begins."""
    named = [override for override in overrides if key_of(override) == "run.dir"]
    if not named:
        raise UserError("A sweep needs a folder for its runs. Add run.dir=FOLDER.")
    folder = compose(Config, named).run.path
    if StoredRun(folder).exists:
        raise UserError(f"{folder} holds a single run. Choose another run.dir for a sweep.")

    def cell_in(path: Path, chosen: list[str]) -> Cell:
        own = [*chosen, as_override("run.dir", str(path))]
        return Cell(own, named_config(own, config_dir, from_file))

    runs = grid([override for override in overrides if override not in named])
    cells, unnamed = [], _settings_in(folder)
    for _, swept in runs:
        unnamed.pop(folder / _folder_name(swept), None)
    for chosen, swept in runs:
        try:
            cell = cell_in(folder / _folder_name(swept), chosen)
            # A sweep over fewer keys gave the same run a shorter name.
            twins = (path for path, its in unnamed.items() if _is_same_run(its, cell.config, swept))
            if not cell.run.exists and (path := next(twins, None)):
                cell = cell_in(path, chosen)
                del unnamed[path]
            cells.append(cell)
        except UserError as error:
            raise UserError(f"With {' '.join(swept)}: {error}" if swept else str(error)) from None
    return folder, cells


def run_sweep(folder: Path, cells: Sequence[Cell], command: Command) -> None:
    """Train each run that is not done, and compare them. One that fails does not stop the rest."""
    record_order(folder, [cell.run for cell in cells])
    failed = []
    for number, cell in enumerate(cells, 1):
        name, is_done = cell.run.path.name, cell.is_done
        say(f"Run {number} of {len(cells)}: {name}{' is done already.' if is_done else ''}")
        if not is_done and (status := _in_own_process(command, cell.overrides)):
            say(f"Warning: {name} failed with status {status}. The sweep goes on.")
            failed.append(cell)
    if runs := [cell.run for cell in cells if cell not in failed]:
        study = study_of(runs)
        write_report(runs, folder / "report.html")
        write_csv(study, folder / "summary.csv")
        write_scores(study, folder / "summary.svg")
        print(
            printable(
                f"{study_text(study)}\n\nreport.html, summary.csv and summary.svg are in {folder}"
            )
        )
    if failed:
        names = ", ".join(cell.run.path.name for cell in failed)
        raise RunError(
            f"{len(failed)} of {len(cells)} runs failed: {names}. The same command retries them."
        )


def _settings_in(folder: Path) -> dict[Path, dict[str, Any]]:
    settings = {}
    for record in sorted(folder.glob("*/run.json")):
        with suppress(UserError):  # it is damaged
            settings[record.parent] = StoredRun(record.parent).history().stages[-1].settings
    return settings


def _is_same_run(stored: dict[str, Any], config: Config, swept: Sequence[str]) -> bool:
    """Whether the config would go on with that run, perhaps for more steps."""
    differing = {key for key, value in settings_of(config).items() if stored[key] != value}
    is_another = any(map(matters, differing - {*LENGTH_KEYS}))
    return not is_another and differing.isdisjoint(map(key_of, swept))


def _folder_name(swept: Sequence[str]) -> str:
    """Name a run by its swept values. A digest keeps apart those that had to be changed."""
    whole = "_".join(sorted(swept)) or "run"
    plain = re.sub(r"[^\w.=+-]+", "-", whole)[:_LONGEST_NAME]
    return plain if plain == whole else f"{plain}-{derive_seed(whole) % 16**6:06x}"


def _in_own_process(command: Command, overrides: list[str]) -> int:
    """Run the command in a new process, so that not even a crash ends the sweep."""
    process = multiprocessing.get_context("spawn").Process(target=_child, args=(command, overrides))
    process.start()
    try:
        process.join()
    except KeyboardInterrupt:
        process.terminate()  # which makes it save its last step
        process.join()
        raise
    return process.exitcode or 0


def _child(command: Command, overrides: list[str]) -> None:
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    os.dup2(2, 1)  # only the sweep's own summary belongs on stdout
    sys.exit(command(overrides))


def _end_with_the_sweep() -> None:
    """If the sweep is killed, so is its run, which would otherwise keep its folder locked."""
    if sweep := multiprocessing.parent_process():
        sweep.join()
        os._exit(1)
