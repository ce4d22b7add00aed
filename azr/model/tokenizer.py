"""Loads a model's tokenizer, and makes sure that code comes through it unchanged."""

from contextlib import suppress
from typing import Any

from transformers import AutoTokenizer, PreTrainedTokenizerBase, TokenizersBackend
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from azr.config.schema import ModelConfig
from azr.errors import UserError

_CODE = "def f(a, b):\n    if a == 1:\n        return True\n    return [a, 'b c']"


def load_tokenizer(model: ModelConfig) -> PreTrainedTokenizerBase:
    tokenizer: Any = AutoTokenizer.from_pretrained(
        model.path, revision=model.revision, trust_remote_code=model.trust_remote_code
    )
    if (returned := _round_trip(tokenizer)) != _CODE:
        # transformers follows the class that the files name, and not tokenizer.json's own steps.
        # DeepSeek's files name Llama's class for a vocabulary of another kind.
        with suppress(OSError, ValueError):
            tokenizer = TokenizersBackend.from_pretrained(
                model.path, revision=model.revision or "main"
            )
        if _round_trip(tokenizer) != _CODE:
            raise UserError(
                f"model.path={model.path}: its tokenizer turns {_CODE!r} into {returned!r:.100}. "
                "Put the tokenizer files that the model was trained with in its folder."
            )
    # transformers also ignores this setting wherever there is a tokenizer.json.
    wants_bos = get_tokenizer_config(model.path, revision=model.revision).get("add_bos_token")
    if wants_bos and tokenizer.bos_token_id not in (None, *tokenizer.encode("")):
        tokenizer.add_bos_token = True
    return tokenizer


def _round_trip(tokenizer: Any) -> str:
    tokens = tokenizer.encode(_CODE, add_special_tokens=False)
    return str(tokenizer.decode(tokens, clean_up_tokenization_spaces=False)).removeprefix(" ")
