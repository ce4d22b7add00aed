"""The prompt styles: how a question is framed, where a reply stops, and how it is read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from azr.config.schema import PromptConfig
from azr.data.files import read_text
from azr.errors import UserError
from azr.prompts.chat_template import ChatTemplate, Message
from azr.prompts.encoding import Encoder
from azr.prompts.question import TRACE_ANSWER, Question, comment, malformed
from azr.prompts.wording import Wording, read_wording, reworded
from azr.types import Tokens
from azr_sandbox.replies.layout import answer_block

T = TypeVar("T")

_TASK = "{task}"
_TRACE_END = "\n\n"
_TRACED_ANSWER = re.compile(f"^{TRACE_ANSWER}(.*)", re.MULTILINE)
# A string, a mark after which values follow, or any other character.
_TRACE_PARTS = re.compile(rf"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"| # |{TRACE_ANSWER}|[\s\S]""")
_PREAMBLE = (
    "The assistant works through each request before it replies. It writes its reasoning between "
    "<think> and </think>, and straight after that its final reply between <answer> and </answer>."
)


class Style(ABC):
    """A way to frame a question as a prompt, and to read the model's reply."""

    name: ClassVar[str]
    reasons: ClassVar[bool] = True  # whether a reply may work its way to the answer
    opening: ClassVar[str] = ""  # what the prompt has already written of the reply

    def __init__(
        self,
        encoder: Encoder,
        template: str | None,
        chat: bool = False,
        wording: Wording | None = None,
    ) -> None:
        self.encoder = encoder
        self._template = template
        self._chat = chat
        self.settings: dict[str, Any] = {"style": self.name, "chat": chat, "template": template}
        self._wording = wording or {}
        if wording:
            self.settings["wording"] = wording
        if encoder.template.arguments:
            self.settings["template_args"] = encoder.template.arguments

    def encode(self, question: Question[T]) -> Tokens:
        return self._with_hint(reworded(question, self._wording, is_plain=not self.reasons))

    def text(self, question: Question[T]) -> str:
        """Return the prompt exactly as the model gets it."""
        return self.encoder.decode(self.encode(question))

    def _with_hint(self, question: Question[T]) -> Tokens:
        hint = self.encoder.continuation(self.joined(question.hint)) if question.hint else ()
        return self._encode(question) + hint

    @abstractmethod
    def _encode(self, question: Question[T]) -> Tokens: ...

    @abstractmethod
    def stop(self, question: Question[T]) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, question: Question[T], reply: str) -> T:
        """Parse a reply with the question's reader. Raises RejectedError if it is malformed."""

    def traces(self, question: Question[T]) -> bool:
        """Whether the reply to this question is a trace."""
        return False

    def response(self, question: Question[T], reply: str) -> str:
        """Return the reply as a text that can be judged without its prompt."""
        return question.hint + reply

    def encode_reply(self, solution: str) -> Tokens:
        """Encode a worked answer as the model should have written it."""
        return self.encoder.reply(self.joined(solution), self._chat)

    def encode_part(self, text: str) -> Tokens:
        """Encode text that we write into a reply."""
        return self.encoder.part_of_reply(text, self._chat)

    def worked_answer(self, reasoning: str, answer: str) -> str:
        """Join reasoning and its answer into one text for `encode_reply`."""
        return f"{reasoning}\n\n{answer}"

    def joined(self, reply: str) -> str:
        """Add the space that separates a reply from a bare prompt, if it needs one."""
        return reply if self._chat or reply[:1].isspace() else f" {reply}"

    def _framed(self, task: str, frame: str = _TASK) -> str:
        return (self._template or frame).replace(_TASK, task)

    def _messages(self, question: Question[T]) -> list[Message]:
        instruction = question.instruction
        return [*instruction.earlier, {"role": "user", "content": self._framed(instruction.text)}]

    def _without_stop(self, question: Question[T], reply: str) -> str:
        return reply.removesuffix(next(filter(reply.endswith, self.stop(question)), ""))


class PlainStyle(Style):
    """The prompt is Python to be continued, with no chat template."""

    name, reasons = "plain", False

    def __init__(
        self,
        encoder: Encoder,
        template: str | None,
        wording: Wording | None = None,
        worked_examples: bool = True,
    ) -> None:
        super().__init__(encoder, template, wording=wording)
        self._worked_examples = worked_examples
        if not worked_examples:
            self.settings["worked_examples"] = False

    def encode(self, question: Question[T]) -> Tokens:
        plain = question.completion
        if not self._worked_examples and plain.worked_examples:
            text = plain.text.removeprefix(plain.worked_examples)
            question = replace(question, completion=replace(plain, text=text))
        return super().encode(question)

    def _with_hint(self, question: Question[T]) -> Tokens:
        """Encode the prompt. If the answer must follow at once, a hint is a comment above it."""
        plain = question.completion
        if not (question.hint and plain.lead):
            return super()._with_hint(question)
        text = plain.text.removesuffix(plain.lead) + comment(question.hint) + plain.lead
        return self._encode(replace(question, completion=replace(plain, text=text)))

    def _encode(self, question: Question[T]) -> Tokens:
        return self.encoder.text(self._framed(question.completion.text))

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return question.completion.stop

    def read(self, question: Question[T], reply: str) -> T:
        return question.completion.read(self._without_stop(question, reply))

    def response(self, question: Question[T], reply: str) -> str:
        return (question.completion.lead or question.hint) + self._without_stop(question, reply)


class TraceStyle(PlainStyle):
    """The plain style, except that the solver traces a call before it gives the result."""

    name = "trace"

    def traces(self, question: Question[T]) -> bool:
        return question.completion.before_trace is not None

    def _with_hint(self, question: Question[T]) -> Tokens:
        if (text := question.completion.before_trace) is None:
            return super()._with_hint(question)
        hint = self._spelled(f"{question.hint}\n") if question.hint else ()
        return self.encoder.text(self._framed(text)) + hint

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return (_TRACE_END,) if self.traces(question) else super().stop(question)

    def read(self, question: Question[T], reply: str) -> T:
        if not self.traces(question):
            return super().read(question, reply)
        if not (answer := _TRACED_ANSWER.search(reply)):
            raise malformed(f"the trace has no line that starts with {TRACE_ANSWER.strip()}")
        return question.completion.read(f" {answer[1]}")

    def response(self, question: Question[T], reply: str) -> str:
        """Give the answer as the plain style would, below the trace as a comment."""
        if not self.traces(question):
            return super().response(question, reply)
        answer = _TRACED_ANSWER.search(reply)
        trace = comment(f"{question.hint}\n{reply[: answer.start()] if answer else reply}".strip())
        return f"{trace}{question.completion.lead} {answer[1]}" if answer else trace

    def encode_trace(self, lines: Sequence[str]) -> Tokens:
        return self._spelled("\n".join(lines) + _TRACE_END)

    def _spelled(self, trace: str) -> Tokens:
        """Give a string among the values a token for each character, so that it can be indexed."""
        pieces, is_value = [""], False
        for part in _TRACE_PARTS.findall(trace):
            if is_value and part[0] in "'\"":
                pieces += [*part, ""]
            else:
                pieces[-1] += part
                is_value = part in (" # ", TRACE_ANSWER) or (is_value and part != "\n")
        return tuple(token for piece in pieces if piece for token in self._piece(piece))

    def _piece(self, text: str) -> Tokens:
        if len(text) > 1:
            return self.encoder.continuation(text)
        if text not in self._characters:
            self._characters[text] = self.encoder.continuation(text)
        return self._characters[text]

    @cached_property
    def _characters(self) -> dict[str, Tokens]:
        return {}


class ThinkStyle(Style):
    """The reply starts inside <think>, and must go on `</think> <answer>...</answer>`."""

    name, opening = "think", "<think>"

    def _encode(self, question: Question[T]) -> Tokens:
        if not self._chat:
            frame = f"{_PREAMBLE}\nUser: {_TASK}\nAssistant: <think>"
            return self.encoder.text(self._framed(_as_one_text(question), frame))
        system = None if self._template or question.instruction.earlier else _PREAMBLE
        return self.encoder.chat(self._messages(question), system, thinking=True)

    def stop(self, question: Question[T]) -> tuple[str, ...]:
        return ("</answer>",)

    def read(self, question: Question[T], reply: str) -> T:
        if (answer := answer_block(reply)) is None:
            raise malformed("the reply is not a think block followed by an answer block")
        return question.instruction.read(answer)

    def response(self, question: Question[T], reply: str) -> str:
        """If the reasoning never closes, show that the prompt opened it. It holds no answer."""
        text = super().response(question, reply)
        if "</think>" in text or (self._chat and not self.encoder.begins_replies):
            return text
        return self.opening + text.removeprefix(self.opening)

    def answer_opening(self, reasoning: str) -> str:
        """Return the tags that lead from this reasoning to the answer, on a line of their own."""
        return "</think> <answer>\n" if reasoning.endswith("\n") else "\n</think> <answer>\n"

    def worked_answer(self, reasoning: str, answer: str) -> str:
        return f"\n{reasoning}{self.answer_opening(reasoning)}{answer}\n</answer>"

    def encode_reply(self, solution: str) -> Tokens:
        """Encode a worked answer. If it has no tags, its last line is taken as the answer."""
        solution = re.sub(r"\A\s*<think>", "", solution.rstrip())
        reasoning, closed, answer = solution.partition("</think>")
        if not closed:
            reasoning, _, answer = solution.lstrip().rpartition("\n")
            if answer == "```":  # it ends in a code block, so all of it is the answer
                reasoning, answer = "", solution.lstrip()
        if not answer.lstrip().startswith("<answer>"):
            answer = f" <answer>{answer.strip()}</answer>"
        template = self.encoder.template
        if self._chat and (template.opens_thinking or template.skips_thinking):
            reasoning = reasoning.lstrip("\n")  # the template has written that line break
        return super().encode_reply(f"{reasoning}</think>{answer}")


class DirectStyle(Style):
    """The prompt is an ordinary request, and the reply needs no tags."""

    name = "direct"

    def _encode(self, question: Question[T]) -> Tokens:
        if not self._chat:
            frame = f"User: {_TASK}\nAssistant:"
            return self.encoder.text(self._framed(_as_one_text(question), frame))
        return self.encoder.chat(self._messages(question), None, thinking=False)

    def worked_answer(self, reasoning: str, answer: str) -> str:
        if self._chat and self.encoder.template.opens_thinking:
            return f"{reasoning}\n</think>\n\n{answer}"
        return super().worked_answer(reasoning, answer)

    def encode_reply(self, solution: str) -> Tokens:
        return super().encode_reply(
            self.encoder.template.reply(solution) if self._chat else solution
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
    name = config.style
    if name == "auto":
        name = "direct" if chat else "plain"
    template = read_template(replace(config, style=name))
    _check_template_args(encoder.template, name, chat)
    wording = read_wording(config.wording)
    if name == "trace" and "solve/code_o" in wording:
        raise UserError("prompt.wording cannot reword solve/code_o in the trace style.")
    if name in ("plain", "trace"):
        style = PlainStyle if name == "plain" else TraceStyle
        return style(encoder, template, wording, config.worked_examples)
    if name == "think":
        return ThinkStyle(encoder, template, chat, wording)
    return DirectStyle(encoder, template, chat, wording)


def read_template(config: PromptConfig) -> str | None:
    if config.template is None:
        return None
    # An editor's final newline is not meant as the prompt's last token.
    template = read_text(Path(config.template)).rstrip("\n")
    if template.count(_TASK) != 1:
        raise UserError(f"prompt.template: {config.template} must hold {_TASK} exactly once.")
    if config.is_plain and not template.endswith(_TASK):
        raise UserError(
            f"prompt.template: the plain style continues the task, so {config.template} must end "
            f"with {_TASK}."
        )
    return template


def _check_template_args(template: ChatTemplate, style: str, chat: bool) -> None:
    if template.arguments and (style in ("plain", "trace") or not chat):
        raise UserError(
            "prompt.template_args has no effect without the chat template. Set prompt.chat=true, "
            "and prompt.style=think or direct."
        )
    if style == "think" and template.arguments and template.skips_thinking:
        raise UserError(
            "With these prompt.template_args the chat template closes the think block, which "
            "prompt.style=think needs open. Set prompt.style=direct, or switch thinking on."
        )


def _as_one_text(question: Question[T]) -> str:
    return "\n".join(
        [*(turn["content"] for turn in question.instruction.earlier), question.instruction.text]
    )
