"""What `model.path` may name: a Hub model, a model's folder, a run, or a checkpoint."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError

from azr.config.inputs import SETTINGS, model_inputs
from azr.config.schema import ModelConfig
from azr.data.hub import hub_commit
from azr.errors import UserError
from azr.learner.head import PolicyHead
from azr.learner.network import Network
from azr.learner.parallel import ParallelContext
from azr.model.lora import add_adapter
from azr.model.policy import Policy
from azr.runs.resuming import refuse_changed_base
from azr.runs.stored import NOTE, StoredRun, read_prompt, write_note


@dataclass(frozen=True)
class FoundModel:
    """A model that `model.path` named, ready to be loaded."""

    model: ModelConfig  # its path is one that transformers can load
    prompt: dict[str, Any]  # the settings that it was trained with, as far as they are known
    identity: str  # changes when the weights do


def find_model(config: ModelConfig, stack: ExitStack) -> FoundModel:
    """Resolve `model.path` to a model that transformers can load.

    A run stands for its newest weights. A checkpoint is exported to a temporary folder.
    """
    path = Path(config.path).expanduser()
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="azr-model-")))
    if StoredRun(path).is_finished:
        path = path / "model"
    elif (path / "run.json").exists() or (path / "state.json").exists():
        run, step = StoredRun.holding(path)
        policy = load_checkpoint(run, step, config.trust_remote_code)
        replace(policy, source_dtype=torch.float32).export(scratch)
        write_note(scratch, run.history().at(step).prompt)
        prompt = read_prompt(scratch / NOTE, scratch)
        return FoundModel(replace(config, path=str(scratch)), prompt, _identity(scratch))
    if path.is_dir():
        if path.name == "model" and (run := StoredRun(path.parent)).exists:
            # Older releases left them out of the export.
            trained_with = run.history().stages[-1].settings["model.end_tokens"]
            config = replace(config, end_tokens=sorted({*config.end_tokens, *trained_with}))
        prompt = read_prompt(path / NOTE, scratch)
        return FoundModel(replace(config, path=str(path)), prompt, _identity(path))
    commit = hub_commit(config.path, config.revision)
    try:
        note = Path(hf_hub_download(config.path, NOTE, revision=config.revision))
    except Exception:  # most models have none, and the Hub has many ways to say so
        return FoundModel(config, {}, commit)
    return FoundModel(config, read_prompt(note, scratch), commit)


def load_checkpoint(run: StoredRun, step: int, trust_remote_code: bool) -> Policy:
    """Load a checkpoint's policy on the CPU.

    The caller sets `trust_remote_code`: a stored config must not decide whether a model's code
    runs.
    """
    stage = run.history().at(step)
    config, source = stage.config, stage.settings["model.path"]
    model = replace(config.model, trust_remote_code=trust_remote_code)
    if "model.path" + SETTINGS not in stage.inputs:  # on the Hub, it is known by its commit
        model.revision = stage.inputs.get("model.path", model.revision)
    elif config.learner.lora.rank or config.learner.freeze_embeddings:
        refuse_changed_base(stage, model_inputs("model.path", source, None))
    policy = Policy.load(replace(model, device="cpu", precision="float32", kernels="plain"))
    add_adapter(policy.model, config.learner.lora, config.run.seed)
    if config.learner.freeze_embeddings:
        policy.freeze_embeddings()
    folder, head = run.checkpoints.path(step), PolicyHead(policy, entropy_gradient=False)
    try:
        network = Network(policy, head, config.learner, ParallelContext())
        network.load(folder / "policy", with_optimizer=False)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"{folder} does not fit {source}: {error}.") from None
    return policy


def _identity(folder: Path) -> str:
    return model_inputs("model", str(folder), None).get("model", "")
