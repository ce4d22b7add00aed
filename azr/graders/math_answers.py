"""Finding a math answer in a response. It handles only text, in linear time, in the trainer."""

import re
from collections.abc import Iterator
from itertools import pairwise

from azr.graders.math_notation import FUNCTIONS, SCALES, as_latex, read_choice, read_quantity, tidy
from azr_sandbox.replies.layout import conclusion

_BOX = re.compile(r"\\(?:boxed|fbox)\s*")
_BETWEEN_LISTED_BOXES = re.compile(r"(?:[\s,;$]|\\[()\[\], ]|\\q?quad|\\text|[{}]|and|or)*")
_ANNOUNCEMENT = re.compile(
    r"####[ \t]*(?=[-$\\.(]*\d|\\|\w+$)(?!\d+[.)] [A-Z])"  # GSM8K's marker, and not a heading
    r"|(?i:\b(?:answer|option|choice)(?: is\b:?| would be\b|[ \t]*:)|\bfinal answer[ \t]*$)"
    r"|答案(?:[是为]:?|:)",
    re.MULTILINE,
)
_END_OF_CLAIM = re.compile(r"\n(?![ \t]*[-+=\\])|\.\s+(?=[A-Z])|,? (?:because|since|which|as) ")
_MATH_WORDS = "|".join([FUNCTIONS, *SCALES, "percent"])
# What parts the math in a sentence: a word, punctuation that a space follows, or a line's end.
_PROSE = re.compile(
    r"(?P<math>\\(?:text\w*|math\w+|mbox|operatorname|begin|end)\s*\{[^{}]*\}|\\[a-zA-Z]+"
    rf"|\$(?:[^$A-Za-z\n]|\\[a-zA-Z]+|[A-Za-z]{{1,2}}\b)*+\$(?!\d)|\b(?:{_MATH_WORDS})\b)"
    r"|(?<![\w^_{/*+=])(?:[A-Za-z]{2,}(?:['-][A-Za-z]+)*|[aAI](?= [a-z]{2})|I'\w+)(?![\w^_(}/*+=])"
    r"|[.:!?](?=\s)(?<![\d\\]!)|\n|[^\x00-\x7f]+:?"
)
_NEGATION = re.compile(r"(?:\bnot|n't|\bnever)(?: be| equal(?: to)?)?\s*$")
_MAX_CHARACTERS = 4000  # of a response's end, in which an answer without a box is looked for


def read_math(response: str) -> str | None:
    """Return the answer that a response states last, in a box or in words, else its last value."""
    whole = conclusion(response)
    boxed, end = _last_boxes(whole)
    text = as_latex(re.sub(r"```\w*|`", "", whole[end:].strip()[-_MAX_CHARACTERS:]))
    # Emphasis, but not the operators in `2**3` or `a*b*c`.
    text = re.sub(r"(?<![\w)}*])(\*{1,3}|__)(?=\S)(.{1,200}?)(?<=\S)\1(?![\w(*])", r"\2", text)
    claims = [
        _END_OF_CLAIM.split(re.sub(r"^(\$\$|\\\[)\s*", "", rest))[0] for rest in announced(text)
    ]
    for claim in reversed(claims):
        answer = _answer_in(claim, is_announced=True)
        # Only a value alone takes a box's place. A sentence may be a remark on the box.
        if answer and (not boxed or answer == claim.strip().removesuffix(".")):
            return answer
    if boxed:
        return boxed
    # An announced word, such as "none", counts before a number of the working.
    word = claims[-1] if claims and read_quantity(tidy(claims[-1])).words else None
    return word or _answer_in(text, is_announced=False) or text.strip() or None


def announced(text: str) -> list[str]:
    """Return what follows each announcement, such as "the answer is", up to the next one."""
    leads = [*(lead.span() for lead in _ANNOUNCEMENT.finditer(text)), (len(text), len(text))]
    rests = (text[start:end].strip() for (_, start), (end, _) in pairwise(leads))
    return [rest for rest in rests if rest]


def has_box(response: str) -> bool:
    """Whether a response has a box. Without one, a cut-off response's last number is no answer."""
    return last_boxes(conclusion(response)) is not None


def last_boxes(text: str) -> str | None:
    """Return the last box's content. Boxes listed together are one answer with several parts."""
    return _last_boxes(text)[0]


def _last_boxes(text: str) -> tuple[str | None, int]:
    """Return what `last_boxes` does, and where the last of those boxes ends."""
    parts: list[str] = []
    end = answer_end = 0
    for box in _BOX.finditer(text):
        if box.start() < end:
            continue
        content, closing = _argument(text, box.end())
        if content:
            if not _BETWEEN_LISTED_BOXES.fullmatch(text[end : box.start()]):
                parts = []
            if content.count("box") == 1:  # a box within the box
                content = last_boxes(content) or content
            parts.append(content)
            answer_end = closing
        end = closing
    return ", ".join(dict.fromkeys(parts)) or None, answer_end


def _answer_in(text: str, is_announced: bool) -> str | None:
    """Find the answer in a text. Values listed together stay together, so a hedge is wrong."""
    text = text.strip().removesuffix(".")
    choice, rest = read_choice(tidy(text))
    whole = read_quantity(rest)
    if choice or (whole.unit and all(match["math"] for match in _PROSE.finditer(whole.value))):
        return text
    groups: list[list[str]] = []
    for before, value in _values_in(text):
        if groups and re.fullmatch(r"[\s,;]*(?:and|or|or maybe|or perhaps)[\s,]*", before):
            groups[-1].append(value)
        elif not _NEGATION.search(before):
            groups.append([value])
    if not groups:
        return None
    starts_with_it = is_announced and text.startswith(groups[0][0])
    return ", ".join(groups[0 if starts_with_it else -1])


def _values_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield each stretch of math, with the prose that comes before it."""
    breaks = [match.span() for match in _PROSE.finditer(text) if not match["math"]]
    start = prose_start = 0
    for end, next_start in (*breaks, (len(text), len(text))):
        stretch = text[start:end]
        value = stretch.strip(" \t\r,;").removesuffix(".").rstrip("-( ")
        if not re.search(r"[(\[]", value):  # the end of a remark in parentheses
            value = value.strip(") ")
        if re.search(r"\d|\\[A-Za-z]|[A-Za-z] ?[-+=/^]|^\W*[A-Za-z]\W*$", value):
            yield text[prose_start:start], value
            prose_start = end
        start = next_start


def _argument(text: str, start: int) -> tuple[str, int]:
    """Return a LaTeX command's argument and where it ends. An unclosed argument is empty."""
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
