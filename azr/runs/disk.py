"""Whether the disks can hold a run's checkpoints and the model that it downloads."""

import math
import shutil
from pathlib import Path

from azr.config.schema import Config
from azr.errors import UserError

_GIB = 1 << 30


def require_disk(config: Config, parameters: int, trained: int) -> str:
    """Say how much disk the run needs, or raise UserError if there is too little.

    `parameters` counts all of the model's parameters, and `trained` those that are trained.
    """
    run = config.run
    saves = math.ceil(run.steps / (run.checkpoint_every or run.steps))
    most_kept = run.keep_checkpoints + 1  # a new checkpoint is written before an old one goes
    if config.eval.best:
        most_kept += 1
    kept = min(saves, most_kept)
    networks = 2 if config.algorithm.estimator == "gae" else 1
    # A trained weight is saved in float32, with two moments. The export has 16 bits a weight.
    needed = kept * networks * 12 * trained + 2 * parameters
    needed -= sum(file.stat().st_size for file in run.path.glob("checkpoints/*/*.safetensors"))
    needed -= sum(file.stat().st_size for file in run.path.glob("model/*.safetensors"))

    folder = _existing(run.path)
    if cache := _download_folder(config):
        if cache.stat().st_dev == folder.stat().st_dev:
            needed += 2 * parameters
        else:
            _require(config, cache, 2 * parameters, "Set HF_HOME to a folder on a larger disk")
    remedy = "Move run.dir to a larger disk, lower run.keep_checkpoints or set learner.lora.rank"
    return _require(config, folder, max(0, needed), remedy)


def _require(config: Config, folder: Path, needed: int, remedy: str) -> str:
    free = shutil.disk_usage(folder).free
    text = (
        f"About {needed / _GIB:.1f} GiB of disk are needed in {folder}, "
        f"and {free / _GIB:.1f} are free."
    )
    if needed > free and config.run.check_disk:
        raise UserError(f"{text} {remedy}. To try anyway, set run.check_disk=false.")
    return text


def _download_folder(config: Config) -> Path | None:
    """Return where the model's weights will be downloaded, or None if they are already here."""
    if Path(config.model.path).is_dir():
        return None
    from huggingface_hub import constants, try_to_load_from_cache

    for name in ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"):
        cached = try_to_load_from_cache(config.model.path, name, revision=config.model.revision)
        if isinstance(cached, str):
            return None
    return _existing(Path(constants.HF_HUB_CACHE))


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())
