"""What is known of a model without its weights: its tokens, and how many it can hold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

from transformers import AutoTokenizer, GenerationConfig, PreTrainedTokenizerBase

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.model.source import explained_failures, read_config


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: PreTrainedTokenizerBase
    end_tokens: frozenset[int]
    size: int  # the tokenizer's. Models often have more output rows than that
    context_tokens: int

    @classmethod
    def load(cls, model: ModelConfig) -> Self:
        configs: list[Any] = [read_config(model)]
        with explained_failures(model.path):
            tokenizer = AutoTokenizer.from_pretrained(
                model.path, revision=model.revision, trust_remote_code=model.trust_remote_code
            )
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
        """Whatever the model, its generation settings or its tokenizer call an end is one."""
        ends: set[int] = set()
        text = architecture.get_text_config()  # of a multimodal model, or else the same
        for source in (architecture, text, *settings, tokenizer):
            ids = getattr(source, "eos_token_id", None)
            ends.update([ids] if isinstance(ids, int) else ids or [])
        context = getattr(text, "max_position_embeddings", None) or 1 << 30
        return cls(tokenizer, frozenset(ends), len(tokenizer), context)

    def decode(self, tokens: Sequence[int]) -> str:
        known = [token for token in tokens if token < self.size and token not in self.end_tokens]
        return str(self.tokenizer.decode(known, clean_up_tokenization_spaces=False))
