"""The prompt styles: how a question is framed, where a reply stops, and how it is read."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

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


class Style(ABC):
    name: ClassVar[str]
    reasons: ClassVar[bool] = True  # whether a reply may work its way to the answer
    opening: ClassVar[str] = ""  # what the prompt has already written of the reply

    def __init__(self, encoder: Encoder, template: str | None, chat: bool = False) -> None:
        self.encoder = encoder
        self._template = template
        self._chat = chat
        self.settings: dict[str, Any] = {"style": self.name, "chat": chat, "template": template}

    def encode(self, question: Question[T]) -> Tokens:
        hint = self.encoder.continuation(self.joined(question.hint)) if question.hint else ()
        return self._encode(question) + hint

    @abstractmethod
    def _encode(self, question: Question[T]) -> Tokens: ...

    @abstractmethod
    def stop(self, question: Question[T]) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, question: Question[T], reply: str) -> T:
        """Raises RejectedError if the reply is badly formatted."""

    def response(self, question: Question[T], reply: str) -> str:
        """The reply as a text that can be judged without its prompt."""
        return question.hint + reply

    def encode_reply(self, solution: str) -> Tokens:
        """A worked answer, as the model should have written it."""
        return self.encoder.reply(self.joined(solution), self._chat)

    def joined(self, reply: str) -> str:
        """With the space that must part it from its prompt."""
        return reply if self._chat or reply[:1].isspace() else f" {reply}"

    def _framed(self, task: str, frame: str = _TASK) -> str:
        return (self._template or frame).replace(_TASK, task)

    def _without_stop(self, question: Question[T], reply: str) -> str:
        return reply.removesuffix(next(filter(reply.endswith, self.stop(question)), ""))


class PlainStyle(Style):
    """Python to be continued, with no chat template."""

    name, reasons = "plain", False

    def encode(self, question: Question[T]) -> Tokens:
        """Where the answer must follow at once, a hint is a comment above it."""
        plain = question.completion
        if not (question.hint and plain.lead):
            return super().encode(question)
        comment = "".join(f"# {line}\n" for line in question.hint.splitlines())
        text = plain.text.removesuffix(plain.lead) + comment + plain.lead
        return self._encode(replace(question, completion=replace(plain, text=text)))

    def _encode(self, question: Question[T]) -> Tokens:
        return self.encoder.text(self._framed(question.completion.text))

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return question.completion.stop

    def read(self, question: Question[T], reply: str) -> T:
        return question.completion.read(self._without_stop(question, reply))

    def response(self, question: Question[T], reply: str) -> str:
        return (question.completion.lead or question.hint) + self._without_stop(question, reply)


class ThinkStyle(Style):
    """The reply starts inside <think>, and must go on `</think> <answer>...</answer>`."""

    name, opening = "think", "<think>"

    def _encode(self, question: Question[T]) -> Tokens:
        task, earlier = question.instruction.text, question.instruction.earlier
        if not self._chat:
            frame = f"{_PREAMBLE}\nUser: {_TASK}\nAssistant: <think>"
            return self.encoder.text(self._framed(_as_one_text(question), frame))
        system = None if self._template or earlier else _PREAMBLE
        return self.encoder.chat(system, self._framed(task), "<think>", earlier)

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return ("</answer>",)

    def read(self, question: Question[T], reply: str) -> T:
        if (answer := answer_block(reply)) is None:
            raise malformed("the reply is not a think block followed by an answer block")
        return question.instruction.read(answer)

    def encode_reply(self, solution: str) -> Tokens:
        """One without tags is reasoning up to its last line, which is its answer."""
        solution = solution.strip().removeprefix("<think>")
        if "</think>" not in solution:
            reasoning, _, answer = solution.rpartition("\n")
            reasoning, answer = ("", solution) if answer == "```" else (reasoning, answer)
            solution = f"{reasoning}</think> <answer>{answer}</answer>"
        return super().encode_reply(solution)


class DirectStyle(Style):
    """The instruction as an ordinary request, with no frame around the reply."""

    name = "direct"

    def _encode(self, question: Question[T]) -> Tokens:
        if not self._chat:
            frame = f"User: {_TASK}\nAssistant:"
            return self.encoder.text(self._framed(_as_one_text(question), frame))
        return self.encoder.chat(
            None, self._framed(question.instruction.text), "", question.instruction.earlier
        )

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return () if self._chat else ("\nUser:",)

    def read(self, question: Question[T], reply: str) -> T:
        return question.instruction.read(
            self._without_stop(question, reply).rpartition("</think>")[2]
        )

    def response(self, question: Question[T], reply: str) -> str:
        return question.hint + self._without_stop(question, reply)


def make_style(config: PromptConfig, encoder: Encoder) -> Style:
    if config.chat and not encoder.has_chat_template:
        raise UserError(
            "prompt.chat=true, but the tokenizer has no chat template. Set prompt.chat=false."
        )
    chat = encoder.is_chat_model if config.chat is None else config.chat
    name = config.style if config.style != "auto" else "direct" if chat else "plain"
    template = read_template(replace(config, style=name))
    if name == "plain":
        return PlainStyle(encoder, template)
    return (ThinkStyle if name == "think" else DirectStyle)(encoder, template, chat)


def _as_one_text(question: Question[T]) -> str:
    return "\n".join(
        [*(turn["content"] for turn in question.instruction.earlier), question.instruction.text]
    )


def read_template(config: PromptConfig) -> str | None:
    if config.template is None:
        return None
    # An editor's final newline is not meant as the prompt's last token.
    template = read_text(Path(config.template)).rstrip("\n")
    if template.count(_TASK) != 1:
        raise UserError(f"prompt.template: {config.template} must hold {_TASK} exactly once.")
    if config.style == "plain" and not template.endswith(_TASK):
        raise UserError(
            f"prompt.template: the plain style continues the task, so {config.template} must end "
            f"with {_TASK}."
        )
    return template
