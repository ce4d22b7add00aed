"""Finding a model in a folder or on the Hub, and saying plainly why that failed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import errors as hub
from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig

from azr.errors import UserError


def read_config(path: str) -> PreTrainedConfig:
    folder = Path(path)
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
        config: PreTrainedConfig = AutoConfig.from_pretrained(path, trust_remote_code=False)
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
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    statuses = {c.response.status_code for c in causes if isinstance(c, hub.HfHubHTTPError)}
    if caused_by(hub.GatedRepoError):
        return "the model is gated. Accept its terms on the Hub, then run `hf auth login`."
    if caused_by(hub.RepositoryNotFoundError, hub.HFValidationError) or statuses & {401, 403, 404}:
        return (
            "there is no such folder, and the Hub offers no such model. "
            "Check the name, or run `hf auth login` if it is private."
        )
    if caused_by(hub.LocalEntryNotFoundError, hub.OfflineModeIsEnabled) or statuses:
        return (
            "the Hub cannot be reached and the model is not cached. Check the network, name a "
            "local folder, or try experiment=smoke, which needs no download."
        )
    return (
        "not a causal language model that transformers can load. "
        f"{str(error).strip().splitlines()[0][:200]}"
    )
