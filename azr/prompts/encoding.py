"""The one place where a prompt becomes token ids."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from azr.prompts.chat_template import ChatTemplate, Message
from azr.types import Tokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

THINK_TAGS = ("<think>", "</think>")
_COMMON_TOKENS = 8000


class MidTextDecoder:
    """Decodes tokens as they read after other text. Alone, Llama 2's lose their first space."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self._tokenizer = tokenizer
        self._lead = tokenizer.encode("a", add_special_tokens=False)
        self._lead_length = len(self._after_lead([]))
        self.starts_with_space = self.decode(self._lead) != "a"  # the tokenizer adds it to a text

    def decode(self, tokens: Sequence[int]) -> str:
        return self._after_lead(tokens)[self._lead_length :]

    def _after_lead(self, tokens: Sequence[int]) -> str:
        tokens = [*self._lead, *tokens]
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))


class Encoder:
    """Tokenizes prompts, with one BOS if the model uses one. A task never yields control tokens."""

    begins_replies = True  # a chat prompt can end inside the reply, as in its opening <think>

    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        end_tokens: frozenset[int],
        template_args: dict[str, str] | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._decoder = MidTextDecoder(tokenizer)
        self._end_tokens = end_tokens
        self._bos = tokenizer.bos_token_id
        self._uses_bos = self._bos is not None and tokenizer.encode("a")[0] == self._bos
        self._literal, control_texts = _without_control_tokens(tokenizer)
        self._control_text = re.compile("|".join(map(re.escape, ["\0", *control_texts])))
        self.template = ChatTemplate(tokenizer, template_args or {})

    @property
    def has_chat_template(self) -> bool:
        return bool(self._tokenizer.chat_template)

    @property
    def is_chat_model(self) -> bool:
        """Whether the chat template closes a turn with an end token.

        Base models often carry a chat template too, but their end token does not end a turn.
        """
        return self._turn_end is not None

    @cached_property
    def _turn_end(self) -> int | None:
        return next((token for token in self.turn_closing[:3] if token in self._end_tokens), None)

    @cached_property
    def turn_closing(self) -> list[int]:
        """The tokens that the chat template writes after the assistant's text."""
        if not self.has_chat_template:
            return []
        return self._mid_text(self._with_control_tokens, self.template.after_reply)

    @cached_property
    def words(self) -> list[str]:
        """The words, and pieces of words, among the tokenizer's first tokens."""
        texts = (self.decode([token]) for token in range(min(len(self._tokenizer), _COMMON_TOKENS)))
        return [text.strip() for text in texts if re.fullmatch(" ?[a-z]{3,8}", text)]

    def text(self, text: str) -> Tokens:
        """Encode a bare prompt, spelling out think tags, whose tokens base models never train."""
        return self._with_one_bos(self._as_text(text))

    def continuation(self, text: str) -> Tokens:
        """Encode text that follows other tokens."""
        return tuple(self._mid_text(self._as_text, text))

    def decode(self, tokens: Sequence[int]) -> str:
        return self._decoder.decode(tokens)

    def without_end(self, tokens: Tokens) -> Tokens:
        return tokens[:-1] if tokens[-1] in self._end_tokens else tokens

    def chat(self, messages: Sequence[Message], system: str | None, thinking: bool) -> Tokens:
        """Encode messages up to the assistant's reply, which starts inside <think> if `thinking`.

        `system` is our own text, so the control tokens in it are not spelled out.
        """
        hidden: list[str] = []

        def hide(match: re.Match[str]) -> str:
            hidden.append(match[0])
            return f"\0{len(hidden) - 1}\0"

        def as_text(message: Message) -> Message:
            # Outside the user's turns, think tags are the template's to keep or to strip.
            kept = () if message["role"] == "user" else THINK_TAGS
            content = self._control_text.sub(
                lambda match: match[0] if match[0] in kept else hide(match),
                _encodable(message["content"]),
            )
            return message | {"content": content}

        turns = [{"role": "system", "content": system}] if system else []
        prompt = self.template.prompt([*turns, *map(as_text, messages)], thinking)
        start, *parts = prompt.split("\0")
        ids = self._with_control_tokens(start)
        for number, after in zip(parts[::2], parts[1::2], strict=True):
            ids += self.continuation(hidden[int(number)])
            ids += self._mid_text(self._with_control_tokens, after)
        return self._with_one_bos(ids)

    def part_of_reply(self, text: str, chat: bool) -> Tokens:
        """Encode text within a reply. A chat model's think tags get their own tokens, if any."""
        own_tags = [tag for tag in THINK_TAGS if chat and self._control_text.fullmatch(tag)]
        ids = []
        for part in re.split(f"({'|'.join(own_tags)})", text) if own_tags else [text]:
            encode = self._with_control_tokens if part in own_tags else self._as_text
            ids += self._mid_text(encode, part)
        return tuple(ids)

    def reply(self, text: str, chat: bool) -> Tokens:
        """Encode a demonstration, and add the token that ends it."""
        ends = (self._turn_end if chat else None, self._tokenizer.eos_token_id, *self._end_tokens)
        tokens = self.part_of_reply(text, chat)
        end = next((token for token in ends if token is not None), None)
        return tokens if end is None else (*tokens, end)

    def _mid_text(self, encode: Callable[[str], list[int]], text: str) -> list[int]:
        """Encode text without the space that SentencePiece puts at the start of one."""
        if not self._decoder.starts_with_space:
            return encode(text)
        # The space goes before this character instead, which no token joins with the next.
        return encode(f"\0{text}")[len(encode("\0")) :]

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
    """Replace lone surrogates, which JSON can hold but no tokenizer takes."""
    return text.encode(errors="replace").decode()


def _without_control_tokens(tokenizer: Any) -> tuple[Tokenizer | None, list[str]]:
    """Return a copy of the tokenizer that spells out its control tokens, and their texts."""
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
