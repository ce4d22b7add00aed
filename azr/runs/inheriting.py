"""Starting from a stored run's settings: a rerun from its `config.yaml`, or a fork."""

from pathlib import Path

import yaml

from azr.config.compose import as_override, compose, from_stored
from azr.config.presets import Presets
from azr.config.schema import Config, TrackConfig, UploadConfig
from azr.config.validate import options
from azr.data.bundled import bundled
from azr.data.files import read_text
from azr.errors import UserError
from azr.runs.history import moved_here
from azr.runs.stored import StoredRun

_SECTIONS = {"experiment", "recipe", "selfplay", "run"}  # no other tool's config has them all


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
    config = from_stored(moved_here(settings, record.get("bundled_at", str(bundled("")))))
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
