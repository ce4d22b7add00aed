"""Translates a launch in verl's keys into overrides in ours, with a note on each key."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from azr.config.compose import as_override, key_of
from azr.config.presets import GROUPS
from azr.config.schema import Config
from azr.config.validate import nearest, options
from azr.config.verl import reference_keys, verl_keys
from azr.config.verl.rules import Caution, Outcome, RefusedError, Source
from azr.data.files import read_text
from azr.errors import UserError

_RULES = verl_keys.KEYS | reference_keys.KEYS
_LONG, _SHORT = "actor_rollout_ref.", "ARR."
_FOREIGN_ROOTS = (_LONG, "azr.", "data.", "trainer.", "reward_fn.", "reward_model.")
_IN_BOTH = ("algorithm.gamma", "algorithm.lam")


@dataclass
class Translation:
    """A launch's overrides in our keys, and notes on what became of each foreign key."""

    overrides: list[str]  # with the user's own last
    own: list[str]  # the keys of ours that the user set
    notes: list[str] = field(default_factory=list)
    is_from_verl: bool = False


def translate(
    overrides: Sequence[str], file: str | None, count_rows: Callable[[str], int | None]
) -> Translation:
    foreign = [override for override in overrides if _is_foreign(key_of(override))]
    if not foreign and file is None:
        return Translation(list(overrides), list(map(key_of, overrides)))
    foreign = [o for o in overrides if o in foreign or key_of(o) in _IN_BOTH]
    own = {key_of(o): o.partition("=")[2] for o in overrides if o not in foreign}
    values = dict(_read_file(file) if file else ()) | dict(map(_parse, foreign))
    source = Source({k.replace(_LONG, _SHORT, 1): v for k, v in values.items()}, own, count_rows)

    settings: dict[str, Any] = {}
    notes = []
    if "experiment" not in own:
        settings["experiment"] = "reference" if source.is_selfplay else "verl"
        notes.append(
            f"Keys that are not given have the values of experiment={settings['experiment']}."
        )
    elif not source.is_selfplay:
        settings["mix.environments"] = ["dataset"]
    for key, value in values.items():
        outcome = _apply(key, value, source)
        if not isinstance(outcome, str):
            settings |= outcome
        notes.append(_note(key, value, outcome, own))
    taken = [as_override(key, value) for key, value in settings.items() if key not in own]
    return Translation(taken + [o for o in overrides if o not in foreign], list(own), notes, True)


def _is_foreign(key: str) -> bool:
    if key in GROUPS or any(key == ours for ours, _, _ in options(Config())):
        return False
    named = (pattern for pattern in _RULES if pattern[0] != "*" and pattern != "critic.*")
    is_critics = key.startswith(("critic.model.", "critic.optim.", "critic.ppo_", "critic.ulysses"))
    return key.startswith(_FOREIGN_ROOTS) or is_critics or any(fnmatchcase(key, p) for p in named)


def _parse(override: str) -> tuple[str, Any]:
    """Parse an override with Hydra. A value that it refuses, such as a spaced path, stays text."""
    key, (_, equals, text) = key_of(override), override.partition("=")
    if not equals:
        raise UserError(f"{override!r} is not an override. Write key=value.")
    try:
        parsed = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return key, text
    return key, text if parsed.is_sweep_override() else parsed.value()


def _read_file(file: str) -> Iterator[tuple[str, Any]]:
    try:
        tree = OmegaConf.to_container(OmegaConf.create(read_text(file)), resolve=True)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise UserError(f"--from {file}: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(tree, dict) or not any(isinstance(part, dict) for part in tree.values()):
        raise UserError(f"--from {file}: it holds no sections of a verl config.")
    return _flattened(tree, "")


def _flattened(tree: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _apply(key: str, value: Any, source: Source) -> Outcome:
    short = key.replace(_LONG, _SHORT, 1)
    rule = next((rule for pattern, rule in _RULES.items() if fnmatchcase(short, pattern)), None)
    if key.endswith("._target_"):
        return "it is verl's own housekeeping"
    if rule is None:
        known = [pattern.replace(_SHORT, _LONG) for pattern in _RULES if "*" not in pattern]
        raise UserError(f"azr does not know what {key} would change. {nearest(key, known)}")
    try:
        return rule(value, source)
    except RefusedError as refusal:
        raise UserError(f"{_shown(key, value)} is not supported: {refusal}.") from None
    except (TypeError, ValueError, AttributeError, ZeroDivisionError):
        raise UserError(
            f"{_shown(key, value)}: it, or a key that goes with it, has a bad value."
        ) from None


def _note(key: str, value: Any, outcome: Outcome, own: Mapping[str, str]) -> str:
    if isinstance(outcome, str):
        note = f"{_shown(key, value)} has no effect: {outcome}"
        return f"Warning: {note}" if isinstance(outcome, Caution) else note
    parts = (f"{k} (overridden)" if k in own else _shown(k, v) for k, v in outcome.items())
    return f"{_shown(key, value)} -> {', '.join(parts)}"


def _shown(key: str, value: Any) -> str:
    if key.endswith("hf_token") and value:
        return key
    text = value if isinstance(value, str) else json.dumps(value).replace('"', "")
    return f"{key}={text}"
