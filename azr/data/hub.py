"""Reads model configs from the Hugging Face Hub, uploads to it, and explains its failures."""

import logging
from pathlib import Path
from typing import Any

from azr.data.files import read_json
from azr.errors import RunError, UserError

_WEIGHT_FILES = ["model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"]


def read_architecture(path: str, revision: str | None) -> dict[str, Any]:
    """Read a model's `config.json` without importing transformers, which takes seconds."""
    return _with_floats(read_json(_config_file(path, revision)))


def _with_floats(part: Any) -> Any:
    """JSON has no infinity, so transformers writes it as an object. Mamba's layers have one."""
    match part:
        case {"__float__": "Infinity" | "-Infinity" | "NaN" as text}:
            return float(text)
        case dict():
            return {name: _with_floats(value) for name, value in part.items()}
        case list():
            return list(map(_with_floats, part))
    return part


def model_folder(path: str, revision: str | None) -> Path:
    """Return a model's folder. That of a Hub model holds the files that have been downloaded."""
    return _config_file(path, revision).parent


def hub_commit(path: str, revision: str | None) -> str:
    """Return the commit that a Hub model's revision points to, from its cache folder's name."""
    return model_folder(path, revision).name


def dataset_commit(name: str) -> str | None:
    """Return a Hub data set's newest commit, or None if the Hub does not say."""
    from huggingface_hub import HfApi

    try:
        return HfApi().dataset_info(name, timeout=10).sha
    except Exception:  # its failures have no common base, and reading the rows will explain them
        return None


def _config_file(path: str, revision: str | None) -> Path:
    folder = Path(path)
    if folder.exists():
        if revision:
            raise UserError(f"model.revision has no effect on the folder {path}. Leave it out.")
        if (folder / "config.json").is_file():
            return folder / "config.json"
        is_run = (folder / "model").is_dir()
        hint = f"Did you mean {folder / 'model'}?" if is_run else "Name a model's folder."
        raise UserError(f"model.path={path} holds no config.json. {hint}")
    if path.startswith(("/", ".", "~")) or path.count("/") > 1:
        raise UserError(
            f"model.path={path}: there is no such folder. Name a model's folder or a Hub id."
        )

    from huggingface_hub import hf_hub_download

    quieten_retries()
    try:
        return Path(hf_hub_download(path, "config.json", revision=revision))
    except Exception as error:  # its failures have no common base
        cause = explain_hub_failure(error, "model") or first_cause(error)
        hint = " experiment=smoke needs no download." if "reached" in cause else ""
        raise UserError(f"model.path={path}: {cause}{hint}") from None


def upload(folder: Path, repo: str, kind: str, public: bool, branch: str | None = None) -> str:
    """Upload to a `model` or `dataset` repository, creating it if needed. Return its URL.

    Raises UserError, and sends nothing, if the repository is public and `public` is false.
    """
    from huggingface_hub import HfApi

    quieten_retries()
    api = HfApi()
    try:
        repo_url = api.create_repo(repo, repo_type=kind, private=not public, exist_ok=True)
        if not public:
            refuse_public(repo_url.repo_id, kind)
        # transformers would load an earlier model's single file in place of this one's shards.
        outdated = _WEIGHT_FILES if any(folder.glob("model*.safetensors")) else None
        if branch:
            outdated = ["*"]  # a new branch starts with the files of the main one
            api.create_branch(repo_url.repo_id, branch=branch, repo_type=kind, exist_ok=True)
        api.upload_folder(
            repo_id=repo_url.repo_id,
            repo_type=kind,
            folder_path=folder,
            revision=branch,
            delete_patterns=outdated,
        )
    except UserError:
        raise
    except Exception as error:  # its failures have no common base
        is_refused = getattr(getattr(error, "response", None), "status_code", 0) in (401, 403)
        cause = first_cause(error)
        if is_refused:
            cause = "Run `hf auth login` with a token that may write there."
        raise RunError(f"The upload to {repo} failed. {cause}") from None
    return f"{repo_url}/tree/{branch}" if branch else str(repo_url)


def refuse_public(repo: str, kind: str) -> None:
    """Raise UserError unless the repository is private. The Hub's own errors pass through."""
    from huggingface_hub import HfApi

    if not HfApi().repo_info(repo, repo_type=kind, timeout=30).private:
        raise UserError(
            f"{repo} exists and is public, so nothing is uploaded to it. Name another repository, "
            "or publish with upload.public=true, or --public in `azr share`."
        )


def quieten_retries() -> None:
    """Silence the Hub client's retry log, which has two lines for each attempt."""
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)


def first_cause(error: BaseException) -> str:
    """Return an error's first line, and that of the error behind it, which libraries often hide."""
    behind = [cause for cause in _causes(error) if cause.__cause__ is None][:1]
    lines = (str(e).strip().partition("\n")[0][:200] or type(e).__name__ for e in (error, *behind))
    return ": ".join(dict.fromkeys(line.rstrip(".") for line in lines)) + "."


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    return causes


def explain_hub_failure(error: BaseException, thing: str) -> str | None:
    """Say why a Hub request failed and what to do. Return None if the Hub is not the cause."""
    from huggingface_hub import errors as hub

    causes = _causes(error)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    statuses = {c.response.status_code for c in causes if isinstance(c, hub.HfHubHTTPError)}
    if caused_by(hub.GatedRepoError):
        return f"the {thing} is gated. Accept its terms on the Hub, then run `hf auth login`."
    if caused_by(hub.RevisionNotFoundError):
        return f"the {thing} has no such revision on the Hub."
    if caused_by(hub.RepositoryNotFoundError, hub.HFValidationError) or statuses & {401, 403, 404}:
        return (
            f"there is no such folder, and the Hub offers no such {thing}. "
            "Check the name, or run `hf auth login` if it is private."
        )
    offline = (hub.LocalEntryNotFoundError, hub.OfflineModeIsEnabled, ConnectionError, TimeoutError)
    if caused_by(*offline) or statuses:
        return f"the Hub cannot be reached and the {thing} is not cached. Check the network."
    return None
