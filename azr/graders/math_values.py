"""Parsing and comparing single values with SymPy. This can take any time, so only workers do it."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig, normalize_latex
from math_verify import verify
from math_verify.grader import should_treat_as_complex

_NORMALIZATION = NormalizationConfig(malformed_operators=True, nits=True, boxed="none")
_MIXED_NUMBER = re.compile(r"\d+\\frac\{\d+\}\{\d+\}")


class _Parser(_Latex2Sympy):  # type: ignore[misc]
    """Multiplies what stands side by side. The library adds two numbers, so that `2(3)` is 5."""

    def convert_postfix_list(self, factors: Sequence[Any], i: int = 0) -> Any:
        written = "".join(factor.getText() for factor in factors[i:])
        if i + 1 < len(factors) and not _MIXED_NUMBER.fullmatch(written):
            first = self.convert_postfix(factors[i])
            if isinstance(first, sympy.Integer):
                rest = self.convert_postfix_list(factors, i + 1)
                is_matrix = getattr(rest, "is_Matrix", False)
                return (self.mat_mul_flat if is_matrix else self.mul_flat)(first, rest)
        return super().convert_postfix_list(factors, i)


@lru_cache(256)
def parse(latex: str, is_real: bool = True) -> Any:
    """Return the SymPy object that the LaTeX stands for, or None."""
    config = ConversionConfig(lowercase_symbols=False)
    try:
        parser = _Parser(is_real=is_real, config=config)
        return parser.parse(normalize_latex(latex, _NORMALIZATION))
    except Exception:  # it raises nothing more exact
        return None


def number(latex: str) -> float | None:
    try:
        return float(parse(latex))
    except (TypeError, ValueError, OverflowError):
        return None


def same_value(gold: str, answer: str, tolerance: float = 0.0) -> bool:
    is_real = not should_treat_as_complex(f"{gold} {answer}")  # or one `x` would not be the other
    if are_equal(parse(gold, is_real), parse(answer, is_real)):
        return True
    if not tolerance or (expected := number(gold)) is None or (given := number(answer)) is None:
        return False
    return abs(expected - given) <= tolerance


def are_equal(expected: Any, given: Any) -> bool:
    if expected is None or given is None:
        return False
    # math-verify rounds to six decimals, at which all tiny values are equal.
    digits = max(0, -3 - math.floor(min([*_sizes(expected), *_sizes(given)], default=0)))
    return bool(verify(expected, given, 6 + digits, 15 + digits, timeout_seconds=None))


def region(parts: Sequence[str], is_union: bool) -> tuple[set[str], Any] | None:
    """Return the variable, if any, and the set of numbers that sets or solved inequalities give.

    Conditions that are only listed, as in `x > 1, x < 3`, all hold if they can.
    """
    variables: set[str] = set()
    sets = []
    for value in map(parse, parts):
        if isinstance(value, sympy.Eq) and isinstance(value.rhs, sympy.Set):  # as in `x \in ...`
            variables.add(str(value.lhs))
            sets.append(value.rhs)
        elif isinstance(value, sympy.Set):
            sets.append(value)
        elif _is_solved(value):
            variables |= set(map(str, value.free_symbols))
            links = value.args if isinstance(value, sympy.And) else [value]
            sets.append(sympy.Intersection(*(link.as_set() for link in links)))
        else:
            return None
    if len(variables) > 1 or not sets:
        return None
    common = sympy.EmptySet if is_union else sympy.Intersection(*sets)
    return variables, sympy.Union(*sets) if common is sympy.EmptySet else common


def _is_solved(value: Any) -> bool:
    """Whether it compares one variable with numbers. `x^2 < 4` may only repeat the question."""
    if isinstance(value, sympy.And):
        return all(map(_is_solved, value.args))
    return isinstance(value, sympy.Rel) and any(
        isinstance(one, sympy.Symbol) and getattr(other, "is_number", False)
        for one, other in (value.args, value.args[::-1])
    )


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
