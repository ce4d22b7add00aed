"""Finding a model in a folder or on the Hub, and saying plainly why that failed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.hub import explain_hub_failure


def read_config(model: ModelConfig) -> PreTrainedConfig:
    path, folder = model.path, Path(model.path)
    if folder.exists() and model.revision:
        raise UserError(f"model.revision has no effect on the folder {path}. Leave it out.")
    if folder.exists() and not (folder / "config.json").is_file():
        hint = (
            f"Did you mean {folder / 'model'}?"
            if (folder / "model").is_dir()
            else "Name a model's folder."
        )
        raise UserError(f"model.path={path} holds no config.json. {hint}")
    if not folder.exists() and (path.startswith(("/", ".", "~")) or path.count("/") > 1):
        raise UserError(
            f"model.path={path}: there is no such folder. Name a model's folder or a Hub id."
        )
    with explained_failures(path):
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            path, revision=model.revision, trust_remote_code=False
        )
    return config


@contextmanager
def explained_failures(path: str) -> Iterator[None]:
    retries = logging.getLogger("huggingface_hub.utils._http")  # two lines for each attempt
    level = retries.level
    retries.setLevel(logging.ERROR)
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"model.path={path}: {_explain(error)}") from error
    finally:
        retries.setLevel(level)


def _explain(error: BaseException) -> str:
    if cause := explain_hub_failure(error, "model"):
        return f"{cause} experiment=smoke needs no download." if "reached" in cause else cause
    return (
        "not a causal language model that transformers can load. "
        f"{str(error).strip().splitlines()[0][:200]}"
    )
