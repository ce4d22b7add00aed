"""Decides which step a run resumes from, and whether the config allows it. It writes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from azr.config.schema import Config
from azr.config.validate import options
from azr.data.bundled import bundled
from azr.errors import UserError
from azr.runs.stored import StoredRun

_RUN_FILES = (
    *("config.yaml", "metrics.jsonl", "tasks.jsonl"),
    *("buffers", "checkpoints", "eval", "model", "samples"),
)
# A run that changed one of these would be another run, or would not notice the change.
_FIXED_KEYS = (
    *("model.path", "model.revision", "critic.path", "critic.revision"),
    *("learner.lora.rank", "learner.lora.targets", "learner.lora.alpha"),
    *("run.seed", "ablation", "mix.environments", "mix.warmup", "prompt.style"),
    *("selfplay.kinds", "selfplay.seeds", "selfplay.max_seeds", "selfplay.model_seeds"),
    *("eval.benchmarks", "eval.limit", "eval.best"),
)
# Keys whose default has changed what a run does, each with the value that runs had before.
_EARLIER_DEFAULTS = {
    "selfplay.buffer.by_behaviour": False,
    "selfplay.rewards.against_chance": False,
    "selfplay.cold_start.enabled": False,
    "selfplay.labels.fade_at": 0.0,  # there were no labels outside the plain style
    "selfplay.labels.warmup_steps": 0,
}


@dataclass
class Start:
    """The step to resume from, with notes for the user and any damaged checkpoints passed over."""

    step: int = 0
    notes: list[str] = field(default_factory=list)
    damages: list[str] = field(default_factory=list)


def kept_settings(config: Config, given: Collection[str]) -> dict[str, Any]:
    """Return the earlier defaults that the run in `run.dir` began with, and therefore keeps.

    `given` are the keys that the user set, which win.
    """
    run = StoredRun(config.run.path)
    if not (run.exists and run.checkpoints.steps() and (run.path / "config.yaml").exists()):
        return {}
    stored, now = run.settings(), {key: value for key, _, value in options(config)}
    return {
        key: earlier
        for key, earlier in _EARLIER_DEFAULTS.items()
        if key not in given and _stored_value(stored, key, earlier) == earlier != now[key]
    }


def find_start(run: StoredRun, config: Config, is_restart: bool) -> Start:
    if not run.exists:
        if taken := [name for name in _RUN_FILES if (run.path / name).exists()]:
            raise UserError(
                f"run.dir={run.path} is not a run, yet holds {taken[0]}. Choose another folder."
            )
    else:
        run.record()  # raises if the run is damaged or too new
    steps, wanted = run.checkpoints.steps(), config.run.resume_step
    if not steps and wanted is None:
        return _start_afresh(run)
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


def _newest_undamaged(run: StoredRun, steps: list[int]) -> Start:
    damages: list[str] = []
    for step in reversed(steps):
        if not (damage := run.checkpoints.damage(step)):
            return Start(step, damages=damages)
        damages.append(damage)
    raise UserError(f"{' '.join(damages)} Restore a checkpoint, or choose another run.dir.")


def _stored_value(settings: Any, key: str, default: Any) -> Any:
    for part in key.split("."):
        if not (isinstance(settings, dict) and part in settings):
            return default
        settings = settings[part]
    return settings


def _changes(run: StoredRun, config: Config) -> Iterator[str]:
    """Describe each setting that has changed. Raise UserError for one that must not change."""
    stored, bundled_at = run.settings(), run.record()["bundled_at"]
    for key, _, now in options(config):
        then = _stored_value(stored, key, now)
        # A bundled file is the same file wherever azr is installed.
        same = then == now or str(then).replace(bundled_at, str(bundled(""))) == str(now)
        if same or key in ("run.dir", "run.resume_step"):
            continue
        adds_critic = key == "algorithm.estimator" and now == "gae"
        adds_warmup = key == "mix.warmup_steps" and not then
        if key in _FIXED_KEYS or adds_critic or adds_warmup:
            raise UserError(
                f"{run.path} was started with {key}={then}, not {now}. "
                "Choose another run.dir for a new run."
            )
        yield f"{key} from {then} to {now}"
