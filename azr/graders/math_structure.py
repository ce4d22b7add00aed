"""The structure of a tidy math answer: a list of parts, each a chain of equal values."""

import re
from dataclasses import dataclass

from azr.graders.math_notation import FUNCTIONS
from azr.graders.math_units import split_unit

ROUND, CURLY = "()", "{}"

_BRACKET = re.compile(r"(?P<opens>[(\[{])|[)\]}]")
_THOUSANDS = r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})++(?!,?\d)"
_BETWEEN_PARTS = r"[,;]|\b(?:or|and)\b"
_EQUALS = r"=|\\in(?![a-z])"
_SET_BUILDER = re.compile(r"\\\{ ?[a-z] ?(?:\\in ?\\mathbb ?\{?R\}? ?)?(?:\\mid|\||:)(.*)\\\}")
# Outside brackets, these make the left side of an equation more than a name such as `P(X=4)`.
_ARITHMETIC = re.compile(
    r"[-+*/<>]|^[\d.(]|\\(?:frac|sqrt|binom|times|div|[lgn]eq?)(?![a-z])"
    r"|(?<![\\a-z])[a-z]{1,2}\^(?!\{#*+\}\()"  # a variable's power, unlike `f^{-1}(x)`
)
# Words, a quotient such as a derivative, or the names of a tuple's members.
_DESCRIPTION = re.compile(r"\\text\{[^{}]{2}|^\\frac(\{[A-Za-z ]+\}){2}$|^\(\w(, ?\w)+\)$")


@dataclass(frozen=True)
class Listing:
    """The parts of an answer, and the brackets around them."""

    parts: list[str]
    brackets: str = ""  # such as `()`, `[)` or `{}`
    name: str = ""  # of the whole, as in `P = (1, 2)`


@dataclass(frozen=True)
class Chain:
    r"""One part of an answer, such as `x = 2 \cdot \sqrt{2} = \sqrt{8} \approx 2.83`."""

    name: str
    exact: list[str]
    rounded: str | None


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split a text at a pattern, but not within brackets or between a number's thousands."""
    outline = re.sub(_THOUSANDS, lambda number: "#" * len(number[0]), _outline(text))
    cuts = [(0, 0), *(cut.span() for cut in re.finditer(separator, outline)), (len(text), 0)]
    pieces = (text[cuts[n][1] : cuts[n + 1][0]].strip() for n in range(len(cuts) - 1))
    return [piece for piece in pieces if piece]


def read_listing(text: str) -> Listing:
    parts = [signed for part in read_parts(text) for signed in _with_each_sign(part)]
    if len(parts) != 1:
        return Listing(parts)
    *names, value = split_outside_brackets(parts[0], _EQUALS) or [""]
    brackets, members = _members(split_unit(value)[0])
    if not brackets or len(names) > 1:
        return Listing(parts)
    if not names:
        return Listing(members, brackets)
    if len(each := _members(names[0])[1]) == len(members) and brackets == ROUND:  # `(a, b) = ...`
        return Listing([f"{n} = {m}" for n, m in zip(each, members, strict=True)], brackets)
    return Listing(members, brackets, _spelling(names[0])) if _is_name(names[0]) else Listing(parts)


def read_parts(text: str) -> list[str]:
    r"""Split an answer at its commas and conjunctions. `\{x \mid x > 2\}` is `x > 2`."""
    if builder := _SET_BUILDER.fullmatch(text):
        text = builder[1].strip()
    if "\\ldots" in text:  # the order matters, and no part stands for itself
        return [text]
    text = re.sub(r"\\text\{[ ,]*(or|and) ?\}", r" \1 ", text)
    return split_outside_brackets(text, _BETWEEN_PARTS)


def read_chain(part: str) -> Chain:
    before, *after = split_outside_brackets(f"#{part}", r"\\approx")
    exact = split_outside_brackets(before[1:], _EQUALS)
    has_name = len(exact) + len(after) > 1 and bool(exact) and _is_name(exact[0])
    return Chain(
        _spelling(exact[0]) if has_name else "",
        exact[1:] if has_name else exact,
        after[-1].rpartition("=")[2].strip() if after else None,
    )


def names_agree(one: str, other: str) -> bool:
    """Whether two names can mean the same. One may say less, as `v` does than `v_{max}`."""
    return one.startswith(other) or other.startswith(one)


def _outline(text: str) -> str:
    """Return the text with `#` in place of each character that stands within brackets."""
    pieces, depth, start = [], 0, 0
    for bracket in _BRACKET.finditer(text):
        if bracket["opens"]:
            if not depth:
                pieces.append(text[start : bracket.end()])
                start = bracket.end()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                pieces.append("#" * (bracket.start() - start))
                start = bracket.start()
    return "".join([*pieces, text[start:]])


def _members(text: str) -> tuple[str, list[str]]:
    """Return the brackets and the members of a set, a tuple or an interval."""
    outline = _outline(text)
    if re.fullmatch(r"\\\{#+\}", outline) and "\\ldots" not in text:
        members = split_outside_brackets(text[2:-2], ",|;")
        signed = [one for member in members for one in _with_each_sign(member)]
        return CURLY if signed else "", signed
    if re.fullmatch(r"[(\[]#+[)\]]", outline):
        # Within brackets, `1,234` is two numbers.
        members = split_outside_brackets(text[1:-1].replace(",", ", "), ",|;")
        if len(members) > 1:
            return text[0] + text[-1] if len(members) == 2 else ROUND, members
    return "", []


def _with_each_sign(part: str) -> list[str]:
    pieces = re.split(r"\\pm(?![a-z])", part)
    return [sign.join(pieces) for sign in "+-"] if len(pieces) == 2 else [part]


def _is_name(text: str) -> bool:
    """Whether the left side of an equation only says what the right side is the value of."""
    if _DESCRIPTION.search(text):
        return True
    has_variable = re.search("[A-Za-z]", re.sub(rf"\\(?:{FUNCTIONS}|frac|circ)", "", text))
    is_product = re.match(r"([a-z]) ?\([^a-z]*\1", text)  # as in `x(x - 1)`
    return bool(has_variable and not is_product and not _ARITHMETIC.search(_outline(text)))


def _spelling(name: str) -> str:
    return re.sub(r"\\text|[\\{} ]", "", name)
