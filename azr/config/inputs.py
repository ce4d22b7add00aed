"""Everything that a config has azr read, by its content: data, wording, plug-ins and weights."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from azr.config.schema import Config, EvalCommandConfig, is_url
from azr.config.validate import options
from azr.data.digests import digest_files, digest_path, digest_value
from azr.data.hub import dataset_commit, hub_commit
from azr.data.sources import is_on_hub
from azr.errors import UserError
from azr.plugins import is_import_path, source_of

PLUGIN = "plugin "  # and then its import path
SETTINGS = " settings"  # after a model's key: its config and tokenizer, apart from its weights

_ROW_KEYS = ("dataset.path", "supervised.path")
_FILE_KEYS = (
    *("prompt.template", "prompt.wording", *_ROW_KEYS, "selfplay.seeds"),
    *("selfplay.proposer.topics", "selfplay.proposer.corpus", "selfplay.proposer.targets"),
    *("tools.search.corpus", "eval.data", "data", "responses"),
)
# Each key that names a model, with the key of its revision.
_MODEL_KEYS = {
    "model.path": "model.revision",
    "critic.path": "critic.revision",
    "algorithm.kl.reference": "algorithm.kl.revision",
    "selfplay.proposer.model": "",
}
_WEIGHTS = (".safetensors", ".bin")
_MODEL_SETTINGS = (".json", ".jinja", ".model", ".txt", ".tiktoken", ".py")


def inputs_of(config: Config | EvalCommandConfig) -> dict[str, str]:
    """Return a digest for each key that names files, data or a model, and for each plug-in.

    What is missing is left out, since its reader explains that better.
    """
    values = {key: value for key, _, value in options(config)}
    inputs = {}
    for key in _FILE_KEYS:
        digests = _digests_in(values.get(key))
        section = key.partition(".")[0]
        if key in _ROW_KEYS and isinstance(config, Config) and section in config.mix.in_use:
            commits = _commits_of(values[key], section)
            digests = [*digests, *filter(None, commits)] if all(commits) else []
        if digests:
            inputs[key] = digests[0] if len(digests) == 1 else digest_value(digests)
    for key, revision in _MODEL_KEYS.items():
        if path := values.get(key):
            inputs |= model_inputs(key, path, values.get(revision))
    names = config.plugins if isinstance(config, Config) else [config.grader, *config.kinds]
    for name in filter(is_import_path, [*names, *config.tools.use]):
        if source := source_of(name):
            inputs[PLUGIN + name] = hashlib.sha256(source[1]).hexdigest()
    return inputs


def model_inputs(key: str, path: str, revision: str | None) -> dict[str, str]:
    """A model on the Hub is known by its commit."""
    folder = Path(path).expanduser()
    if not folder.is_dir():
        if path != "frozen" and not is_url(path):
            with suppress(UserError):
                return {key: hub_commit(path, revision)}
        return {}
    if not (folder / "config.json").exists():  # a run or a checkpoint, which `find_model` resolves
        return {}
    names = [Path(file.name) for file in folder.glob("[!.]*") if file.is_file()]
    return {
        key + part: digest_files(folder, (name for name in names if name.suffix in endings))
        for part, endings in (("", _WEIGHTS), (SETTINGS, _MODEL_SETTINGS))
    }


def _commits_of(sources: list[str], section: str) -> list[str | None]:
    elsewhere = (source for source in sources if not Path(source).expanduser().exists())
    return [dataset_commit(source) for source in elsewhere if is_on_hub(source, section)]


def _digests_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value)]
    paths = [
        Path(text).expanduser() for text in ([value] if isinstance(value, str) else value or [])
    ]
    digests = []
    for path in paths:
        with suppress(OSError):
            if path.is_file() or path.is_dir():  # a pipe can be read only once
                digests.append(digest_path(path))
    return digests
