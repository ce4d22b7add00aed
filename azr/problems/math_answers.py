"""Finding a math answer in a response. Only text is handled here, so it is safe in the trainer."""

import re

from azr.problems.responses import conclusion

_BOX = re.compile(r"\\(?:boxed|fbox)\s*")
_BETWEEN_LISTED_BOXES = re.compile(r"(?:[\s,;$]|\\[()\[\], ]|\\q?quad|\\text|[{}]|and|or)*")
_ANNOUNCEMENT = re.compile(r"####|\banswer(?: is\b:?|\s*:)", re.IGNORECASE)
_MAX_CHARACTERS = 4000  # of a response's end, where it marks no answer


def read_math(response: str) -> str | None:
    """The last box, else what the response announces as its answer, else its end."""
    text = conclusion(response)
    if boxed := last_boxes(text):
        return boxed
    text = re.sub(r"```\w*|`", "", text)
    # Emphasis, but not the operators in `2**3` or `a*b*c`.
    text = re.sub(r"(?<![\w)}*])(\*{1,3}|__)(?=\S)(.+?)(?<=\S)\1(?![\w(*])", r"\2", text)
    *before, announced = _ANNOUNCEMENT.split(text)
    if before and announced.strip():
        text = re.split(r"\n\s*\n|(?<=[\d$.])\n(?=[A-Z])|\.\s+(?=[A-Z])", announced.strip())[0]
    return text.strip().removesuffix(".")[-_MAX_CHARACTERS:] or None


def has_box(response: str) -> bool:
    """Without one, the last number of an unfinished response is only a step of its working."""
    return last_boxes(conclusion(response)) is not None


def last_boxes(text: str) -> str | None:
    """The last box's content. Boxes that are listed together are one answer with several parts."""
    parts: list[str] = []
    end = 0
    for box in _BOX.finditer(text):
        if box.start() < end:
            continue
        content, closing = _argument(text, box.end())
        if not _BETWEEN_LISTED_BOXES.fullmatch(text[end : box.start()]):
            parts = [] if content else parts
        if content:
            parts.append(last_boxes(content) or content if content.count("box") == 1 else content)
        end = closing
    return ", ".join(dict.fromkeys(parts)) or None


def _argument(text: str, start: int) -> tuple[str, int]:
    """A command's argument and where it ends. One that is never closed is empty."""
    if not text.startswith("{", start):
        word = re.compile(r"[^\s$]*").match(text, start)
        assert word
        return word[0], word.end()
    depth = 0
    for brace in re.compile(r"\\.|[{}]", re.DOTALL).finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start + 1 : brace.start()].strip(), brace.end()
    return "", len(text)
