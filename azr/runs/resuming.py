"""Decides which step a run resumes from, and whether the config allows it. It writes nothing."""

from dataclasses import dataclass, field
from pathlib import Path

from azr.config.inputs import PLUGIN
from azr.config.schema import Config
from azr.errors import UserError
from azr.runs.history import LENGTH_KEYS, Stage, matters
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
    *("run.seed", "run.fork", "ablation", "mix.environments", "mix.warmup", "prompt.style"),
    *("selfplay.kinds", "selfplay.seeds", "selfplay.max_seeds", "selfplay.model_seeds"),
    *("selfplay.proposer.train", "eval.benchmarks", "eval.limit", "eval.best"),
)
_ANOTHER_RUN = "Choose another run.dir for a new run."


@dataclass
class Start:
    """The step to resume from, with what the user should be told."""

    step: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    parent: StoredRun | None = None  # of a fork that has no checkpoint of its own yet
    is_complete: bool = False  # it has taken and logged all its steps, so its record stays as it is


def find_start(run: StoredRun, config: Config, now: Stage, is_restart: bool) -> Start:
    """`now` has the config's settings and inputs."""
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
        return _start_as_fork(run, config, now) if config.run.fork else _start_afresh(run)
    if not (config.run.resume or is_restart):
        raise UserError(f"{run.path} holds a run, and run.resume=false. Choose another run.dir.")
    stored = run.settings()["run"] if steps else {}
    # It goes back only once, so that the same command goes on after an interruption.
    if wanted is not None and stored.get("resume_step") != wanted:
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
    before = run.history().at(start.step)
    changes = {
        key: f"{key} from {before.settings[key]} to {now.settings[key]}"
        for key in _changes(before, now, config, run)
    }
    is_logged = any(row["step"] == start.step for row in run.metrics())
    start.is_complete = is_logged and start.step == config.run.steps == stored["steps"]
    unused = [text for key, text in changes.items() if matters(key) and key not in LENGTH_KEYS]
    if unused and is_logged and start.step == config.run.steps:
        raise UserError(
            f"{run.path} has taken all its {start.step} steps, so nothing would be trained with "
            f"this change: {'; '.join(unused[:3])}. Raise run.steps, or choose another run.dir."
        )
    if start.step < config.run.steps:
        start.notes.append(f"Resuming {run.path} from step {start.step}.")
    if changes and not start.is_complete:
        start.notes.append(f"Changed since the checkpoint: {'; '.join(changes.values())}.")
    effect = "It has no effect on this finished run" if start.is_complete else "run.json lists both"
    for key in before.changed_inputs(now):
        if key not in changes:
            name = key.removeprefix(PLUGIN) if key.startswith(PLUGIN) else f"The content of {key}"
            start.warnings.append(f"{name} has changed since the checkpoint. {effect}.")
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


def _start_as_fork(run: StoredRun, config: Config, now: Stage) -> Start:
    source, recorded = str(config.run.fork), run.record().get("parent") if run.exists else None
    if recorded and run.settings()["run"]["fork"] == source:  # its parent may have gone on since
        source = recorded["checkpoint"]
    parent, step = StoredRun.holding(Path(source).expanduser())
    if run.model.exists():
        return _start_afresh(run)  # which explains that its checkpoints are gone
    if config.run.steps <= step:
        raise UserError(
            f"The fork begins at step {step}, and counts on. Raise run.steps above that."
        )
    before, was, remedy = (
        parent.history().at(step),
        "run.fork was trained with",
        "A fork keeps that.",
    )
    _refuse_other_weights(before, now, config, was, remedy)
    fixed = ["algorithm.estimator"] if config.algorithm.estimator == "gae" else []
    if before.settings["selfplay.proposer.train"] and config.selfplay.proposer.train:
        fixed.append("selfplay.proposer.model")
    for key in set(fixed).intersection(before.changed_settings(now)):
        raise UserError(f"{was} {key}={before.settings[key]}, not {now.settings[key]}. {remedy}")
    return Start(step, [f"Forking from {parent.checkpoints.path(step)}."], parent=parent)


def _newest_undamaged(run: StoredRun, steps: list[int]) -> Start:
    damages: list[str] = []
    for step in reversed(steps):
        if not (damage := run.checkpoints.damage(step)):
            return Start(step, warnings=[f"{damage} It is passed over." for damage in damages])
        damages.append(damage)
    raise UserError(f"{' '.join(damages)} Restore a checkpoint, or choose another run.dir.")


def _changes(before: Stage, now: Stage, config: Config, run: StoredRun) -> list[str]:
    """Describe each setting that has changed. Raise UserError for one that must not change."""
    _refuse_other_weights(before, now, config, f"{run.path} was started with", _ANOTHER_RUN)
    recorded = run.record().get("parent", {}).get("checkpoint")
    changes = []
    for key in before.changed_settings(now):
        then, value = before.settings[key], now.settings[key]
        if key in ("run.dir", "run.resume_step") or (key == "run.fork" and value == recorded):
            continue
        swaps_proposer = key == "selfplay.proposer.model" and config.selfplay.proposer.train
        adds_critic = key == "algorithm.estimator" and value == "gae"
        adds_warmup = key == "mix.warmup_steps" and not then
        if key in _FIXED_KEYS or adds_critic or adds_warmup or swaps_proposer:
            raise UserError(
                f"{run.path} was started with {key}={then}, not {value}. {_ANOTHER_RUN}"
            )
        changes.append(key)
    return changes


def _refuse_other_weights(before: Stage, now: Stage, config: Config, was: str, remedy: str) -> None:
    """A checkpoint holds only what was trained, so the rest must be what it was."""
    is_moved = "model.path" in before.inputs and before.inputs["model.path"] == now.inputs.get(
        "model.path"
    )
    for key in before.changed_settings(now):
        if key in _WEIGHT_KEYS and not (is_moved and key in ("model.path", "model.revision")):
            raise UserError(
                f"{was} {key}={before.settings[key]}, not {now.settings[key]}. {remedy}"
            )
    kl, proposer = config.algorithm.kl, config.selfplay.proposer
    is_reference = (kl.loss_coef or kl.reward_coef) and not kl.reference
    is_partly_trained = config.learner.lora.rank or config.learner.freeze_embeddings
    if is_partly_trained or is_reference or (proposer.model == "frozen" and not proposer.train):
        refuse_changed_base(before, now.inputs)


def refuse_changed_base(stage: Stage, inputs: dict[str, str]) -> None:
    """Raise UserError if `model.path` no longer holds the weights that a checkpoint builds on."""
    then, path = stage.inputs.get("model.path"), stage.settings["model.path"]
    if then and inputs.get("model.path", then) != then:
        remedy = f"Add model.revision={then}."
        if Path(path).expanduser().is_dir():
            remedy = "Put them back. If a run has replaced them, they are in its set-aside folder."
        raise UserError(f"The checkpoint builds on weights that {path} no longer holds. {remedy}")
