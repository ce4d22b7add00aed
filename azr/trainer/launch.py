"""From what the user typed to a checked config. Nothing here loads a model or imports torch."""

import sys
from collections.abc import Sequence

from azr.config.compose import compose, key_of, run_dir_of
from azr.config.gpus import gpu_precision, local_gpus, torch_build
from azr.config.schema import Config
from azr.config.verl.translate import Translation, translate
from azr.data.records import read_file
from azr.data.text import printable
from azr.errors import UserError
from azr.runs.inheriting import (
    fork_base,
    refuse_other_checkpoint,
    refuse_presets,
    rerun_base,
    resume_base,
    resumed,
    without_ablation,
)
from azr.runs.stored import StoredRun
from azr.trainer.preflight import CHECKS, MACHINE_CHECKS, check_files, check_names

GPU_PRESET, _LEAST_GIB = "scale", 20  # which a GPU must report for it


def resolve(
    overrides: Sequence[str], config_dir: str | None = None, from_file: str | None = None
) -> tuple[Config, Translation]:
    """Compose the config.

    A run that resumes starts from its stored config. For a new one with no experiment named, choose
    the preset that fits this machine.
    """
    rerun = rerun_base(from_file)
    launch = translate(overrides, None if rerun else from_file, _count_rows)
    if rerun:
        refuse_presets(launch.own)
    base = rerun or _parent_of_fork(overrides, launch.own)
    fitting, notes = list[str](), list[str]()
    if not (base or launch.is_from_verl) and "experiment" not in launch.own:
        fitting, notes = _presets_that_fit(overrides)
    if not rerun:  # its file gives every key, so a stored config would have none to add
        stored = resume_base(run_dir_of([*fitting, *launch.overrides], config_dir, base))
        if stored and (resumption := resumed(stored, launch.overrides, config_dir, base)):
            config, notes = resumption
            launch.notes += notes
            return config, launch

    launch.overrides[:0] = fitting
    launch.notes += notes
    parents_seeds = _seed_settings(base) if base and "run.fork" in launch.own else None
    if base and "ablation" in launch.own:
        base = without_ablation(base, config_dir)
    config = compose(Config, launch.overrides, config_dir, base)
    has_checkpoint = StoredRun(config.run.path).checkpoints.steps()
    if base and from_file and config.run.fork and not has_checkpoint:
        refuse_other_checkpoint(from_file, config.run.fork)
    if parents_seeds not in (None, _seed_settings(config)):
        launch.notes.append(
            "Warning: a fork keeps its parent's tasks, so other seeds reach only new kinds."
        )
    return config, launch


def _parent_of_fork(overrides: Sequence[str], given: Sequence[str]) -> Config | None:
    """Return the settings that a fork starts from, unless it names an experiment or a recipe."""
    if "run.fork" not in given or {"experiment", "recipe"} & {*given}:
        return None
    run = compose(Config, [o for o in overrides if key_of(o) in ("run.fork", "run.dir")]).run
    return fork_base(run.fork, StoredRun(run.path)) if run.fork else None


def _presets_that_fit(overrides: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the overrides that choose this machine's presets, and notes that say so."""
    build = "cpu" if "model.device=cpu" in overrides else torch_build()
    gib = 0 if build in ("cpu", None) else max(local_gpus(), default=0)
    asked = [o.partition("=")[2] for o in overrides if key_of(o) == "model.precision"]
    if gpu_precision(asked[-1] if asked else "auto") == "float32":
        gib /= 2  # the preset is sized for bfloat16
    preset = GPU_PRESET if gib >= _LEAST_GIB else "quick"
    return [f"experiment={preset}"], [f"Using experiment={preset}, which fits this machine."]


def _seed_settings(config: Config) -> tuple[object, ...]:
    return config.selfplay.seeds, config.selfplay.max_seeds, config.selfplay.model_seeds


def named_config(overrides: Sequence[str], config_dir: str | None, from_file: str | None) -> Config:
    """Compose the config, and run the checks that do not depend on the machine."""
    config, launch = resolve(overrides, config_dir, from_file)
    _check_names(config, launch)
    return config


def checked_config(
    overrides: Sequence[str], config_dir: str | None, from_file: str | None, dry_run: bool = False
) -> Config:
    """Compose the config, and run every check.

    In a dry run, a failed machine check is only a warning, since another machine may do the
    training.
    """
    config, launch = resolve(overrides, config_dir, from_file)
    _check_names(config, launch)
    if not launch.is_from_verl:  # a launch from another tool names that tool's files
        check_files(config)
    said = set()  # several checks read the model's config, and fail alike
    for check in CHECKS if launch.is_from_verl else MACHINE_CHECKS:
        try:
            if remark := check(config):
                say(remark)
        except UserError as error:
            if not dry_run:
                raise
            if str(error) not in said:
                say(f"Warning: {error}")
            said.add(str(error))
    return config


def _check_names(config: Config, launch: Translation) -> None:
    for note in launch.notes:
        say(note)
    check_names(config, launch.own)


def _count_rows(file: str) -> int | None:
    try:
        return len(read_file(file))
    except UserError:
        return None


def say(note: str) -> None:
    print(printable(note), file=sys.stderr)
