"""A model's chat template: its arguments, its system turn, and any think block that it writes."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import yaml
from jinja2 import TemplateError

from azr.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Message = dict[str, str]

_MARK = "\x01mark\x01"
_QUESTION = {"role": "user", "content": "?"}
_EMPTY_BLOCK = re.compile(r"(?<=<think>)(\n?)\s*</think>\s*\Z")
_OUR_ARGUMENTS = ("messages", "add_generation_prompt")


class ChatTemplate:
    """Renders a tokenizer's chat template, and detects how it treats thinking and system turns."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", arguments: dict[str, str]) -> None:
        self._tokenizer = tokenizer
        self.arguments = arguments
        for name in arguments:
            is_read = re.search(rf"\b{re.escape(name)}\b", str(tokenizer.chat_template or ""))
            if not is_read or name in _OUR_ARGUMENTS:
                raise UserError(
                    f"prompt.template_args.{name} has no effect: "
                    "the model has no chat template that takes this argument."
                )

    @cached_property
    def opens_thinking(self) -> bool:
        """Whether it starts each reply inside <think>, as reasoning models' templates do."""
        return self._render([_QUESTION]).rstrip().endswith("<think>")

    @cached_property
    def skips_thinking(self) -> bool:
        """Whether it starts each reply with an empty think block, as with thinking off."""
        return bool(_EMPTY_BLOCK.search(self._render([_QUESTION])))

    @cached_property
    def after_reply(self) -> str:
        """The text that the template writes after the assistant's reply."""
        return self._exchange.rpartition(_MARK)[2]

    def prompt(self, messages: Sequence[Message], thinking: bool) -> str:
        """Render the text up to the assistant's reply. With `thinking`, it ends inside <think>."""
        if messages[0]["role"] == "system" and not self._takes_system:
            system, first, *rest = messages
            messages = [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]
        text = self._render(messages)
        if not thinking or self.opens_thinking:
            return text
        return _EMPTY_BLOCK.sub(r"\1", text) if self.skips_thinking else f"{text}<think>"

    def reply(self, solution: str) -> str:
        """Fit a worked answer to a prompt without `thinking`, leaving one think block at most."""
        reply = self._with_one_think_block(solution)
        return reply if reply[:1].isspace() else self._space_before_reply + reply

    def _with_one_think_block(self, solution: str) -> str:
        reasoning, has_reasoning, answer = solution.rpartition("</think>")
        if self.skips_thinking:
            return answer.lstrip() if has_reasoning else answer
        if not has_reasoning:
            return self._before_bare_reply + answer
        reasoning = reasoning.lstrip().removeprefix("<think>")
        opened = reasoning.lstrip("\n") if self.opens_thinking else f"<think>{reasoning}"
        return f"{opened}</think>{answer}"

    @cached_property
    def _before_bare_reply(self) -> str:
        """The empty think block that a reasoning model expects before an answer alone, or ""."""
        if self.opens_thinking:
            return "\n</think>\n\n"
        before = self._exchange.rpartition(_MARK)[0]
        return before[before.rindex("<think>") :] if _EMPTY_BLOCK.search(before) else ""

    @cached_property
    def _space_before_reply(self) -> str:
        """The space that a template such as Llama 2's writes between a prompt and its reply."""
        return " " if self._exchange.startswith(f"{self._render([_QUESTION])} ") else ""

    @cached_property
    def _exchange(self) -> str:
        return self._render([_QUESTION, {"role": "assistant", "content": _MARK}], is_open=False)

    @cached_property
    def _takes_system(self) -> bool:
        """Whether the template keeps a system turn. Some refuse one, and some drop it."""
        try:
            return _MARK in self._render([{"role": "system", "content": _MARK}, _QUESTION])
        except UserError:
            return False

    def _render(self, messages: Sequence[Message], is_open: bool = True) -> str:
        arguments = {name: _value(text) for name, text in self.arguments.items()}
        try:
            text = self._tokenizer.apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=is_open, **arguments
            )
        except (TemplateError, TypeError, ValueError) as error:
            roles = ", ".join(message["role"] for message in messages)
            raise UserError(
                f"The model's chat template refuses messages with the roles {roles}: {error}"
            ) from None
        return str(text)


def _value(text: str) -> Any:
    """Parse a template argument, since a template tells `false` and `3` from text."""
    is_scalar = re.fullmatch(r"true|false|null|-?\d+(\.\d+)?", text, re.IGNORECASE)
    return yaml.safe_load(text.lower()) if is_scalar else text
