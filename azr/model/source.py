"""Having transformers read a model, and saying plainly why that failed."""

from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.hub import explain_hub_failure, read_architecture


def read_config(model: ModelConfig) -> PreTrainedConfig:
    read_architecture(model.path, model.revision)  # for its plainer errors
    with explained_failures(model.path):
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            model.path, revision=model.revision, trust_remote_code=model.trust_remote_code
        )
    return config


@contextmanager
def explained_failures(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        detail = str(error).strip().partition("\n")[0][:200]
        unfit = f"not a causal language model that transformers can load. {detail}"
        if "trust_remote_code" in str(error):
            unfit = (
                "it runs Python of its own. If you trust that, set model.trust_remote_code=true."
            )
        raise UserError(
            f"model.path={path}: {explain_hub_failure(error, 'model') or unfit}"
        ) from error
