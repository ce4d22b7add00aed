"""The two prompt styles: how a question is framed, where a reply stops, and how it is read."""

from pathlib import Path
from typing import Protocol, TypeVar

from azr.config.schema import PromptConfig
from azr.episode import Tokens
from azr.errors import UserError
from azr.jsonl import read_text
from azr.tasks.encoding import Encoder
from azr.tasks.question import Question, malformed
from azr_sandbox.answers import answer_block

T = TypeVar("T")

_TASK = "{task}"
_PREAMBLE = (
    "The assistant works through each request before it replies. It writes its reasoning between "
    "<think> and </think>, and straight after that its final reply between <answer> and </answer>."
)


class Style(Protocol):
    def encode(self, question: Question[T]) -> Tokens: ...

    def stop(self, question: Question[T]) -> tuple[str, ...]: ...

    def read(self, question: Question[T], reply: str) -> T:
        """Raises RejectedError if the reply is badly formatted."""
        ...


class PlainStyle:
    """Python to be continued, with no chat template."""

    def __init__(self, encoder: Encoder, template: str | None) -> None:
        self._encoder = encoder
        self._template = template or _TASK

    def encode(self, question: Question[T]) -> Tokens:
        return self._encoder.text(self._template.replace(_TASK, question.plain.text))

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return question.plain.stop

    def read(self, question: Question[T], reply: str) -> T:
        stop = next((stop for stop in question.plain.stop if reply.endswith(stop)), "")
        return question.plain.read(reply.removesuffix(stop))


class ThinkStyle:
    """The reply starts inside <think>, and must go on `</think> <answer>...</answer>`."""

    def __init__(self, encoder: Encoder, template: str | None, chat: bool) -> None:
        self._encoder = encoder
        self._template = template
        self._chat = chat

    def encode(self, question: Question[T]) -> Tokens:
        task = question.think.text
        if not self._chat:
            frame = self._template or f"{_PREAMBLE}\nUser: {_TASK}\nAssistant: <think>"
            return self._encoder.text(frame.replace(_TASK, task))
        if self._template:
            return self._encoder.chat(None, self._template.replace(_TASK, task), "<think>")
        return self._encoder.chat(_PREAMBLE, task, "<think>")

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return ("</answer>",)

    def read(self, question: Question[T], reply: str) -> T:
        if (answer := answer_block(reply)) is None:
            raise malformed("the reply is not a think block followed by an answer block")
        return question.think.read(answer)


def make_style(config: PromptConfig, encoder: Encoder) -> Style:
    template = read_template(config)
    if config.style == "plain":
        return PlainStyle(encoder, template)
    if config.chat and not encoder.has_chat_template:
        raise UserError(
            "prompt.chat=true, but the tokenizer has no chat template. Set prompt.chat=false."
        )
    return ThinkStyle(
        encoder, template, encoder.is_chat_model if config.chat is None else config.chat
    )


def read_template(config: PromptConfig) -> str | None:
    if config.template is None:
        return None
    # An editor's final newline is not meant as the prompt's last token.
    template = read_text(Path(config.template)).replace("\r\n", "\n").rstrip("\n")
    if template.count(_TASK) != 1:
        raise UserError(f"prompt.template: {config.template} must hold {_TASK} exactly once.")
    if config.style == "plain" and not template.endswith(_TASK):
        raise UserError(
            f"prompt.template: the plain style continues the task, so {config.template} must end "
            f"with {_TASK}."
        )
    return template
