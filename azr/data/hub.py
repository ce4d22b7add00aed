"""Reads model configs from the Hugging Face Hub, uploads to it, and explains its failures."""

import logging
from pathlib import Path
from typing import Any

from azr.data.files import read_json
from azr.errors import RunError, UserError


def read_architecture(path: str, revision: str | None) -> dict[str, Any]:
    """Read a model's `config.json` without importing transformers, which takes seconds."""
    return read_json(_config_file(path, revision))


def hub_commit(path: str, revision: str | None) -> str:
    """Return the commit that a Hub model's revision points to, from its cache folder's name."""
    return _config_file(path, revision).parent.name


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
        cause = explain_hub_failure(error, "model") or str(error).strip().partition("\n")[0]
        hint = " experiment=smoke needs no download." if "reached" in cause else ""
        raise UserError(f"model.path={path}: {cause}{hint}") from None


def upload(folder: Path, repo: str, kind: str, public: bool, branch: str | None = None) -> str:
    """Upload to a `model` or `dataset` repository, creating it if needed. Return its URL."""
    from huggingface_hub import HfApi

    quieten_retries()
    api = HfApi()
    try:
        repo_url = api.create_repo(repo, repo_type=kind, private=not public, exist_ok=True)
        if branch:
            api.create_branch(repo_url.repo_id, branch=branch, repo_type=kind, exist_ok=True)
        api.upload_folder(
            repo_id=repo_url.repo_id, repo_type=kind, folder_path=folder, revision=branch
        )
    except Exception as error:  # its failures have no common base
        is_refused = getattr(getattr(error, "response", None), "status_code", 0) in (401, 403)
        cause = str(error).strip().partition("\n")[0][:200]
        if is_refused:
            cause = "Run `hf auth login` with a token that may write there."
        raise RunError(f"The upload to {repo} failed. {cause}") from None
    return f"{repo_url}/tree/{branch}" if branch else str(repo_url)


def quieten_retries() -> None:
    """Silence the Hub client's retry log, which has two lines for each attempt."""
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)


def explain_hub_failure(error: BaseException, thing: str) -> str | None:
    """Say why a Hub request failed and what to do. Return None if the Hub is not the cause."""
    from huggingface_hub import errors as hub

    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)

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
