"""A question for every prompt style, and the pieces from which kinds write and read them."""

import ast
import re
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from azr.errors import RejectedError
from azr_sandbox.syntax import ParseError, parse_argument_list

T = TypeVar("T")

# Stop strings for the first line that is not indented, which ends a function.
NEXT_STATEMENT = tuple(f"\n{first}" for first in string.ascii_letters + "_#@`'\"")
# With the fence alone, a model that wrote its program while reasoning goes on with a trial call.
PROGRAM_OPENING = "```python\ndef f"
# Asked for bare arguments, a small model assigns them to names, or gives the wrong number.
CALL_OPENING = "```input\nf"
TRACE_ANSWER = "=> "  # starts the last line of a trace


@dataclass(frozen=True)
class Instruction(Generic[T]):
    """A question worded as a request, for the think and direct prompt styles.

    `read` gets the reply without its reasoning and tags. It returns what the reply means, or raises
    `RejectedError`. `answer` is a right answer with its fences, for labels. `openings` are the
    starts of the answer's fenced blocks, which the cold start writes.
    """

    text: str
    read: Callable[[str], T]
    earlier: tuple[dict[str, str], ...] = ()  # chat messages that come before this one
    openings: tuple[str, ...] = ()  # how each fence of the answer starts, for the cold start
    answer: str | None = None  # a right answer, with its fences, for labels


@dataclass(frozen=True)
class Completion(Generic[T]):
    """A question worded as text to be continued, for the plain prompt style.

    The continuation ends at one of the `stop` strings. `read` gets it without that string, and
    returns what it means or raises `RejectedError`. `answer` is a right continuation, for labels.

    `text` must end where a token ends: after `f` or `==`, never after `(` or a space, which
    tokenizers join to what follows.
    """

    text: str
    stop: tuple[str, ...]
    read: Callable[[str], T]
    lead: str = ""  # the end of `text`, without which the continuation cannot be read
    answer: str | None = None  # a right continuation, with its stop string
    worked_examples: str = ""  # the start of `text`, which `prompt.worked_examples` may drop
    # For the trace style: the text that the kind's `reasoning` continues, if that is a trace.
    before_trace: str | None = None


@dataclass(frozen=True)
class Question(Generic[T]):
    """A question in both wordings, of which the run's `prompt.style` picks one.

    `TaskKind.ask_proposer` and `TaskKind.ask_solver` return one, and `Setup.request` takes one:

        azr.Question(
            azr.Instruction("What is 2 + 2?", read=str.strip),
            azr.Completion("assert 2 + 2 ==", stop=("#",), read=str.strip),
        )
    """

    instruction: Instruction[T]
    completion: Completion[T]
    hint: str = ""  # the start of a rationale. It is part of the prompt, so it is never trained on
    name: str = ""  # its role and kind, such as `solve/code_o`
    fields: Mapping[str, str] = field(default_factory=dict, compare=False)  # for `prompt.wording`


def fence(label: str, content: str) -> str:
    return f"```{label}\n{content}\n```"


def comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in text.splitlines())


def opening(label: str) -> str:
    return f"```{label}\n"


def call_block(arguments: str) -> str:
    return fence("input", f"f({arguments})")


def leading_arguments(text: str) -> str:
    """Return what stands between the first parentheses of a text such as `(1, 'a)') and so on`."""
    for closing in list(re.finditer(r"\)", text))[:100] if text.startswith("(") else []:
        arguments = text[1 : closing.start()]
        try:
            parse_argument_list(arguments)
        except ParseError:
            continue
        return arguments.strip()
    raise malformed("the reply holds no complete call of f")


def names_in(arguments: str) -> set[str]:
    call = parse_argument_list(arguments)
    return {
        node.id for node in ast.walk(call) if isinstance(node, ast.Name) and node is not call.func
    }


def malformed(reason: str) -> RejectedError:
    return RejectedError.invalid("format", reason)
