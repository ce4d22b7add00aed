"""Prompts for a model behind an endpoint, whose tokenizer we do not have.

Such a prompt holds code points where others hold token ids, so that styles and environments join,
measure and show every prompt in one way. Only `content_of` reads one, and no model is given them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from azr.config.schema import PromptConfig
from azr.errors import UserError
from azr.prompts.builder import PromptBuilder
from azr.prompts.chat_template import Message
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.types import Reply, Tokens

_CHAT = -1  # the first token of a prompt that holds messages
_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class EndpointReply(Reply):
    """An endpoint's reply. If `fault` is set, the server refused the prompt, and that is why."""

    # Each parameter that was not sent as asked, with its value, or None if it was left out.
    sent: Mapping[str, Any] = field(default_factory=dict)


class CharacterEncoder(Encoder):
    """Takes each character as a token, so that a request carries its text to the endpoint."""

    has_chat_template = is_chat_model = True
    begins_replies = False

    def __init__(self) -> None:
        template: Any = SimpleNamespace(arguments={}, opens_thinking=False, skips_thinking=False)
        self.template = template  # the server applies the real one
        self.words = []

    def text(self, text: str) -> Tokens:
        return tuple(map(ord, text.encode(errors="replace").decode()))

    continuation = text

    def chat(self, messages: Sequence[Message], system: str | None, thinking: bool) -> Tokens:
        turns = [{"role": "system", "content": system}] if system else []
        return (_CHAT, *self.text(json.dumps([*turns, *messages], ensure_ascii=False)))

    def decode(self, tokens: Sequence[int]) -> str:
        prompt = content_of(tokens)
        if isinstance(prompt, str):
            return prompt
        return "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in prompt)


def content_of(prompt: Sequence[int]) -> str | list[Message]:
    """Return the text to be continued, or the messages to be answered."""
    if prompt and prompt[0] == _CHAT:
        return json.loads("".join(map(chr, prompt[1:])))
    return "".join(map(chr, prompt))


def endpoint_prompts(config: PromptConfig) -> PromptBuilder:
    if config.template_args:
        raise UserError(
            "prompt.template_args has no effect on an endpoint. Set them on its server."
        )
    style = make_style(config, CharacterEncoder())
    return PromptBuilder(style, 1 << 30, _CHARACTERS_PER_TOKEN * config.max_tokens)
