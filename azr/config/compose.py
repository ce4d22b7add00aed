"""Composes a checked config from `key=value` overrides with Hydra, and explains any mistake."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from azr.config.credentials import refuse_secret_variables
from azr.config.gpus import local_gpus, torch_build
from azr.config.migration import FORMAT_KEY, refuse_removed
from azr.config.presets import GROUPS, MARK, Presets, flattened
from azr.config.schema import Config, EvalCommandConfig, RunConfig
from azr.config.schema.run import ANY_STEPS
from azr.config.validate import check, nearest, options
from azr.data.bundled import bundled
from azr.data.files import write_whole
from azr.errors import UserError

C = TypeVar("C", bound=Config | EvalCommandConfig)

_QUOTES = ("'", '"')

OmegaConf.register_new_resolver("bundled", lambda relative: str(bundled(relative)), replace=True)
# For the few sizes that depend on the recipe.
OmegaConf.register_new_resolver("if", lambda test, yes, no: yes if test else no, replace=True)
OmegaConf.register_new_resolver("has", lambda items, item: item in items, replace=True)
OmegaConf.register_new_resolver(
    "by_device", lambda device, gpu, cpu: gpu if _is_cuda(device) else cpu, replace=True
)


def _is_cuda(device: str) -> bool:
    """Whether this value of `model.device` means an NVIDIA GPU on this machine."""
    has_one = device == "auto" and torch_build() not in ("cpu", None) and local_gpus()
    return device == "cuda" or bool(has_one)


def compose(
    schema: type[C],
    overrides: Sequence[str],
    config_dir: str | None = None,
    base: Config | None = None,
) -> C:
    """Build and check a config. The later wins: defaults, recipe, experiment, ablation, overrides.

    A `base`, such as a stored run's config, takes the place of the recipe and the experiment.
    """
    config = unchecked(schema, overrides, config_dir, base)
    check(config)
    return config


def unchecked(
    schema: type[C],
    overrides: Sequence[str],
    config_dir: str | None = None,
    base: Config | None = None,
) -> C:
    """Build a config as `compose` does, whether or not its values go together."""
    types = _types_of(schema)
    with _explained(types):
        composed = _merged(schema, overrides, config_dir, base)
        free_form = [key for key, kind in types.items() if kind in (dict[str, str], dict[str, Any])]
        free_form = [key for key in free_form if not key.endswith("data")]  # those hold paths
        refuse_secret_variables(OmegaConf.to_container(composed), free_form)
        config = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), composed))
    assert isinstance(config, schema)
    if isinstance(config, Config):
        given = list(map(key_of, overrides))
        config.fit_proposal_length(given, base)
        if config.run.minutes and "run.minutes" in given and "run.steps" not in given:
            config.run.steps = ANY_STEPS
    return config


def keys_from_own_files(
    choices: Sequence[str], config_dir: str | None, base: Config | None = None
) -> list[str]:
    """Return the keys that get their values from the user's files, under these presets.

    A key that a later preset of ours sets again is not among them.
    """
    with _explained(_types_of(Config)):
        marked = OmegaConf.to_container(_merged(Config, choices, config_dir, base, marks=True))
    assert isinstance(marked, dict)
    return [key for key, value in flattened(cast(dict[str, Any], marked)) if value == MARK]


def run_dir_of(overrides: Sequence[str], config_dir: str | None, base: Config | None) -> str:
    """Return a command's `run.dir`, even if it names a preset that is gone or no longer fits."""
    named = [override for override in overrides if key_of(override) == "run.dir"]
    if named and "${" not in named[-1]:
        types = _types_of(Config)
        with _explained(types):
            argument = _for_hydra(named[-1], types, GROUPS, Presets(None))
            return str(OverridesParser.create().parse_override(argument).value())
    try:
        return unchecked(Config, overrides, config_dir, base).run.dir
    except UserError:
        if base or "experiment" not in (names := choices_in(overrides)):
            raise
    plain = Config(
        names["experiment"], names.get("recipe", "default"), names.get("ablation", "none")
    )
    keys = [override for override in overrides if key_of(override) not in GROUPS]
    return unchecked(Config, [f"run.dir={RunConfig().dir}", *keys], None, plain).run.dir


def choices_in(overrides: Sequence[str]) -> dict[str, str]:
    """Return the preset that the overrides name in each group, spelled as a config keeps it."""
    chosen = {key_of(o): o.partition("=")[2] for o in overrides if key_of(o) in GROUPS}
    if "ablation" in chosen:
        chosen["ablation"] = _joined(_ablations_in(chosen["ablation"]))
    return chosen


def from_stored(stored: dict[str, Any]) -> Config:
    """Rebuild a config from nested settings that are up to date."""
    keys = {name: value for name, value in stored.items() if name != FORMAT_KEY}
    with _explained(_types_of(Config)):
        config = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), _inert(keys)))
    assert isinstance(config, Config)
    return config


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+").strip()


def as_override(key: str, value: Any) -> str:
    """Write a `key=value` override. Text is escaped, so it is never read as an interpolation."""

    def written(value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(written, value))}]"
        return _quoted(_inert(value)) if isinstance(value, str) else json.dumps(value)

    return f"{key}={value if key in GROUPS and isinstance(value, str) else written(value)}"


def _types_of(schema: type[C]) -> dict[str, object]:
    return {key: field.type for key, field, _ in options(schema())}


def _merged(
    schema: type[C],
    overrides: Sequence[str],
    config_dir: str | None,
    base: Config | None,
    marks: bool = False,
) -> DictConfig:
    """Have Hydra merge the layers. No interpolation is resolved yet."""
    types = _types_of(schema)
    root, groups = ("azr", GROUPS) if issubclass(schema, Config) else ("eval", ("sampler",))
    presets = Presets(config_dir, marks)
    arguments = [_for_hydra(override, types, groups, presets) for override in overrides]
    with tempfile.TemporaryDirectory(prefix="azr-") as theirs, _own_hydra():
        for argument in arguments:
            if key_of(argument) in groups:
                presets.copy(argument.replace("=", "/", 1), Path(theirs))
        if base:
            text = "# @package _global_\n" + OmegaConf.to_yaml(_inert(asdict(base)))
            write_whole(Path(theirs, "experiment/_base.yaml"), text)
            arguments += [a.replace("=", ".name=", 1) for a in arguments if key_of(a) == "sampler"]
            arguments.append("experiment=_base")
        arguments.append(f"hydra.searchpath=[{_quoted(f'file://{theirs}')}]")
        ConfigStore.instance().store(name="azr_schema", node=schema)
        composed = hydra_compose(root, arguments, return_hydra_config=True)
    chosen = dict(composed.hydra.runtime.choices)
    if base:
        chosen |= {"experiment": base.experiment, "recipe": base.recipe}
        if "ablation" not in map(key_of, arguments):
            chosen["ablation"] = base.ablation
    composed.merge_with({name: chosen[name] for name in groups if name in types})
    with open_dict(composed):
        del composed["hydra"]
    return composed


def _ablations_in(value: str) -> list[str]:
    return re.findall(r"[^][,+'\" ]+", value)


def _joined(ablations: list[str]) -> str:
    return "+".join(sorted({*ablations} - {"none"})) or "none"


def _inert(value: Any) -> Any:
    """Escape `${` in every string, so that none is read as an interpolation."""
    if isinstance(value, dict):
        return {key: _inert(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_inert, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _for_hydra(
    override: str, types: dict[str, object], groups: Sequence[str], presets: Presets
) -> str:
    """Check an override's key, and quote a value that Hydra's grammar would split or refuse."""
    key, (_, equals, value) = key_of(override), override.partition("=")
    if not equals:
        raise UserError(f"{override!r} is not an override. Write key=value, such as run.steps=10.")
    refuse_removed(key)
    if types.get(key.rpartition(".")[0]) == dict[str, str]:
        return f"++{key}={value if value.startswith(_QUOTES) else _quoted(value)}"
    if types.get(key.rsplit(".", 2)[0]) == dict[str, Any] and key.count(".") > 1:
        return f"++{key}={value}"  # such as a generator's setting, which keeps its type
    if key in groups:
        choices = presets.choices(key)
        if "," in value and not value.startswith("["):
            raise UserError(f"{override} is a sweep, which needs `azr train -m`.")
        names = _ablations_in(value) if key == "ablation" else [value]
        for name in names:
            if name not in choices:
                raise UserError(f"There is no {key} {name!r}. {nearest(name, choices)}")
        if key == "ablation":
            value = _joined(names)
    elif key not in types:
        raise UserError(f"There is no config key {key}. {nearest(key, [*types, *groups])}")
    elif not value.startswith((*_QUOTES, "[")):
        if types[key] == list[str]:
            value = f"[{_quoted(value)}]"
        elif types[key] == list[float]:
            value = f"[{value}]"
        elif types[key] is str or (types[key] == str | None and value != "null"):
            value = _quoted(value)
    return f"{key}={value}"


def _quoted(text: str) -> str:
    return "'" + re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text) + "'"


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Compose from our folder, and hand a calling Hydra application its own state back."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(bundled("configs")), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


@contextmanager
def _explained(types: dict[str, object]) -> Iterator[None]:
    """Turn an error of Hydra, OmegaConf or YAML into a short UserError."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause: BaseException = error
        while not isinstance(cause, OmegaConfBaseException) and (
            cause.__cause__ or cause.__context__
        ):
            cause = cause.__cause__ or cause.__context__ or cause
        key = getattr(cause, "full_key", None)
        if (
            key
            and key.partition("[")[0] not in types
            and isinstance(cause, KeyError | AttributeError)
        ):
            raise UserError(f"There is no config key {key}. {nearest(key, types)}") from None
        if key:
            raise UserError(f"{key}: {str(cause).splitlines()[0]}") from None
        lines = [
            line.strip() for line in str(error).splitlines() if line.strip() and "http" not in line
        ]
        raise UserError(f"The config cannot be read: {' '.join(lines[:2])}") from None
