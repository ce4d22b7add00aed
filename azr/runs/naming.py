"""Naming runs by every way in which their histories differ, apart from the seed."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from azr.config.compose import compose
from azr.config.inputs import PLUGIN, SETTINGS
from azr.config.schema import Config
from azr.data.bundled import bundled
from azr.errors import UserError
from azr.runs.history import Stage, course, is_incidental, settings_of
from azr.runs.stored import StoredRun

_PRESETS = ("experiment", "recipe", "ablation")
# These say which problems are scored, and a comparison takes only those that all runs share.
_UNNAMED = ("run.seed", "eval.benchmarks", "eval.limit", "eval.samples", "eval.seed", "eval.best")


def names_of(runs: Sequence[StoredRun]) -> list[str]:
    """Return a name for each run, which is the same for runs that differ only in their seed."""
    stages = list(map(_own_stages, runs))
    names: list[list[str]] = [[] for _ in runs]
    for key in [*stages[0][0].settings, "plugins"]:
        if key in _UNNAMED or is_incidental(key):
            continue
        values = _values(key, stages)
        if len(set(values)) > 1 and not _follows_from_presets(key, values, stages):
            for name, value in zip(names, values, strict=True):
                name.append(f"{key}={value}")
    recipes = _values("recipe", stages)
    return [" ".join(name) or f"recipe={one}" for name, one in zip(names, recipes, strict=True)]


def _own_stages(run: StoredRun) -> list[Stage]:
    return run.history().between(run.first_step + 1, run.settings()["run"]["steps"])


def _values(key: str, runs: Sequence[Sequence[Stage]]) -> list[str]:
    """Return each run's value of a key. One that names files is judged by their content."""
    if key == "run.steps":  # only a schedule that stretches with the run remembers an extension
        runs = [stages if _stretches(stages[-1]) else stages[-1:] for stages in runs]
    stages = [stage for own in runs for stage in own]
    contents = {_content(key, stage) for stage in stages}
    if len(contents) == 1 and None not in contents:
        return [""] * len(runs)
    # A digest is shown only where one path has held several contents.
    known = {(_path(key, stage), its) for stage in stages if (its := _content(key, stage))}
    is_edited = len(known) > len(dict(known))

    def value(stage: Stage) -> str:
        content = (_content(key, stage) or "unknown") if is_edited else ""
        path = "" if key == "plugins" else _path(key, stage)  # their own keys name them
        return "@".join(filter(None, (path, content)))

    return [course(own, value) for own in runs]


def _path(key: str, stage: Stage) -> str:
    if key == "plugins":
        return " ".join(sorted(name for name in stage.inputs if name.startswith(PLUGIN)))
    return _written(stage.settings[key])


def _content(key: str, stage: Stage) -> str | None:
    """Return the start of the digest of each thing that a key had read, if they are known."""
    if key == "plugins":
        names = sorted(name for name in stage.inputs if name.startswith(PLUGIN))
    else:
        names = [name for name in (key, key + SETTINGS) if name in stage.inputs]
    return "+".join(stage.inputs[name][:8] for name in names) or None


def _stretches(stage: Stage) -> bool:
    settings = stage.settings
    return (
        settings["learner.schedule.shape"] != "constant" and not settings["learner.schedule.steps"]
    )


def _follows_from_presets(key: str, values: Sequence[str], runs: Sequence[Sequence[Stage]]) -> bool:
    """Whether the presets, which are named anyway, give each run its value."""
    presets = [tuple(stages[0].settings[name] for name in _PRESETS) for stages in runs]
    if key in _PRESETS or len(set(presets)) == 1:
        return False
    given = [_preset_settings(*chosen) for chosen in presets]
    return all(key in its and _written(its[key]) == v for its, v in zip(given, values, strict=True))


@cache
def _preset_settings(*chosen: str) -> dict[str, Any]:
    try:
        return settings_of(compose(Config, list(map("=".join, zip(_PRESETS, chosen, strict=True)))))
    except UserError:  # a user's own preset, which is not at hand
        return {}


def _written(value: Any) -> str:
    """Return a value as it is typed, without the place where azr is installed."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    for folder in ("seeds", "models"):
        text = text.replace(f"{bundled(folder)}/", f"{folder}/")
    return text.replace('"', "")
