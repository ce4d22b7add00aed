"""Decides which step a run resumes from, and whether the config allows it. It writes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from azr.config.schema import Config
from azr.config.validate import options
from azr.data.bundled import bundled
from azr.errors import UserError
from azr.runs.stored import StoredRun

_RUN_FILES = (
    *("config.yaml", "metrics.jsonl", "tasks.jsonl"),
    *("buffers", "checkpoints", "eval", "model", "proposer", "samples"),
)
# These decide what the tensors of a checkpoint are, so even a fork cannot change them.
_WEIGHT_KEYS = (
    *("model.path", "model.revision", "critic.path", "critic.revision"),
    *("learner.lora.rank", "learner.lora.targets", "learner.lora.alpha"),
    "learner.freeze_embeddings",
)
# A run that changed one of these would be another run, or would not notice the change.
_FIXED_KEYS = (
    *_WEIGHT_KEYS,
    *("run.seed", "run.fork", "ablation", "mix.environments", "mix.warmup", "prompt.style"),
    *("selfplay.kinds", "selfplay.seeds", "selfplay.max_seeds", "selfplay.model_seeds"),
    *("selfplay.proposer.train", "eval.benchmarks", "eval.limit", "eval.best"),
)
# Raise this when a recipe or an experiment changes. A run records the number that it began under.
PRESETS_VERSION = 2
# By version: the sections and keys in which the presets differ from those of the version before.
_CHANGED_IN = {
    2: (
        *(
            "selfplay.",
            "algorithm.",
            "learner.",
            "sampler.temperature",
            "eval.",
            "prompt.worked_examples",
        ),
        *("run.steps", "run.checkpoint_every"),
    )
}
# Keys that the first release lacked, and whose default is not what it did.
_BEFORE_THEY_EXISTED = {"selfplay.labels.fade_at": 0.0}  # it had no labels outside the plain style


@dataclass
class Start:
    """The step to resume from, with notes for the user and any damaged checkpoints passed over."""

    step: int = 0
    notes: list[str] = field(default_factory=list)
    damages: list[str] = field(default_factory=list)
    parent: StoredRun | None = None  # of a fork that has no checkpoint of its own yet


def kept_settings(config: Config, given: Collection[str]) -> dict[str, Any]:
    """Return the settings that the run in `run.dir` keeps, because it began under earlier presets.

    `given` are the keys that the user set, which win.
    """
    run = StoredRun(config.run.path)
    if not (run.exists and run.checkpoints.steps() and (run.path / "config.yaml").exists()):
        return {}
    stored, version = run.settings(), run.record().get("presets", 1)
    if (stored["experiment"], stored["recipe"]) != (config.experiment, config.recipe):
        return {}
    changed = tuple(key for later, keys in _CHANGED_IN.items() if later > version for key in keys)
    then = _stored_values(run, config)
    return {
        key: then[key]
        for key, _, now in options(config)
        if key.startswith(changed)
        and key not in given
        and then[key] != now
        and not isinstance(now, dict)
    }


def find_start(run: StoredRun, config: Config, is_restart: bool) -> Start:
    if not run.exists:
        if taken := [name for name in _RUN_FILES if (run.path / name).exists()]:
            raise UserError(
                f"run.dir={run.path} is not a run, yet holds {taken[0]}. Choose another folder."
            )
    else:
        run.record()  # raises if the run is damaged or too new
    fork = Path(config.run.fork).expanduser().resolve() if config.run.fork else None
    if fork and run.path.resolve() in (fork, fork.parent.parent):
        raise UserError("A fork is a new run, so it needs a run.dir of its own.")
    steps, wanted = run.checkpoints.steps(), config.run.resume_step
    if not steps and wanted is None:
        return _start_as_fork(run, config) if config.run.fork else _start_afresh(run)
    if not (config.run.resume or is_restart):
        raise UserError(f"{run.path} holds a run, and run.resume=false. Choose another run.dir.")
    # It goes back only once, so that the same command goes on after an interruption.
    if wanted is not None and not (steps and run.settings()["run"].get("resume_step") == wanted):
        if wanted not in steps:
            kept = ", ".join(map(str, steps)) or "none"
            raise UserError(f"run.resume_step={wanted}, but the steps in {run.path} are: {kept}.")
        steps = [wanted]
    start = _newest_undamaged(run, steps)
    if start.step > config.run.steps:
        raise UserError(
            f"{run.path} is already at step {start.step}. "
            "Raise run.steps, or choose another run.dir."
        )
    if start.step < config.run.steps:
        start.notes.append(f"Resuming {run.path} from step {start.step}.")
    if changes := "; ".join(_changes(run, config)):
        start.notes.append(f"Changed since the checkpoint: {changes}.")
    return start


def _start_afresh(run: StoredRun) -> Start:
    reached = max((row["step"] for row in run.metrics()), default=0)
    every = run.settings()["run"].get("checkpoint_every") if reached else None
    if run.model.exists() or (every and reached > every):
        raise UserError(
            f"{run.path} has been trained, but its checkpoints are gone. Put them back, or choose "
            "another run.dir."
        )
    if reached:
        return Start(notes=[f"{run.path} ended before its first checkpoint, so it starts again."])
    return Start()


def _start_as_fork(run: StoredRun, config: Config) -> Start:
    parent, step = StoredRun.holding(Path(str(config.run.fork)).expanduser())
    if run.model.exists():
        return _start_afresh(run)  # which explains that its checkpoints are gone
    if config.run.steps <= step:
        raise UserError(
            f"The fork begins at step {step}, and counts on. Raise run.steps above that."
        )
    then = _stored_values(parent, config)
    fixed = [
        *_WEIGHT_KEYS,
        *(["algorithm.estimator"] if config.algorithm.estimator == "gae" else []),
    ]
    if then["selfplay.proposer.train"] and config.selfplay.proposer.train:
        fixed.append("selfplay.proposer.model")
    for key, _, now in options(config):
        if key in fixed and then[key] != now:
            raise UserError(
                f"run.fork was trained with {key}={then[key]}, not {now}. A fork keeps that."
            )
    return Start(step, [f"Forking from {parent.checkpoints.path(step)}."], parent=parent)


def _newest_undamaged(run: StoredRun, steps: list[int]) -> Start:
    damages: list[str] = []
    for step in reversed(steps):
        if not (damage := run.checkpoints.damage(step)):
            return Start(step, damages=damages)
        damages.append(damage)
    raise UserError(f"{' '.join(damages)} Restore a checkpoint, or choose another run.dir.")


def _stored_values(run: StoredRun, config: Config) -> dict[str, Any]:
    """Return a run's value for each key. A key that came later has its default."""
    stored, bundled_at = run.settings(), run.record()["bundled_at"]

    def here(value: Any) -> Any:  # a bundled file is the same file wherever azr is installed
        if isinstance(value, list):
            return list(map(here, value))
        return value.replace(bundled_at, str(bundled(""))) if isinstance(value, str) else value

    values = {}
    for (key, _, default), (_, _, now) in zip(options(Config()), options(config), strict=False):
        *sections, name = key.split(".")
        section = reduce(lambda settings, part: settings.get(part) or {}, sections, stored)
        then = section.get(name, _BEFORE_THEY_EXISTED.get(key, default))
        values[key] = then if then == now else here(then)
    return values


def _changes(run: StoredRun, config: Config) -> Iterator[str]:
    """Describe each setting that has changed. Raise UserError for one that must not change."""
    stored = _stored_values(run, config)
    for key, _, now in options(config):
        if (then := stored[key]) == now or key in ("run.dir", "run.resume_step"):
            continue
        swaps_proposer = key == "selfplay.proposer.model" and config.selfplay.proposer.train
        adds_critic = key == "algorithm.estimator" and now == "gae"
        adds_warmup = key == "mix.warmup_steps" and not then
        if key in _FIXED_KEYS or adds_critic or adds_warmup or swaps_proposer:
            raise UserError(
                f"{run.path} was started with {key}={then}, not {now}. "
                "Choose another run.dir for a new run."
            )
        yield f"{key} from {then} to {now}"
