"""The README that goes with a shared model, adapter or data set."""

import re
from pathlib import Path
from typing import Any

import yaml

from azr.data.files import write_whole
from azr.runs.history import LENGTH_KEYS, Stage, course
from azr.runs.stored import StoredRun

_STYLES = {
    "plain": "Python or text to be continued, with no chat template",
    "trace": "Python to be continued. After `# trace f(...)`, the model traces that call",
    "think": "a reply of `<think>...</think> <answer>...</answer>`",
    "direct": "an ordinary request",
}
_NOT_NAMED = ("recipe", "run.fork", *LENGTH_KEYS)  # the card's other sentences cover them
_LOADING = {
    "model": "`AutoModelForCausalLM.from_pretrained` loads it.",
    "adapter": "It is a LoRA adapter. `peft.AutoPeftModelForCausalLM.from_pretrained` loads it.",
    "buffers": (
        "`datasets.load_dataset` loads it. A row is a prompt, a program with inputs, and the "
        "outputs that a sandbox got from it. TRL's `GRPOTrainer` takes it as it is, with "
        "`azr.TaskSet().trl_reward`. Rows with `step` 0 are the run's seeds; the model wrote the "
        "others. Run them only in a sandbox."
    ),
}


def write_card(folder: Path, run: StoredRun, what: str, step: int) -> None:
    """Write the README for what is shared. `what` is `model`, `adapter` or `buffers`."""
    history = run.history()
    settings, style = history.at(step).settings, history.at(step).prompt["style"]
    source, recipe = settings["model.path"], course(history.between(1, step), _recipe_of)
    is_on_hub = bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not Path(source).exists()
    header: dict[str, Any] = {"tags": ["azr", "reinforcement-learning"]}
    if what != "buffers":
        header["library_name"] = "peft" if what == "adapter" else "transformers"
        header["pipeline_tag"] = "text-generation"
        if is_on_hub:
            header["base_model"] = source
    environments = ", ".join(map(_code, settings["mix.environments"]))
    parts = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# {_code(run.path.resolve().name)}",
        f"From {step} steps of training {_code(source if is_on_hub else Path(source).name)} with "
        f"azr on {environments}, with {recipe}. {_LOADING[what]}",
    ]
    if changes := {k: n for k, n in history.changes(1, step).items() if k not in _NOT_NAMED}:
        listed = ", ".join(
            f"{_code(_without_folders(key))} at step {n}" for key, n in changes.items()
        )
        parts.append(f"These changed during training: {listed}.")
    if what != "buffers":
        parts.append(
            f"It was trained in the `{style}` prompt style: {_STYLES[style]}. `azr.json` records "
            "that for `azr eval`. The source model's licence applies."
        )
        parts += _scores(run, step)
    write_whole(folder / "README.md", "\n\n".join(parts) + "\n")


def _scores(run: StoredRun, step: int) -> list[str]:
    rows = {row["step"]: row for row in run.metrics()}
    before = rows.get(run.first_step, {})
    lines = [
        f"| {_code(name[1])} | {_percent(before.get(metric))} | {_percent(score)} |"
        for metric, score in rows.get(step, {}).items()
        if (name := re.fullmatch(r"eval/([^/]+)/pass@1", metric))
    ]
    heading = ["| pass@1 | Before | After |", "|---|---|---|"]
    notes = [f"Before is step {run.first_step}, where this fork began."] if run.first_step else []
    if changed := run.history().scoring_changes(run.first_step, step):
        names = ", ".join(_code(_without_folders(key)) for key in changed)
        notes.append(f"The two columns cannot be compared, since these changed: {names}.")
    return ["\n".join(heading + lines), *notes] if lines else []


def _recipe_of(stage: Stage) -> str:
    return _code(f"recipe={stage.settings['recipe']}")


def _without_folders(key: str) -> str:
    """A card is published, so it does not say where a plug-in lies."""
    return re.sub(r" .*/", " ", key)


def _percent(share: float | None) -> str:
    return "not scored" if share is None else f"{share:.1%}"


def _code(text: str) -> str:
    return f"`{re.sub(r'[`|]', ' ', ' '.join(text.split()))}`"
