"""Finding the answer in a model's reply."""

import re

_FENCE = re.compile(
    r"```(python3?|py|input|output|message|text)?(?![a-z])(.*?)```", re.DOTALL | re.IGNORECASE
)
_LABELS = {"code_i": "input", "code_o": "output", "code_e": "output", "code_f": "python"}

PYTHON_LABELS = ("python", "python3", "py", "")


def fenced(text: str, *labels: str) -> list[str]:
    """The contents of the fences with one of these labels, in order. "" is no label."""
    return [content.strip() for label, content in _FENCE.findall(text) if label.lower() in labels]


def final_answer(text: str, kind: str) -> str:
    """The last fence with the kind's label, else the last code fence, else the whole text."""
    return (fenced(text, _LABELS[kind]) or fenced(text, *PYTHON_LABELS, "text") or [text.strip()])[
        -1
    ]


def answer_block(reply: str) -> str | None:
    """What stands in the answer tags that follow the reasoning. A second block does not count."""
    rest = reply.partition("</think>")[2].lstrip()
    answer, closed, _ = rest.removeprefix("<answer>").partition("</answer>")
    return answer if rest.startswith("<answer>") and closed else None


def extract_answer(reply: str, kind: str) -> str:
    """For other trainers' replies, in which the reasoning, the tags and the fence are optional."""
    rest = reply.split("</think>", 1)[-1]
    if "<answer>" in rest:
        rest = rest.partition("<answer>")[2].partition("</answer>")[0]
    return final_answer(rest, kind)
