"""Starting from a stored run's settings: a resume, a rerun from its `config.yaml`, or a fork."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import yaml

from azr.config.compose import (
    as_override,
    choices_in,
    compose,
    from_stored,
    key_of,
    keys_from_own_files,
    unchecked,
)
from azr.config.presets import GROUPS, NAMED_GROUPS, Presets, flattened
from azr.config.schema import Config, TrackConfig, UploadConfig
from azr.config.stored import flat, nested, up_to_date
from azr.config.validate import options
from azr.data.files import read_text
from azr.errors import UserError
from azr.runs.history import settings_of
from azr.runs.stored import StoredRun

_SECTIONS = {"experiment", "recipe", "selfplay", "run"}  # no other tool's config has them all


def resume_base(run_dir: str) -> Config | None:
    """Return the stored config of the run in this folder, if it has a checkpoint to resume from."""
    run = StoredRun(Path(run_dir).expanduser())
    if not (run.exists and run.checkpoints.steps()):
        return None
    try:
        settings = run.settings()
    except UserError:  # starting the run explains it, and a sweep then goes on with its other runs
        return None
    base = from_stored(settings)
    # These two are about one command, and the folder may have moved.
    base.run.resume, base.run.resume_step, base.run.dir = True, None, run_dir
    return base


def resumed(
    stored: Config, overrides: Sequence[str], config_dir: str | None, parent: Config | None
) -> tuple[Config, list[str]] | None:
    """Return a stored config with the keys that the user gave, and notes on what it keeps.

    Return None if the command names other presets, since it then asks for their values. `parent` is
    what the command takes in place of an experiment and a recipe, if it is a fork's.
    """
    presets, named = Presets(config_dir), choices_in(overrides)
    names = {group: getattr(stored, group) for group in NAMED_GROUPS}
    if any(named.get(group, name) != name for group, name in names.items()):
        return None
    choices = named if parent else names | named
    if not parent:
        experiment = f"experiment={stored.experiment}"
        named = presets.chosen_by(f"experiment/{stored.experiment}") | named
        if any(named.get(group, name) != name for group, name in names.items()):
            return compose(Config, [experiment, *overrides], config_dir), []

    chosen = [f"{group}={name}" for group, name in choices.items()]
    given = [o for o in overrides if key_of(o) not in (*GROUPS, "run.dir")]
    has_own_files = any(
        presets.is_own(f"{group}/{name}")
        for group, joined in choices.items()
        for name in joined.split("+")
    )
    try:
        afresh = unchecked(Config, [*chosen, *given], config_dir, parent)
    except UserError as error:
        if has_own_files:
            raise
        sampler = [o for o in overrides if key_of(o) == "sampler"]
        config = compose(Config, [*sampler, *given], config_dir, stored)
        return config, [f"Keeping the run's settings, whose presets cannot be read. {error}"]

    own = keys_from_own_files(chosen, config_dir, parent) if has_own_files else []
    if "sampler" in named:
        own.append("sampler.name")
    values = dict(flattened(asdict(afresh)))
    from_files = [
        as_override(key, values[key]) for key in own if key in values and key != "run.dir"
    ]
    config = compose(Config, [*from_files, *given], config_dir, stored)
    kept = [f"{group}={name}" for group, name in names.items() if group not in named]
    return config, _notes_on_kept(config, afresh, [] if parent else kept)


def _notes_on_kept(config: Config, afresh: Config, unnamed: list[str]) -> list[str]:
    """Name what the run keeps although the same command would not give it to a new run."""
    theirs = settings_of(afresh) | {"run.dir": config.run.dir}
    kept = [choice for choice in unnamed if choice not in ("recipe=default", "ablation=none")]
    kept += [as_override(key, value) for key, _, value in options(config) if value != theirs[key]]
    return [f"Keeping {' '.join(kept)}, from the run's own config."] if kept else []


def rerun_base(file: str | None) -> Config | None:
    """Read a run's own `config.yaml`, or its folder. Return None for any other file."""
    if file is None:
        return None
    path = Path(file).expanduser()
    path = path / "config.yaml" if path.is_dir() else path
    try:
        settings = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError):  # the reader of other tools' files explains it
        return None
    if not (isinstance(settings, dict) and settings.keys() >= _SECTIONS):
        return None
    run = StoredRun(path.parent)
    record = run.record() if run.exists else {}
    config = from_stored(nested(up_to_date(flat(settings), run.bundled_at)))
    config.run.resume_step = config.track.id = None
    if config.run.fork and (parent := record.get("parent")):
        config.run.fork = parent["checkpoint"]  # the parent may have gone on since
    return config


def refuse_other_checkpoint(file: str, fork: str) -> None:
    """For the rerun of a fork: raise UserError if its parent has trained that step again."""
    path = Path(file).expanduser()
    run = StoredRun(path if path.is_dir() else path.parent)
    recorded = run.record().get("parent", {}) if run.exists else {}
    if recorded.get("checkpoint") == fork and "digest" in recorded and Path(fork).exists():
        parent, step = StoredRun.holding(Path(fork))
        if parent.checkpoints.digest(step) != recorded["digest"]:
            raise UserError(
                f"{fork} is no longer the checkpoint that {run.path} began from. That one may be "
                f"in a set-aside folder of {parent.path}: name it in run.fork."
            )


def fork_base(checkpoint: str, fork: StoredRun) -> Config:
    """Return the settings under which a checkpoint was trained, less where they publish.

    A fork that has begun has them in its own history, whatever its parent has done since.
    """
    has_begun = fork.exists and fork.settings()["run"].get("fork") == checkpoint
    if has_begun and "history" in fork.record():
        base = fork.history().at(fork.first_step).config
    else:
        path = Path(checkpoint).expanduser()
        parent = StoredRun.of(path)
        base = parent.history().at(fork.first_step if has_begun else parent.step_of(path)).config
    base.upload, base.track = UploadConfig(), TrackConfig(base.track.to, base.track.project)
    base.run.resume_step = None
    return base


def without_ablation(base: Config, config_dir: str | None) -> Config:
    """Undo a stored run's ablations, so that others can take their place."""
    if base.ablation == "none":
        return base
    presets, names = Presets(config_dir), base.ablation.split("+")
    keys = {key for name in names for key in presets.settings(f"ablation/{name}")} - {"run.dir"}
    plain = compose(Config, [f"experiment={base.experiment}", f"recipe={base.recipe}"], config_dir)
    undone = [as_override(key, value) for key, _, value in options(plain) if key in keys]
    return compose(Config, undone, config_dir, base)


def refuse_presets(given: list[str]) -> None:
    if clash := {"experiment", "recipe"} & {*given}:
        raise UserError(f"{min(clash)}= has no effect beside --from with a run's config. Set keys.")
