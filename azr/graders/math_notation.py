"""From one value as it was written to plain LaTeX and a unit, in time linear in its length.

math-verify's own clean-up drops a last variable as a unit, reads a word as a product, and adds
spaced digits. So we settle those here, and leave it only the comparison of values.
"""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from azr.graders.math_units import Unit, is_word, split_letter_unit, split_unit

_SYMBOLS = {
    "\u2212": "-", "\u2013": "-", "\u2014": "-", "\u00d7": r"\times ", "·": r"\cdot ",
    "⋅": r"\cdot ", "÷": r"\div ", "\u2044": "/", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ",
    "≠": r"\ne ", "±": r"\pm ", "\u222a": r"\cup ", "∩": r"\cap ", "∈": r"\in ", "≈": r"\approx ",
    "°": r"^\circ ", "º": r"^\circ ", "…": r"\ldots ", "⋯": r"\ldots ", "∅": r"\emptyset ",
    "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil ", "¢": " cents",
    "\u2019": "'", "℃": r"^\circ C", "℉": r"^\circ F", "。": ". ", "\uff0c": ", ", "、": ", ",
    "或": " or ", "万": r"\cdot 10^{4}", "亿": r"\cdot 10^{8}",
}  # fmt: skip
_ROOTS = {"√": r"\sqrt", "∛": r"\sqrt[3]", "∜": r"\sqrt[4]"}
SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMBER_WORDS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty
""".split()  # noqa: SIM905
FUNCTIONS = "arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|csc|log|ln|exp|sqrt|pi"

_NUMBER = r"(?<![\d.])(?:\d++\.?+\d*+|\.\d++)"
_SCALED = re.compile(rf"({_NUMBER}) ?(\\text\{{ ?)?({'|'.join(SCALES)})s?\b")
_OPTION = r"(?:\(([A-Ja-j])\)|([A-J])(?:[.:)]|$))"
_CHOICE = re.compile(rf"(?:(?:option|choice) )?{_OPTION}(?: (.*))?")
_NO_VALUE_OF_AN_OPTION = re.compile(r"\([A-Ja-j]\)| [A-J][.:)] |^[-+*/^=]|\b(or|and) [A-J]\b")
_SCIENTIFIC = re.compile(
    r"(?<![\w.])(\d{1,99}+)\.?(\d{0,99}+)"
    r"(?:e([-+]?\d{1,9})|\s*\\(?:times|cdot)\s*10\^\{([-+]?\d{1,9})\})(?!\w)"
)


@dataclass(frozen=True)
class Quantity:
    """One value of an answer, split into the parts that are compared separately."""

    value: str  # LaTeX, in which a percent sign is `%`
    unit: Unit = ()  # or a number's base
    words: str = ""  # in lower case, if it is words and not math

    @property
    def is_number(self) -> bool:
        return not re.search(r"[A-Za-z]", re.sub(r"\\[a-z]+", "", self.value))

    @property
    def is_only_text(self) -> bool:
        """Whether a parser would misread it: drop the dots of `1, ..., n`, or multiply `1 23`."""
        spaced_digits = re.search(r"(?<![\w^_.])(?<!\\frac )\d+ \d", self.value)
        return "\\ldots" in self.value or bool(spaced_digits)

    def with_letter_as_unit(self) -> "Quantity":
        value, unit = split_letter_unit(self.value)
        return Quantity(value, unit) if unit else self


def read_choice(text: str) -> tuple[str, str]:
    """Return the letters of the options that a tidy answer picks, if any, and its value."""
    bare = _without_text_commands(text)
    if (choice := _CHOICE.fullmatch(bare)) and not _NO_VALUE_OF_AN_OPTION.search(choice[3] or ""):
        letter = choice[1] or choice[2]
        return letter.upper(), choice[3] or letter
    letters = re.sub(r"\(([A-J])\)|[,; ]|\band\b", r"\1", bare)
    in_order = "".join(sorted(set(letters)))
    # Letters that run together out of order, as in `BAD`, are a word or a product.
    is_list = letters == in_order or (letters != bare and len(letters) == len(in_order))
    return in_order if is_list and re.fullmatch("[A-J]+", letters) else "", text


def as_latex(text: str) -> str:
    """Replace Unicode math with LaTeX."""
    text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda run: f"^{{{_compatible(run[0])}}}", text)
    text = re.sub("[₀-₉ₙ]+", lambda run: f"_{{{_compatible(run[0])}}}", text)
    text = "".join(c if c.isascii() else _spelled(c) for c in text)
    operand = rf"\(([^()]*)\)|\{{([^{{}}]*)\}}|({_NUMBER}|\\[a-z]+|[A-Za-z])"
    return re.sub(
        rf"([√∛∜]) ?(?:{operand})",
        lambda root: f"{_ROOTS[root[1]]}{{{root[2] or root[3] or root[4]}}}",
        text,
    )


def _compatible(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _spelled(character: str) -> str:
    name = unicodedata.name(character, "")
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if name.startswith("VULGAR FRACTION"):
        return r"\frac{%s}{%s}" % tuple(_compatible(character).split("\u2044"))  # noqa: UP031
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", name):
        letter = greek[2].replace("LAMDA", "LAMBDA")
        return f"\\{letter.lower() if greek[1] == 'SMALL' else letter.title()} "
    if unicodedata.category(character) == "Sc":  # a currency
        return ""
    return _compatible(character)


def tidy(text: str) -> str:
    """Write an answer in LaTeX, without the delimiters, spacing and fonts that change nothing."""
    text = as_latex(text)
    for pattern, replacement in (
        (r"\\?\$|(?<!\\)\\[()\[\]]|\\displaystyle|\\(?:left|right)(?![a-z])\.?", ""),
        (r"\\(?:text(?:bf|it|rm|normal|sf|tt)?|mbox|mathrm)\s*\{", r"\\text{"),
        (r"\\(?:mathbf|mathit|boldsymbol|bm)\s*\{([^{}]*)\}", r"\1"),
        # An upright letter, unless it can be a unit.
        (r"\\text\{((?![dghlmst])[a-z]|d(?=\} ?[a-z])|\\pi ?)\}", r" \1"),
        (r"\\langle", "("),
        (r"\\rangle", ")"),
        (r"\\varnothing", r"\\emptyset"),
        (r"(?<=\d) x (?=\d)", r" \\times "),
        (r"\\[dt]frac", r"\\frac"),
        (r"(?<=\d)(?:\{,\}|,\\!\s*|\\[,;: ]\s*| )(?=\d{3}(?!\d))", ""),  # between thousands
        (r"\{,\}", ","),
        (r"(?<!\\)\\(?:[,;:! ]|q?quad)|~", " "),
        (r"\\[lc]?dots|\.\.\.", r"\\ldots"),
        (r"\\?%|\bper ?cent\b", "%"),
        (r"\\text\{\s*%\s*\}", "%"),
        (r"\\text\{\s*+((?>[-\d., ]*\d))([^{}]*+)\}", r"\1\\text{\2}"),
        (r"\\text\{\s*\}", " "),
        (r"\*\*", "^"),
        (r"<=|\\leqslant", r"\\le "),
        (r">=|\\geqslant", r"\\ge "),
        (r"np\.", r"\\"),  # Minerva writes some in Python
        (r"(?<=\d)\.(?=/)", ""),
        (rf"(?<![\\A-Za-z{{])({FUNCTIONS})(?![A-Za-z])", r"\\\1"),
        (r"\s+", " "),
    ):
        text = re.sub(pattern, replacement, text)
    # A unit's own powers, as in `\text{m s^{-2}}`, lose their braces.
    text = re.sub(r"(?<=\\text\{)(?:[^{}]|\{-?\d\})*+", lambda m: re.sub("[{}]", "", m[0]), text)
    return text.strip().removesuffix(".").strip()


def read_quantity(text: str) -> Quantity:
    """Read one value of a tidy answer."""
    if words := _words_of(text):
        number = str(_NUMBER_WORDS.index(words)) if words in _NUMBER_WORDS else None
        return Quantity(number) if number else Quantity(text, words=words)
    text = _SCALED.sub(lambda m: rf"({m[1]} \cdot 10^{{{SCALES[m[3]]}}}){m[2] or ''}", text)
    value, unit = split_unit(text.replace(r"\text{}", "").strip())
    if in_base := re.fullmatch(r"(\d[\dA-F.]*+)_\{?(\d+)\}?", value):
        value, unit = in_base[1], (f"base {in_base[2]}",)
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?%?", value):
        value = value.replace(",", "")
    value = re.sub(r"^(-?\d+) (\d+)/(\d+)$", r"\1\\frac{\2}{\3}", value)
    value = re.sub(r"(\d{0,20}+)\.(\d{0,20}+)\\overline\{?(\d{1,20})\}?", _repeating, value)
    return Quantity(_SCIENTIFIC.sub(_exact, value), unit)


def _without_text_commands(text: str) -> str:
    return " ".join(re.sub(r"\\text\{([^{}]*)\}", r" \1 ", text).split())


def _words_of(text: str) -> str:
    """Return the text in lower case if it is words (`no`, `Amy`), or "" for math (`xy`, `mgh`)."""
    bare = _without_text_commands(text)
    if not re.fullmatch(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*", bare):
        return ""
    runs = re.split("[ '-]", bare)
    is_text = text.startswith("\\text") and max(map(len, runs)) > 1
    if is_text or any(map(is_word, runs)):
        return re.sub(r"^(an?|the) ", "", bare.casefold())
    return ""


def _repeating(number: re.Match[str]) -> str:
    whole, fixed, period = number.groups()
    tail = Fraction(int(period), 10 ** len(period) - 1)
    value = (int(f"0{whole}{fixed}") + tail) / 10 ** len(fixed)
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"


def _exact(number: re.Match[str]) -> str:
    """Rewrite `4.5e33` with integers, because floats that large differ in their last digits."""
    whole, decimals, exponent = number[1], number[2], int(number[3] or number[4])
    return rf"({int(whole + decimals)} \cdot 10^{{{exponent - len(decimals)}}})"
