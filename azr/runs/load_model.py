"""What `model.path` may name: a Hub model, a model's folder, a run, or a checkpoint."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError

from azr.config.compose import from_stored
from azr.config.schema import ModelConfig
from azr.data.bundled import bundled
from azr.data.hub import hub_commit
from azr.errors import UserError
from azr.learner.head import PolicyHead
from azr.learner.network import Network
from azr.learner.parallel import ParallelContext
from azr.model.lora import add_adapter
from azr.model.policy import Policy
from azr.runs.stored import NOTE, StoredRun, read_prompt
from azr.types import derive_seed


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
        prompt = read_prompt(run.path / "run.json", scratch)
        identity = _identity(run.checkpoints.path(step))
        return FoundModel(replace(config, path=str(scratch)), prompt, identity)
    if path.is_dir():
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
    config = from_stored(run.settings())
    source = config.model.path.replace(run.record()["bundled_at"], str(bundled("")))
    model = replace(config.model, path=source, trust_remote_code=trust_remote_code)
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
    files = [(file.name, file.stat().st_mtime_ns) for file in sorted(folder.glob("*.safetensors"))]
    return f"{derive_seed(files):014x}"
