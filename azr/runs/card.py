"""The README that goes with a shared model, adapter or data set."""

import re
from pathlib import Path
from typing import Any

import yaml

from azr.data.files import write_whole
from azr.runs.stored import StoredRun

_STYLES = {
    "plain": "Python or text to be continued, with no chat template",
    "think": "a reply of `<think>...</think> <answer>...</answer>`",
    "direct": "an ordinary request",
}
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
    settings, style = run.settings(), run.record()["prompt"]["style"]
    source = settings["model"]["path"]
    is_on_hub = bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not Path(source).exists()
    header: dict[str, Any] = {"tags": ["azr", "reinforcement-learning"]}
    if what != "buffers":
        header["library_name"] = "peft" if what == "adapter" else "transformers"
        header["pipeline_tag"] = "text-generation"
        if is_on_hub:
            header["base_model"] = source
    environments = ", ".join(map(_code, settings["mix"]["environments"]))
    parts = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# {_code(run.path.resolve().name)}",
        f"From {step} steps of training {_code(source if is_on_hub else Path(source).name)} with "
        f"azr on {environments}, with {_code('recipe=' + settings['recipe'])}. {_LOADING[what]}",
    ]
    if what != "buffers":
        parts.append(
            f"It was trained in the `{style}` prompt style: {_STYLES[style]}. `azr.json` records "
            "that for `azr eval`. The source model's licence applies."
        )
        parts += _scores(run, step)
    write_whole(folder / "README.md", "\n\n".join(parts) + "\n")


def _scores(run: StoredRun, step: int) -> list[str]:
    rows = {row["step"]: row for row in run.metrics()}
    lines = [
        f"| {_code(name[1])} | {_percent(rows.get(0, {}).get(metric))} | {_percent(score)} |"
        for metric, score in rows.get(step, {}).items()
        if (name := re.fullmatch(r"eval/([^/]+)/pass@1", metric))
    ]
    heading = ["| pass@1 | Before | After |", "|---|---|---|"]
    return ["\n".join(heading + lines)] if lines else []


def _percent(share: float | None) -> str:
    return "not scored" if share is None else f"{share:.1%}"


def _code(text: str) -> str:
    return f"`{re.sub(r'[`|]', ' ', ' '.join(text.split()))}`"
