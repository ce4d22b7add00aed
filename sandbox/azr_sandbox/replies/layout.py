"""The parts of a reply: its reasoning, its answer tags and its fenced blocks."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

PYTHON_LABELS = ("python", "python3", "py", "")

_ANSWER_TAGS = re.compile(r"(?:<answer>|\[ANSWER\])(.*?)(?:</answer>|\[/ANSWER\]|\Z)", re.DOTALL)
# The marks that open and close each family's reasoning.
_REASONING_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
_REASONING_OPENS = re.compile(rf"""(?<!['"`])(?:{"|".join(map(re.escape, _REASONING_MARKS))})""")
_REASONING_CLOSES = re.compile("|".join(map(re.escape, _REASONING_MARKS.values())))
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_END_TOKEN = re.compile(
    r"(?:<\|?\w+\|>|<\uff5cend\S{1,20}>|</s>|<(?:seed:)?eos>|<pad>|<end_of_turn>)\s*\Z"
)
_OPENING = re.compile(r"`{3,}|^[ \t]*+(~{3,}+)(?!.*~)", re.MULTILINE)
_MAX_LOOK_BACK = 1000  # characters, from a fence towards the start of its line
# These labels are known even where the content follows on the same line.
_KNOWN_LABEL = re.compile(r"[ \t]*(python3?|py|input|output|message|text)(?![\w=])", re.IGNORECASE)
_LABEL_LINE = re.compile(r"[ \t]*([A-Za-z][\w+#.:-]*)(?: +(?:[\w-]+=\"[^\"\n]*\"))*[ \t\r]*\n")


class Block(NamedTuple):
    """A fenced code block in a reply."""

    label: str  # in lower case; "" if it has none
    content: str
    start: int  # of its opening fence, in the text
    end: int


def answer_block(reply: str) -> str | None:
    """Return the text in the answer tags that follow the reasoning. A second block is ignored."""
    rest = reply.partition("</think>")[2].lstrip()
    answer, closed, _ = rest.removeprefix("<answer>").partition("</answer>")
    return answer if rest.startswith("<answer>") and closed else None


def conclusion(reply: str) -> str:
    """Return the part of a reply that holds its answer.

    That is the answer block right after the reasoning, else the last answer block, else whatever
    follows the reasoning. Reasoning that never closes holds no answer.
    """
    if (answer := answer_block(reply)) is not None:
        return answer
    rest = _REASONING_OPENS.split(_REASONING_CLOSES.split(reply)[-1], maxsplit=1)[0]
    return (_ANSWER_TAGS.findall(rest) or [_without_end_tokens(rest)])[-1]


def with_reasoning(content: str, message: Mapping[str, Any]) -> str:
    """Put the reasoning that a chat message holds in a field of its own back before its content."""
    fields = (message.get(name) for name in _REASONING_FIELDS)
    reasoning = next((text for text in fields if isinstance(text, str) and text.strip()), None)
    if reasoning is None or content.lstrip().startswith("<think>"):
        return content
    return f"<think>\n{reasoning.strip()}\n</think>\n\n{content}"


def _without_end_tokens(text: str) -> str:
    """Remove the end and padding tokens that other trainers decode with a reply."""
    end = stripped = len(text.rstrip())
    while token := _END_TOKEN.search(text, max(0, end - 40), end):
        end = token.start()
    return text if end == stripped else text[:end]


def fenced(text: str, *labels: str) -> list[str]:
    """The contents of the blocks with one of these labels, in order."""
    return [block.content.strip() for block in blocks_of(text) if block.label in labels]


def blocks_of(text: str) -> list[Block]:
    """Return the fenced blocks, pairing each fence with the one that closes it, whatever its label.

    Unlike a Markdown parser, this also takes a fence in the middle of a line, as models write it.
    """
    return list(_blocks(text))


def _blocks(text: str) -> Iterator[Block]:
    end = 0
    while opening := _OPENING.search(text, end):
        body_end, end = _closing(text, opening.end(), opening[1] or opening[0])
        body = text[opening.end() : body_end]
        if _line_before(text, 0, opening.start()).strip() == ">":
            body = re.sub(r"\n[ \t]*> ?", "\n", body)  # it stands in a quotation
        yield Block(*_split_label(body), opening.start(), end)


def _closing(text: str, start: int, fence: str) -> tuple[int, int]:
    """Where a block's body ends, and where the text after the block begins."""
    for run in re.compile(f"{fence}{fence[0]}*").finditer(text, start):
        if _is_in_a_string(_line_before(text, start, run.start())):
            continue
        if len(run[0]) >= 2 * len(fence):  # the next block opens at once
            return run.start(), run.start() + len(fence)
        opens_another = _KNOWN_LABEL.match(text, run.end()) and text[run.end()].isalpha()
        return run.start(), run.start() if opens_another else run.end()
    return len(text), len(text)


def _line_before(text: str, start: int, end: int) -> str:
    return text[max(start, end - _MAX_LOOK_BACK) : end].rpartition("\n")[2]


def _is_in_a_string(line_so_far: str) -> bool:
    """Whether a Python string is open at the end of this text."""
    code = re.sub(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|#.*""", "", line_so_far)
    return bool(re.search(r"""(?<![A-Za-z])[bfr]?['"]""", code))


def _split_label(body: str) -> tuple[str, str]:
    label = _LABEL_LINE.match(body)
    if not (label and body[label.end() :].strip()):  # a word alone is the content
        label = _KNOWN_LABEL.match(body)
    content = body[label.end() :] if label else body
    return label[1].lower() if label else "", textwrap.dedent(content).strip("\r\n")
