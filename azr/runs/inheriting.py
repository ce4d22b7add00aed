"""Starting from a stored run's settings: a rerun from its `config.yaml`, or a fork."""

from pathlib import Path
from typing import Any

import yaml

from azr.config.compose import as_override, compose, from_stored
from azr.config.presets import Presets
from azr.config.schema import Config, TrackConfig, UploadConfig
from azr.config.validate import options
from azr.data.bundled import bundled
from azr.data.files import read_text
from azr.errors import UserError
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
    return _moved_here(settings, StoredRun(path.parent))


def fork_base(checkpoint: str) -> Config:
    """Return the settings of the run that a checkpoint belongs to, less where it publishes."""
    run = StoredRun.of(Path(checkpoint).expanduser())
    base = _moved_here(run.settings(), run)
    base.upload, base.track = UploadConfig(), TrackConfig(base.track.to, base.track.project)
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


def _moved_here(settings: dict[str, Any], run: StoredRun) -> Config:
    """Rebuild a stored config, with its bundled files where this installation has them."""

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(moved, value))
        is_bundled = isinstance(value, str) and value.startswith(shipped)
        return str(bundled(value[len(root) + 1 :])) if is_bundled else value

    root = run.record()["bundled_at"] if run.exists else str(bundled(""))
    shipped = (f"{root}/seeds/", f"{root}/models/")
    config = from_stored(moved(settings))
    config.run.resume_step = config.track.id = None
    return config
