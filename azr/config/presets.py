"""Checks a user's config files and copies them for Hydra, whose errors name no file or cause."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from azr.config.migration import refuse_removed
from azr.config.validate import nearest
from azr.data.bundled import bundled
from azr.data.files import read_text, write_whole
from azr.errors import UserError

NAMED_GROUPS = ("experiment", "recipe", "ablation")  # a config keeps the names chosen in these
GROUPS = (*NAMED_GROUPS, "sampler")
MARK = "${set_by_the_user}"  # an interpolation, so that a key of any type can hold it
_PACKAGE = re.compile(r"^\s*#\s*@package[ :]+(\S+)", re.MULTILINE)


class Presets:
    """The config files in `--config-dir`. A broken file is reported only if it is used.

    With `marks`, the copies hold `MARK` in place of each value, which shows where they prevail.
    """

    def __init__(self, config_dir: str | None, marks: bool = False) -> None:
        self._marks = marks
        folder = Path(config_dir or "").expanduser()
        if not folder.is_dir():
            raise UserError(f"--config-dir: there is no folder {config_dir}.")
        patterns = ("*.yml", "*/*.yml", "*.yaml", "*/*.yaml") if config_dir else ()
        files = (file for pattern in patterns for file in folder.glob(pattern))
        self._files = {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}

    def choices(self, group: str) -> list[str]:
        ours = {file.stem for file in bundled(f"configs/{group}").glob("*.yaml")}
        return sorted(ours | {Path(n).name for n in self._files if n.startswith(f"{group}/")})

    def is_own(self, name: str) -> bool:
        """Whether `group/name` is a file of the user's, and not one of ours or a copy of it."""
        return name in self._files and not bundled(f"configs/{name}.yaml").exists()

    def chosen_by(self, name: str, includers: tuple[str, ...] = ()) -> dict[str, str]:
        """Return the presets that a user's experiment chooses, also through their other files."""
        if not self.is_own(name) or name in includers:
            return {}
        file, chosen = self._files[name], {}
        settings = _parsed(read_text(file), file)
        defaults = _defaults(settings, file)
        for entry in defaults + self._choices_made_by_key(settings, defaults, file):
            included = _included(entry, name.rpartition("/")[0])
            group, _, choice = included.partition("/")
            if group in GROUPS[1:]:
                chosen[group] = choice
            else:
                chosen |= self.chosen_by(included, (*includers, name))
        return chosen

    def copy(self, name: str, into: Path, includers: tuple[str, ...] = ()) -> None:
        """Write `group/name`, and the files that it includes, in the form that Hydra reads."""
        if name.startswith("ablation/") and "+" in name:
            self._combine(name.removeprefix("ablation/").split("+"), into)
        if name not in self._files:
            return
        file, group = self._files[name], name.rpartition("/")[0]
        if (ours := bundled(f"configs/{name}.yaml")).exists():
            if read_text(ours) == read_text(file):
                return
            raise UserError(f"{file} has the name of one of azr's own presets. Rename it.")
        if name in includers:
            raise UserError(f"{file} includes itself through `defaults`. Take that entry out.")
        text = read_text(file)
        settings = _parsed(text, file)
        defaults = _defaults(settings, file)
        if group == "experiment":
            defaults += self._choices_made_by_key(settings, defaults, file)
        for entry in defaults:
            self.copy(_included(entry, group), into, (*includers, name))
        header = _PACKAGE.search(text)
        package = None
        if header:
            package = header[1]
        elif group in NAMED_GROUPS:
            package = "_global_"
        section = package or group
        for key, _ in flattened(settings, "" if section in ("", "_global_") else f"{section}."):
            refuse_removed(key, f"{file}: ")
        if self._marks:
            settings = _marked(settings)
        body = OmegaConf.to_yaml(settings | ({"defaults": defaults} if defaults else {}))
        write_whole(into / f"{name}.yaml", (f"# @package {package}\n" if package else "") + body)

    def _combine(self, ablations: list[str], into: Path) -> None:
        """Write an ablation that includes these. Two that set one key differently are refused."""
        values: dict[str, tuple[str, Any]] = {}
        for ablation in ablations:
            self.copy(f"ablation/{ablation}", into)
            for key, value in self.settings(f"ablation/{ablation}").items():
                other, theirs = values.setdefault(key, (ablation, value))
                if theirs != value and key != "run.dir":
                    raise UserError(f"The ablations {other} and {ablation} both set {key}.")
        text = "# @package _global_\n" + OmegaConf.to_yaml({"defaults": ablations})
        write_whole(into / f"ablation/{'+'.join(ablations)}.yaml", text)

    def settings(self, name: str) -> dict[str, Any]:
        """Return what the file `group/name` itself sets, by dotted key."""
        file = self._files.get(name) or bundled(f"configs/{name}.yaml")
        settings = _parsed(read_text(file), file)
        return {key: value for key, value in flattened(settings) if key != "defaults"}

    def _choices_made_by_key(
        self, settings: dict[str, Any], defaults: list[Any], file: Path
    ) -> list[dict[str, str]]:
        """Turn keys such as `recipe: paper` into `defaults` entries, which Hydra acts on."""
        chosen = []
        for group in GROUPS[1:]:
            if not isinstance(settings.get(group), str):
                continue
            choice, key = settings.pop(group), f"override /{group}"
            if choice not in self.choices(group):
                hint = nearest(choice, self.choices(group))
                raise UserError(f"{file}: there is no {group} {choice!r}. {hint}")
            listed = [entry[key] for entry in defaults if isinstance(entry, dict) and key in entry]
            if listed not in ([], [choice]):
                raise UserError(f"{file} names two values for {group}. Keep one.")
            if not listed:
                chosen.append({key: choice})
        return chosen


def flattened(
    settings: Mapping[str, Any], prefix: str = "", whole: Collection[str] = ()
) -> Iterator[tuple[str, Any]]:
    """Yield each value under its dotted key. The maps under the keys in `whole` stay maps."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in whole:
            yield from flattened(value, f"{key}.", whole)
        else:
            yield key, value


def _marked(value: Any) -> Any:
    return {key: _marked(part) for key, part in value.items()} if isinstance(value, dict) else MARK


def _parsed(text: str, file: Path) -> dict[str, Any]:
    try:
        settings = OmegaConf.to_container(OmegaConf.create(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        is_tab = "\t" in "".join(text.split("\n")[line - 1 : line])
        problem = "YAML takes spaces, and not tabs" if is_tab else error.problem
        raise UserError(f"{file}, line {line}: {problem}.") from None
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, RecursionError) as error:
        raise UserError(f"{file} cannot be read: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(settings, dict):
        raise UserError(f"{file} must hold `key: value` lines, and not a list.")
    return {str(key): value for key, value in settings.items()}


def _defaults(settings: dict[str, Any], file: Path) -> list[Any]:
    defaults = settings.pop("defaults", None) or []
    if not isinstance(defaults, list):
        raise UserError(f"{file}: `defaults` must be a list, such as [quick].")
    return defaults


def _included(entry: object, group: str) -> str:
    """Return the name of the file that an entry of `defaults` refers to."""
    if isinstance(entry, Mapping) and entry:
        key, choice = next(iter(entry.items()))
        entry = f"{str(key).split()[-1].partition('@')[0]}/{choice}"
    name = str(entry).partition("@")[0].removesuffix(".yaml")
    return name[1:] if name.startswith("/") else f"{group}/{name}".lstrip("/")
