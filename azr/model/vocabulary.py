"""What is read of a model without its weights: its config, its tokens and its context length."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    GenerationConfig,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
)

from azr.config.schema import ModelConfig, PromptConfig, SamplerConfig
from azr.data.hub import explain_hub_failure, read_architecture
from azr.errors import UserError
from azr.model.tokenizer import load_tokenizer
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder, MidTextDecoder
from azr.prompts.styles import make_style


@dataclass(frozen=True)
class Vocabulary:
    """A model's tokenizer, end tokens and context length."""

    tokenizer: PreTrainedTokenizerBase
    end_tokens: frozenset[int]
    size: int  # the tokenizer's. Models often have more output rows than that
    context_tokens: int

    @classmethod
    def load(cls, model: ModelConfig) -> Self:
        configs: list[Any] = [read_config(model)]
        with explained_failures(model.path):
            tokenizer = load_tokenizer(model)
            with suppress(OSError):
                configs.append(
                    GenerationConfig.from_pretrained(model.path, revision=model.revision or "main")
                )
        for text in model.end_tokens:
            if (token := tokenizer.get_vocab().get(text)) is None:
                raise UserError(f"model.end_tokens: {text!r} is not one token of {model.path}.")
            configs.append(SimpleNamespace(eos_token_id=token))
        return cls.of(tokenizer, *configs)

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase, architecture: Any, *settings: Any) -> Self:
        """Build a vocabulary whose end tokens are those of the config, settings and tokenizer."""
        ends: set[int] = set()
        text = architecture.get_text_config()  # of a multimodal model, or else the same
        for source in (architecture, text, *settings, tokenizer):
            ids = getattr(source, "eos_token_id", None)
            ends.update([ids] if isinstance(ids, int) else ids or [])
        context = getattr(text, "max_position_embeddings", None) or 1 << 30
        return cls(tokenizer, frozenset(ends), len(tokenizer), context)

    def decode(self, tokens: Sequence[int]) -> str:
        """Return a reply's text as it stands after its prompt, without its end token."""
        known = [token for token in tokens if token < self.size and token not in self.end_tokens]
        return self._decoder.decode(known)

    @cached_property
    def _decoder(self) -> MidTextDecoder:
        return MidTextDecoder(self.tokenizer)


def read_config(model: ModelConfig) -> PreTrainedConfig:
    read_architecture(model.path, model.revision)  # for its plainer errors
    with explained_failures(model.path):
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            model.path, revision=model.revision, trust_remote_code=model.trust_remote_code
        )
    return config


@contextmanager
def explained_failures(path: str) -> Iterator[None]:
    """Turn a failure to load a model into a `UserError` that says what to do."""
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


def load_prompt_builder(
    model: ModelConfig, prompt: PromptConfig, sampling: SamplerConfig
) -> PromptBuilder:
    vocabulary = Vocabulary.load(model)
    encoder = Encoder(vocabulary.tokenizer, vocabulary.end_tokens, prompt.template_args)
    context_tokens = min(vocabulary.context_tokens, sampling.context_tokens or 1 << 30)
    return PromptBuilder(make_style(prompt, encoder), context_tokens, prompt.max_tokens)
