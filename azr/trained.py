"""What `model.path` may name: a Hub model, a model's folder, a run, or a checkpoint."""

import re
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import yaml
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError

from azr.config.compose import from_stored
from azr.config.schema import ModelConfig
from azr.episode import derive_seed
from azr.errors import UserError
from azr.jsonl import read_text
from azr.learner.network import Network
from azr.learner.ranks import Ranks
from azr.learner.readout import value
from azr.model.lora import add_adapter
from azr.model.policy import Policy
from azr.model.source import read_config
from azr.runs.checkpoints import Checkpoints, damaged
from azr.runs.note import NOTE, read_prompt


@dataclass(frozen=True)
class Trained:
    model: ModelConfig  # of something that transformers loads
    prompt: dict[str, Any]  # the settings that it was trained with, as far as they are known
    identity: str  # changes when the weights do


def find_model(config: ModelConfig, stack: ExitStack) -> Trained:
    """A run stands for its newest weights. A checkpoint is made a model in a passing folder."""
    path = Path(config.path).expanduser()
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="azr-model-")))
    if (path / "run.json").exists():
        path = _newest_in(path)
    if (path / "state.json").exists():
        _export_checkpoint(path.resolve(), scratch)
        note = path.resolve().parents[1] / "run.json"
        return Trained(
            replace(config, path=str(scratch)), read_prompt(note, scratch), _identity(path)
        )
    if path.is_dir():
        prompt = read_prompt(path / NOTE, scratch)
        return Trained(replace(config, path=str(path)), prompt, _identity(path))
    commit = str(getattr(read_config(config), "_commit_hash", ""))
    try:
        note = Path(hf_hub_download(config.path, NOTE, revision=config.revision))
    except Exception:  # most models have none, and the Hub has many ways to say so
        return Trained(config, {}, commit)
    return Trained(config, read_prompt(note, scratch), commit)


def _newest_in(run: Path) -> Path:
    """An extended run that has not ended yet still holds the model of its first ending."""
    checkpoints = Checkpoints(run / "checkpoints")
    steps = checkpoints.steps()
    last = yaml.safe_load(read_text(run / "config.yaml"))["run"]["steps"]
    if (run / "model").is_dir() and (not steps or steps[-1] == last):
        return run / "model"
    if not steps:
        raise UserError(f"model.path={run}: this run has saved neither a model nor a checkpoint.")
    return checkpoints.path(steps[-1])


def _export_checkpoint(checkpoint: Path, folder: Path) -> None:
    stored = checkpoint.parents[1] / "config.yaml"
    step = re.fullmatch(r"step-(\d+)", checkpoint.name)
    if not (step and stored.exists()):
        raise UserError(f"model.path={checkpoint}: a checkpoint must stay inside its run's folder.")
    config = from_stored(yaml.safe_load(read_text(stored)))
    policy = Policy.load(replace(config.model, device="cpu", precision="float32"))
    add_adapter(policy.model, config.learner.lora, config.run.seed)
    Checkpoints(checkpoint.parent).state(int(step[1]))
    try:
        Network(policy, value, config.learner, Ranks()).load(
            checkpoint / "policy", with_optimizer=False
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise damaged(checkpoint, error) from None
    replace(policy, source_dtype=torch.float32).export(folder)


def _identity(folder: Path) -> str:
    files = [(file.name, file.stat().st_mtime_ns) for file in sorted(folder.glob("*.safetensors"))]
    return f"{derive_seed(files):014x}"
