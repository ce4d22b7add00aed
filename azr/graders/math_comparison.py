r"""When two math answers are the same: as lists, then part by part, and last value by value.

A name, a unit or the brackets around a list may be left out, but they may not differ.

    Written                     Is read as
    35%, 35 percent             35 or 0.35, unless the other answer is also a percentage
    60°, 3√2, x², ½, π          the LaTeX equivalent
    5 cm, 5\text{ apples}, $5   5. Units are not converted: another measure, power or direction
                                is wrong
    2t, M/m                     case-sensitive variables. In `5 m`, the letter is a unit only if
                                the other answer is a number or has a unit
    1 234, 1\,234, 5 million    one number
    no, Amy, \text{east}        a word, in any case. Letters without a vowel (`xy`) are a product
    (C) 12                      the choice C, or its value
    1011_2, 4:30 p.m.           a number with its base, and a time. The base or the `p.m.` may be
                                left out, but may not differ
    x = 5, 2 + 3 = 5            5. Any other equation, such as `x + y = 5` or `35 = 36`, is no value
    \sqrt{2} \approx 1.41       the exact value, and the rounded one if it is a true rounding
    2(3), 2\frac{1}{2}, 1:2:3   a product, a mixed number, and a ratio in that order
    1, 1, 2                     a list in any order, whose repeats count
    (1, 2) or a=1, b=4          an ordered list, unless both answers name their unknowns
    x < -2 or x > 3             the same set of numbers as its intervals, as is `\{x \mid x > 3\}`

Values below 0.001 are compared with as many extra decimals as they need. A gold answer that cannot
be parsed, or that contains `\ldots`, matches only its own spelling.
"""

import re
from dataclasses import dataclass

from azr.graders.math_notation import Quantity, read_choice, read_quantity, tidy
from azr.graders.math_structure import (
    CURLY,
    ROUND,
    Chain,
    Listing,
    names_agree,
    read_chain,
    read_listing,
    read_parts,
    split_outside_brackets,
)
from azr.graders.math_units import units_agree
from azr.graders.math_values import are_equal, number, parse, region, same_value

_CLOCK = re.compile(r"\d{1,2}(:[0-5]\d){1,2}")
_SIGN_OF_A_REGION = re.compile(r"[<>]|\\(?:[lgn]eq?|[lg]t|cup|cap|setminus|mathbb)(?![a-z])")


def same_answer(gold: str, answer: str, tolerance: float = 0.0) -> bool | None:
    """Whether the answer equals the gold, or None if it is unreadable."""
    (expected_choice, gold), (choice, answer) = read_choice(tidy(gold)), read_choice(tidy(answer))
    if expected_choice and choice:
        return expected_choice == choice
    words = read_quantity(gold).words, read_quantity(answer).words
    if (words[0] and words[0] == words[1]) or _Comparison(tolerance).of_lists(gold, answer):
        return True
    is_prose = words[1] and not (words[0] or expected_choice or gold.isalpha())
    return False if is_readable(answer) and not is_prose else None


def is_readable(answer: str) -> bool:
    """Whether every part of an answer ends in words, or in a value that can be parsed."""
    listing = read_listing(read_choice(tidy(answer))[1])
    chains = map(read_chain, listing.parts)
    ends = [read_quantity(chain.rounded or "".join(chain.exact[-1:])) for chain in chains]
    return bool(ends) and all(
        end.words or (not end.is_only_text and parse(end.value.replace("%", "")) is not None)
        for end in ends
    )


@dataclass(frozen=True)
class _Comparison:
    tolerance: float  # by which each number may be off

    def of_lists(self, gold: str, answer: str) -> bool:
        if _squeezed(gold) == _squeezed(answer):
            return True
        if _SIGN_OF_A_REGION.search(f"{gold} {answer}"):
            one, other = (
                region(read_parts(t), bool(re.search(r"\bor\b", t))) for t in (gold, answer)
            )
            if one and other:
                return len(one[0] | other[0]) < 2 and are_equal(one[1], other[1])
        expected, given = read_listing(gold), read_listing(answer)
        brackets = {expected.brackets, given.brackets}
        if len(brackets) > 1 and brackets not in ({"", ROUND}, {"", CURLY}):
            return False
        if not (names_agree(expected.name, given.name) and expected.parts and given.parts):
            return False
        is_ordered = _pairs_by_place(expected, given)
        if len(expected.parts) == 1 and not is_ordered:  # it may be said in two ways
            return all(self._of_parts(expected.parts[0], part) for part in given.parts)
        if len(expected.parts) != len(given.parts):
            return False
        if is_ordered:
            return all(map(self._of_members, _in_order(expected), _in_order(given)))
        left = sorted(given.parts, key=_squeezed)
        for part in sorted(expected.parts, key=_squeezed):
            if (match := next((p for p in left if self._of_members(part, p)), None)) is None:
                return False
            left.remove(match)
        return True

    def _of_members(self, gold: str, answer: str) -> bool:
        is_nested = read_listing(gold).brackets or read_listing(answer).brackets
        return self.of_lists(gold, answer) if is_nested else self._of_parts(gold, answer)

    def _of_parts(self, gold: str, answer: str) -> bool:
        if _squeezed(gold) == _squeezed(answer):
            return True
        expected, given = read_chain(gold), read_chain(answer)
        golds, values = self._values(expected), self._values(given)
        if not (golds and values and names_agree(expected.name, given.name)):
            return "=" in gold and "=" in answer and same_value(gold, answer)
        if expected.exact and given.exact and expected.rounded and given.rounded:
            golds, values = golds[:1], values[:1]  # two values may round alike
        return any(self._of_values(one, other) for one in golds for other in values)

    def _values(self, chain: Chain) -> list[str]:
        """Return the value that a chain states, and its rounding. An equation states none."""
        if not chain.exact:
            return [chain.rounded] if chain.rounded else []
        *working, value = chain.exact
        if working and not self._of_values(working[-1], value):
            is_formula = chain.name and not read_quantity(working[-1]).is_number
            if not is_formula:  # as the middle of `A = \pi r^2 = 4\pi` is
                return []
        return (
            [value, chain.rounded] if chain.rounded and _rounds(value, chain.rounded) else [value]
        )

    def _of_values(self, gold: str, answer: str) -> bool:
        expected, given = read_quantity(gold), read_quantity(answer)
        if expected.words or given.words:
            return _same_words(expected, given)
        if expected.is_number or expected.unit:
            given = given.with_letter_as_unit()
        if given.unit:
            expected = expected.with_letter_as_unit()
        if not units_agree(expected.unit, given.unit):
            return False
        gold, answer = expected.value, given.value
        if _squeezed(gold) == _squeezed(answer):
            return True
        are_times = _CLOCK.fullmatch(gold) and _CLOCK.fullmatch(answer)
        if are_times or expected.is_only_text or given.is_only_text:
            return False
        ratios = split_outside_brackets(gold, ":"), split_outside_brackets(answer, ":")
        if max(map(len, ratios)) > 2:
            return _same_ratio(*ratios)
        return any(same_value(*pair, self.tolerance) for pair in _readings(gold, answer))


def _pairs_by_place(one: Listing, other: Listing) -> bool:
    """Whether order matters: in a tuple, or among unknowns, unless both answers name them."""
    names = [[read_chain(part).name for part in listing.parts] for listing in (one, other)]
    if all(names[0]) and all(names[1]):
        return False
    # `x_1` and `x_2` are values of one unknown.
    unknowns = max(len({name.partition("_")[0] for name in own if name}) for own in names)
    return unknowns > 1 or bool({one.brackets, other.brackets} - {"", CURLY})


def _in_order(listing: Listing) -> list[str]:
    """Return the parts as written, except that `y = 2, x = 1` is the point (1, 2)."""
    names = [read_chain(part).name for part in listing.parts]
    if all(names) and not listing.brackets and "".join(sorted(names)) in "abcdef xyz":
        return sorted(listing.parts)
    return listing.parts


def _rounds(exact: str, rounded: str) -> bool:
    """Whether the second is the first, cut to fewer digits. If not, it would be a second chance."""
    written = read_quantity(rounded).value
    value, rough = number(read_quantity(exact).value), number(written)
    if value is None or rough is None:
        return False
    decimal = re.fullmatch(r"-?\d*+\.?(\d*)", written)
    return abs(value - rough) < (10.0 ** -len(decimal[1]) if decimal else abs(value) / 100)


def _same_words(expected: Quantity, given: Quantity) -> bool:
    """Compare answers as words, or as products (`area`) if one of them spells a product out."""
    if re.search(r"\\cdot|\\times|\*", expected.value + given.value):
        return same_value(expected.value, given.value)
    return (expected.words or expected.value.lower()) == (given.words or given.value.lower())


def _same_ratio(gold: list[str], answer: list[str]) -> bool:
    pivot = next((place for place, term in enumerate(gold) if term != "0"), 0)
    return len(gold) == len(answer) and all(
        same_value(rf"\frac{{{one}}}{{{gold[pivot]}}}", rf"\frac{{{other}}}{{{answer[pivot]}}}")
        for one, other in zip(gold, answer, strict=True)
    )


def _squeezed(value: str) -> str:
    """Remove what cannot change the meaning: most spaces, and the zero of `09:30`."""
    return re.sub(r"(?<!\d) | (?!\d)|^0(?=\d:)", "", value)


def _readings(gold: str, answer: str) -> list[tuple[str, str]]:
    """Return the pairs to compare. If only one is a percentage, it is also read as a fraction."""
    spellings = [""] if ("%" in gold) == ("%" in answer) else ["", r" \cdot \frac{1}{100}"]
    return [(gold.replace("%", percent), answer.replace("%", percent)) for percent in spellings]
