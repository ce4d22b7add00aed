"""The process in which math-verify reads a model's text. It dies at its limit of CPU time."""

import json
import logging
import math
import re
import resource
import signal
import sys
from collections.abc import Iterator
from typing import Any

import sympy
from math_verify import parse, verify

_MEMORY_BYTES = 4 << 30
_NOT_WORDS = re.compile(
    r"\\(?:text\w*|math\w+|mbox|operatorname|begin|end)\s*\{[^{}]*\}|\\[a-zA-Z]+"
)
_DELIMITERS = re.compile(r"(?<!\\)\$|(?<!\\)\\[()\[\]]")
_NUMBER_OF_THINGS = re.compile(r"\$?-?[\d,.]+ [a-z]{4,}")
_SCIENTIFIC = re.compile(
    r"(?<![\w.])(\d+)\.?(\d*)(?:e([-+]?\d+)|\s*\\(?:times|cdot)\s*10\^\{([-+]?\d+)\})(?!\w)"
)


def main() -> None:
    logging.disable()
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    judge(
        r"\frac{x^2}{2}", r"\sqrt{3} \cdot (x + 1)", 0
    )  # the first call builds the parser's tables
    print("ready", flush=True)
    for line in sys.stdin:
        gold, answer, tolerance, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        verdict = judge(gold, answer, tolerance)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(verdict, flush=True)


def judge(gold: str, answer: str, tolerance: float) -> str:
    expected, given = _read_latex(gold), _read(answer)
    if not given:
        return "unparsed"
    # math-verify rounds to six decimals, at which all tiny values are equal.
    sizes = [size for value in (*expected[:1], *given[:1]) for size in _sizes(value)]
    digits = max(0, -3 - math.floor(min(sizes, default=0)))
    right = verify(expected, given, 6 + digits, 15 + digits, timeout_seconds=None)
    return "correct" if right or _within(expected, given, tolerance) else "wrong"


def _read(text: str) -> list[Any]:
    """Left to itself, math-verify takes bare LaTeX for prose, and picks one number out of it."""
    words = re.findall(r"[a-zA-Z]{2,}(?=[\s.,:!?]|$)", _NOT_WORDS.sub("", text))
    is_prose = sum(word not in ("and", "or") for word in words) > 1 and max(map(len, words)) > 2
    if is_prose or _NUMBER_OF_THINGS.fullmatch(text):
        return parse(text, parsing_timeout=0)
    return _read_latex(text)


def _read_latex(text: str) -> list[Any]:
    """The value, if math-verify finds one, and then the text."""
    text = " ".join(_DELIMITERS.sub("", text).split()).replace("**", "^")
    text = re.sub(r"(?<!\\)(\\[,;!]\s*)+$", "", text)
    text = re.sub(r"(?<=\d)\.(?=/)", "", text.replace("np.", "\\"))  # Minerva writes some in Python
    readings = parse(rf"$\boxed{{{_SCIENTIFIC.sub(_exact, text)}}}$", parsing_timeout=0)
    name, equals, value = text.partition("=")
    if len(readings) < 2 and equals and re.fullmatch(r"\w_\{[^{}]*\}\s*", name):
        return _read_latex(value)  # only the name, such as m_{\max}, was beyond the parser
    return readings


def _exact(number: re.Match[str]) -> str:
    """`4.5e33` as a product of integers, because floats that large differ in their last digits."""
    whole, decimals, exponent = number[1], number[2], int(number[3] or number[4])
    return rf"({int(whole + decimals)} \cdot 10^{{{exponent - len(decimals)}}})"


def _sizes(value: Any) -> Iterator[float]:
    """The order of magnitude of each number in an expression."""
    if isinstance(value, sympy.Expr) and value.is_number:
        try:
            size = abs(value.evalf())
            if size.is_finite and size > 0:
                yield max(-1000.0, float(sympy.log(size, 10).evalf()))
        except (TypeError, ValueError, OverflowError, AttributeError):
            return
    elif isinstance(value, sympy.Basic | sympy.MatrixBase):
        for part in value if isinstance(value, sympy.MatrixBase) else value.args:
            yield from _sizes(part)


def _within(expected: list[Any], given: list[Any], tolerance: float) -> bool:
    try:
        return tolerance > 0 and abs(float(expected[0]) - float(given[0])) <= tolerance
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


if __name__ == "__main__":
    main()
