"""The one place where a prompt becomes token ids."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from azr.episode import Tokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_SLOT = "\x00turn\x00"
THINK_TAGS = ("<think>", "</think>")


class Encoder:
    """Gives one BOS where the model uses one, and never reads a task as control tokens."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", end_tokens: frozenset[int]) -> None:
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self._bos = tokenizer.bos_token_id
        self._uses_bos = self._bos is not None and tokenizer.encode("a")[0] == self._bos
        self._literal, self._control_texts = _without_control_tokens(tokenizer)

    @property
    def has_chat_template(self) -> bool:
        return bool(self._tokenizer.chat_template)

    @property
    def is_chat_model(self) -> bool:
        """Base models often carry a chat template too, but their end token does not end a turn."""
        return self._turn_end is not None

    @cached_property
    def _turn_end(self) -> int | None:
        return next((token for token in self.turn_closing[:3] if token in self._end_tokens), None)

    @cached_property
    def turn_closing(self) -> list[int]:
        """What the chat template writes after the assistant's text."""
        if not self.has_chat_template:
            return []
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _SLOT}]
        closing = self._render(turns, add_generation_prompt=False).rpartition(_SLOT)[2]
        return self._with_control_tokens(closing)

    def text(self, text: str) -> Tokens:
        """Think tags are spelled out too: in base models their own tokens are untrained."""
        return self._with_one_bos(self._as_text(text))

    def continuation(self, text: str) -> Tokens:
        return tuple(self._as_text(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def chat(
        self, system: str | None, user: str, prefill: str, earlier: Sequence[dict[str, str]] = ()
    ) -> Tokens:
        """An assistant turn that has begun with `prefill`."""
        before, after = self._frame(system, earlier).split(_SLOT)
        if not after.rstrip().endswith(prefill):  # reasoning models' templates write it themselves
            after += prefill
        user = _encodable(user)
        if any(control in user for control in self._control_texts):
            ids = (
                self._with_control_tokens(before)
                + self._as_text(user)
                + self._with_control_tokens(after)
            )
        else:
            ids = self._with_control_tokens(before + user + after)
        return self._with_one_bos(ids)

    def reply(self, text: str, chat: bool) -> Tokens:
        """A demonstration, with the token that ends it. A chat model keeps its own think tags."""
        ids = []
        for part in re.split("(</think>)", text) if chat else [text]:
            own_token = chat and part in THINK_TAGS
            ids += self._with_control_tokens(part) if own_token else self._as_text(part)
        ends = (self._turn_end if chat else None, self._tokenizer.eos_token_id, *self._end_tokens)
        return (*ids, *[end for end in ends if end is not None][:1])

    def _frame(self, system: str | None, earlier: Sequence[dict[str, str]]) -> str:
        if system is None:
            return self._render([*earlier, {"role": "user", "content": _SLOT}])
        try:
            frame = self._render(
                [{"role": "system", "content": system}, {"role": "user", "content": _SLOT}]
            )
        except TemplateError:
            frame = ""
        # Some templates refuse a system turn, and some drop it.
        return (
            frame
            if system in frame
            else self._render([{"role": "user", "content": f"{system}\n\n{_SLOT}"}])
        )

    def _render(self, turns: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=add_generation_prompt
            )
        )

    def _with_control_tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _as_text(self, text: str) -> list[int]:
        text = _encodable(text)
        if self._literal is None:
            return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return self._literal.encode(text, add_special_tokens=False).ids

    def _with_one_bos(self, ids: list[int]) -> Tokens:
        if self._uses_bos and ids[:1] != [self._bos]:
            return (self._bos, *ids)
        return tuple(ids)


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no tokenizer takes."""
    return text.encode(errors="replace").decode()


def _without_control_tokens(tokenizer: Any) -> tuple[Tokenizer | None, list[str]]:
    """A copy of the tokenizer that spells out its control tokens, and their texts."""
    if not tokenizer.is_fast:
        return None, tokenizer.all_special_tokens
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    controls = [
        t for t in description["added_tokens"] if t["special"] or t["content"] in THINK_TAGS
    ]
    # Marked rather than removed, because removing one would renumber those after it.
    for token in controls:
        token["special"] = True
    literal = Tokenizer.from_str(json.dumps(description | {"truncation": None, "padding": None}))
    literal.encode_special_tokens = True
    return literal, [token["content"] for token in controls]
