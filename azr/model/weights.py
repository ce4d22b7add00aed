"""Loads a model's weights. transformers would fill any that its files lack with random ones."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import AutoModelForCausalLM, PreTrainedModel

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.model.vocabulary import explained_failures


def load_weights(config: ModelConfig, with_weights: bool, needs_head: bool) -> PreTrainedModel:
    """Load the model, or raise UserError if its files do not hold all of it.

    Without weights, their names and shapes are still checked, so that FSDP's ranks agree.
    """
    with explained_failures(config.path), _our_own_report(config.path):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            config.path,
            revision=config.revision,
            dtype="auto",
            device_map=None if with_weights else "meta",
            trust_remote_code=config.trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are refused below
        )
    model, report = loaded
    missing = set(report["missing_keys"])
    if not needs_head:
        missing = {name for name in missing if name.startswith(f"{model.base_model_prefix}.")}
    if missing:
        raise UserError(
            f"model.path={config.path} lacks {len(missing)} of the model's weights, such as "
            f"{min(missing)}. {_remedy(min(missing), report['unexpected_keys'])}"
        )
    if report["mismatched_keys"]:
        name, stored, wanted = min(report["mismatched_keys"])
        raise UserError(
            f"model.path={config.path} holds {name} in the shape {list(stored)}, and its "
            f"config.json asks for {list(wanted)}. Use the config that was saved with the weights."
        )
    return model


def _remedy(missing: str, unexpected: set[str]) -> str:
    parts = set(missing.split("."))
    if renamed := [name for name in unexpected if parts <= set(name.split("."))]:
        return (
            f"It has {min(renamed)!r:.120}. Save the model again without its wrapper, such as "
            "torch.compile's, DDP's or an unmerged adapter's."
        )
    return "Name a whole causal language model, with the config.json that was saved with it."


@contextmanager
def _our_own_report(path: str) -> Iterator[None]:
    """Hold back transformers' table of faulty weights, since our error says it in a line."""

    def is_harmless(record: logging.LogRecord) -> bool:
        return not any(word in record.getMessage() for word in ("MISSING", "MISMATCH"))

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(is_harmless)
    try:
        yield
    except RuntimeError as error:
        if "conversion of the weights" not in str(error):
            raise
        raise UserError(
            f"model.path={path} lacks some parts of a weight, such as one expert's. Copy it again."
        ) from error
    finally:
        logger.removeFilter(is_harmless)
