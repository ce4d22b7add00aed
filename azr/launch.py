"""From what the user typed to a checked config. Nothing here loads a model or imports torch."""

import sys
from collections.abc import Sequence

from azr.cluster.memory import local_gpus
from azr.config.compose import compose
from azr.config.schema import Config
from azr.config.verl.translate import Translation, translate
from azr.errors import UserError
from azr.preflight import CHECKS, check_names
from azr.problems.records import read_file
from azr.text import printable

# The least GiB that a GPU must report.
_GPU_PRESETS = {"gpu80": 75, "gpu24": 22}


def resolve(
    overrides: Sequence[str], config_dir: str | None = None, from_file: str | None = None
) -> tuple[Config, Translation]:
    launch = translate(overrides, from_file, _count_rows)
    if not launch.is_foreign and "experiment" not in launch.own:
        gib = max(local_gpus(), default=0) * ("model.device=cpu" not in overrides)
        preset = next((name for name, least in _GPU_PRESETS.items() if gib >= least), "quick")
        launch.overrides.insert(0, f"experiment={preset}")
        launch.notes.append(f"Using experiment={preset}, which fits this machine.")
    return compose(Config, launch.overrides, config_dir), launch


def named_config(overrides: Sequence[str], config_dir: str | None, from_file: str | None) -> Config:
    """With all checks that do not depend on the machine."""
    config, launch = resolve(overrides, config_dir, from_file)
    for note in launch.notes:
        _say(note)
    check_names(config, launch.own)
    return config


def checked_config(
    overrides: Sequence[str], config_dir: str | None, from_file: str | None, dry_run: bool = False
) -> Config:
    """In a dry run, what depends on the machine is a warning: another one may do the training."""
    config = named_config(overrides, config_dir, from_file)
    for check in CHECKS:
        try:
            if remark := check(config):
                _say(remark)
        except UserError as error:
            if not dry_run:
                raise
            _say(f"Warning: {error}")
    return config


def _count_rows(file: str) -> int | None:
    try:
        return len(read_file(file))
    except UserError:
        return None


def _say(note: str) -> None:
    print(printable(note), file=sys.stderr)
