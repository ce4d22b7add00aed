"""The process in which LaTeX is parsed and compared. It dies at its limit of CPU time."""

import json
import logging
import math
import re
import resource
import signal
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, NormalizationConfig, latex2sympy
from math_verify import verify
from math_verify.grader import is_equation, should_treat_as_complex

_MEMORY_BYTES = 4 << 30
_NORMALIZATION = NormalizationConfig(malformed_operators=True, nits=True, boxed="none")


def main() -> None:
    logging.disable()
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    judge(r"\frac{x^2}{2}", r"\sqrt{3} \cdot (x + 1)", 0)  # builds the parser's tables
    print("ready", flush=True)
    for line in sys.stdin:
        gold, answer, tolerance, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        verdict = judge(gold, answer, tolerance)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(verdict, flush=True)


def judge(gold: str, answer: str, tolerance: float) -> str:
    expected, given = _parse(gold), _parse(answer)
    if given is None:
        return "unparsed"
    if expected is None or _is_false_equation(given):
        return "wrong"
    return "correct" if _equal(expected, given) or _within(expected, given, tolerance) else "wrong"


@lru_cache(256)
def _parse(latex: str) -> Any:
    try:
        return latex2sympy(
            latex,
            is_real=not should_treat_as_complex(latex),
            normalization_config=_NORMALIZATION,
            conversion_config=ConversionConfig(lowercase_symbols=False),
        )
    except Exception:  # it raises nothing more exact
        # Often only a name is beyond the parser, as in `m_{\max} = 3`.
        name, equals, value = latex.partition("=")
        is_name = re.fullmatch(r"\w_\{[^{}]*\}\s*|[A-Za-z ]+|\\text\{[^{}]*\}\s*", name)
        return _parse(value) if equals and is_name else None


def _equal(expected: Any, given: Any) -> bool:
    # math-verify rounds to six decimals, at which all tiny values are equal.
    digits = max(0, -3 - math.floor(min([*_sizes(expected), *_sizes(given)], default=0)))
    return verify(
        expected, given, 6 + digits, 15 + digits, allow_set_relation_comp=True, timeout_seconds=None
    )


def _is_false_equation(given: Any) -> bool:
    """Whether it is an equation such as `35 = 36`, of which math-verify would take the 36."""
    if not is_equation(given):
        return False
    links = [given] if isinstance(given, sympy.Eq) else given.args
    numeric = [link for link in links if link.lhs.is_number and link.rhs.is_number]
    return not all(_equal(link.lhs, link.rhs) for link in numeric)


def _sizes(value: Any) -> Iterator[float]:
    """Yield the order of magnitude of each number in an expression."""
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


def _within(expected: Any, given: Any, tolerance: float) -> bool:
    try:
        return tolerance > 0 and abs(float(expected) - float(given)) <= tolerance
    except (TypeError, ValueError, OverflowError):
        return False


if __name__ == "__main__":
    main()
