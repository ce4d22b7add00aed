"""From a math answer as it was written to its parts: a value in plain LaTeX, and a unit.

math-verify's own clean-up drops a last variable as a unit, reads a word as a product, and adds
spaced digits. So we settle those here, and leave it only the comparison of values.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction

_SYMBOLS = {
    "\u2212": "-", "\u2013": "-", "\u2014": "-", "\u00d7": r"\times ", "·": r"\cdot ",
    "⋅": r"\cdot ", "÷": r"\div ", "\u2044": "/", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ",
    "≠": r"\ne ", "±": r"\pm ", "\u222a": r"\cup ", "∩": r"\cap ", "∈": r"\in ", "≈": r"\approx ",
    "°": r"^\circ ", "º": r"^\circ ", "…": r"\ldots ", "⋯": r"\ldots ", "∅": r"\emptyset ",
    "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil ", "¢": " cents",
    "\u2019": "'",
}  # fmt: skip
_ROOTS = {"√": r"\sqrt", "∛": r"\sqrt[3]", "∜": r"\sqrt[4]"}
SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMBER_WORDS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty
""".split()  # noqa: SIM905
_SHORT_WORDS = ("no", "on", "up", "in", "it", "is", "to", "of", "or", "so", "go", "do", "we", "me")
# Two of these that differ make an answer wrong. Any other unit is only a name for what is counted.
_UNITS = {
    "mm": "millimeter millimetre", "cm": "centimeter centimetre", "m": "meter metre",
    "km": "kilometer kilometre", "in": "inch inches", "ft": "foot feet", "yd": "yard", "mi": "mile",
    "g": "gram", "kg": "kilogram", "lb": "pound", "oz": "ounce", "ml": "milliliter millilitre",
    "l": "liter litre", "s": "second sec", "min": "minute", "h": "hour hr", "day": "", "week": "",
    "month": "", "year": "yr", "dollar": "", "cent": "", "degree": "deg", "radian": "rad",
    "am": "", "pm": "", "mph": "",
}  # fmt: skip
_SPELLINGS = {name: unit for unit, names in _UNITS.items() for name in (unit, *names.split())}
# After a number, these change its meaning, so they are no unit.
_NOT_A_UNIT = re.compile(
    r"\b(or|not|wrong|incorrect)\b"
    r"|^(and|squared|cubed|factorial|pi|plus|minus|halves|thirds?|fourths?|fifths?|tenths?|dozen)\b"
)
FUNCTIONS = "arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|csc|log|ln|exp|sqrt|pi"

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_TEXT = r"\\text\{[^{}]*\}"
_POWER = r"(?:\^\{?-?\d\}?)?"
_TEXT_UNIT = re.compile(rf"(?:(?:\\mu |\\cdot |[/ ])*{_TEXT}{_POWER}){{1,6}}$")
_WORD_UNIT = re.compile(rf"(?<=[\d}})%])( ?)([A-Za-z][A-Za-z./' -]{{0,60}}){_POWER}$")
_CHOICE = re.compile(r"(?:(?:option|choice) )?(?:\(([A-Ja-j])\)|([A-J])(?:[.:)]|$))(?: (.*))?")
_SCIENTIFIC = re.compile(
    r"(?<![\w.])(\d{1,99})\.?(\d{0,99})"
    r"(?:e([-+]?\d{1,9})|\s*\\(?:times|cdot)\s*10\^\{([-+]?\d{1,9})\})(?!\w)"
)


@dataclass(frozen=True)
class Answer:
    """A math answer, split into the parts that are compared separately."""

    value: str  # LaTeX, in which a percent sign is `%`
    unit: str = ""  # one of `_UNITS`, or a number's base. "" goes with any unit
    choice: str = ""  # the letter of an option, which may come with its value
    words: str = ""  # in lower case, if it is words and not math

    @property
    def is_number(self) -> bool:
        return not re.search(r"[A-Za-z]", re.sub(r"\\[a-z]+|^\w ?=", "", self.value))

    @property
    def is_only_text(self) -> bool:
        """Whether a parser would misread it: drop the dots of `1, ..., n`, or multiply `1 23`."""
        spaced_digits = re.search(r"(?<![\w^_.])(?<!\\frac )\d+ \d", self.value)
        return "\\ldots" in self.value or bool(spaced_digits)


def read_notation(text: str) -> Answer:
    text = _tidy(as_latex(text))
    bare = " ".join(re.sub(r"\\text\{([^{}]*)\}", r" \1 ", text).split())
    choice = _CHOICE.fullmatch(bare)
    if choice and not re.search(r"\([A-Ja-j]\)|^[-+*/^=]|\b(or|and) [A-J]\b", choice[3] or ""):
        letter = choice[1] or choice[2]
        return replace(_read_value(choice[3] or letter), choice=letter.upper())
    return _read_value(text)


def without_letter_unit(answer: Answer) -> Answer:
    """Read a last letter as a unit, as in `5 m`. Only the other answer shows whether it is one."""
    match = re.fullmatch(rf"(.*[\d}}]) ([mgshLlNJWVKCF](?:/[sh])?){_POWER}", answer.value)
    return replace(answer, value=match[1], unit=_unit_of(match[2])) if match else answer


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


def _tidy(text: str) -> str:
    """Remove delimiters, spacing and fonts, which do not change the meaning."""
    for pattern, replacement in (
        (r"\\?\$|(?<!\\)\\[()\[\]]|\\displaystyle|\\(?:left|right)(?![a-z])\.?", ""),
        (r"\\(?:text(?:bf|it|rm|normal|sf|tt)?|mbox|mathrm)\s*\{", r"\\text{"),
        (r"\\(?:mathbf|mathit|boldsymbol|bm)\s*\{([^{}]*)\}", r"\1"),
        (r"\\[dt]frac", r"\\frac"),
        (r"(?<=\d)(?:\{,\}|,\\!\s*|\\[,;: ]\s*| )(?=\d{3}(?!\d))", ""),  # between thousands
        (r"\{,\}", ","),
        (r"(?<!\\)\\(?:[,;:! ]|q?quad)|~", " "),
        (r"\\[lc]?dots|\.\.\.", r"\\ldots"),
        (r"\\?%|\bper ?cent\b", "%"),
        (r"\\text\{\s*%\s*\}", "%"),
        (r"\\text\{\s*([-\d., ]*\d)([^{}]*)\}", r"\1\\text{\2}"),
        (r"\\text\{\s*\}", " "),
        (r"\*\*", "^"),
        (r"np\.", r"\\"),  # Minerva writes some in Python
        (r"(?<=\d)\.(?=/)", ""),
        (rf"(?<![\\A-Za-z{{])({FUNCTIONS})(?![A-Za-z])", r"\\\1"),
        (r"\s+", " "),
    ):
        text = re.sub(pattern, replacement, text)
    return text.strip().removesuffix(".").strip()


def _read_value(text: str) -> Answer:
    if words := _words_of(text):
        number = str(_NUMBER_WORDS.index(words)) if words in _NUMBER_WORDS else None
        return Answer(number) if number else Answer(text, words=words)
    exact, approximates, rough = text.partition(r"\approx")
    if approximates:
        text = rough if re.fullmatch(r"[A-Za-z]? ?", exact) else exact
    for word, digits in SCALES.items():
        scaled = rf"({_NUMBER}) ?(\\text\{{ ?)?{word}s?\b"
        text = re.sub(scaled, rf"(\1 \\cdot 10^{{{digits}}})\2", text).replace(r"\text{}", "")
    value, unit = _split_unit(text.strip())
    if in_base := re.fullmatch(r"(\d[\dA-F.]*)_\{?(\d+)\}?", value):
        value, unit = in_base[1], f"base {in_base[2]}"
    if re.fullmatch(r"(?:\w ?= ?)?-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?%?", value):
        value = value.replace(",", "")
    value = re.sub(r"^(-?\d+) (\d+)/(\d+)$", r"\1\\frac{\2}{\3}", value)
    value = re.sub(r"(\d{0,20})\.(\d{0,20})\\overline\{?(\d{1,20})\}?", _repeating, value)
    return Answer(_SCIENTIFIC.sub(_exact, value), unit)


def _words_of(text: str) -> str:
    """Return the text in lower case if it is words (`no`, `Amy`), or "" for math (`xy`, `mgh`)."""
    bare = " ".join(re.sub(r"\\text\{([^{}]*)\}", r" \1 ", text).split())
    if not re.fullmatch(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*", bare):
        return ""
    lowered = bare.casefold()
    runs = re.split("[ '-]", lowered)
    is_text = text.startswith("\\text") and max(map(len, runs)) > 1
    if is_text or any(map(_is_word, runs)):
        return re.sub(r"^(an?|the) ", "", lowered)
    return ""


def _is_word(letters: str) -> bool:
    return letters in _SHORT_WORDS or (len(letters) > 2 and bool(re.search("[aeiou]", letters)))


def _split_unit(text: str) -> tuple[str, str]:
    if degrees := re.fullmatch(
        r"(.*?) ?(?:\^\{?\\circ ?\}?|\\degree) ?(?:[CF]|\\text\{ ?[CF]\})?", text
    ):
        return degrees[1], "degree"
    tail = max(0, len(text) - 100)
    if (match := _TEXT_UNIT.search(text, tail)) and match.start():
        name = " ".join(re.findall(r"\\text\{([^{}]*)\}", match[0])).strip()
    elif (match := _WORD_UNIT.search(text, tail)) and _is_unit(match[2], bool(match[1])):
        name = match[2]
    else:
        return text, ""
    if _NOT_A_UNIT.search(name.lower()) or re.search(r"\d|^[ie]$|\\pi", name):
        return text, ""
    value = text[: match.start()].strip()
    return _split_unit(value) if value.endswith(("circ", "circ}")) else (value, _unit_of(name))


def _is_unit(name: str, is_spaced: bool) -> bool:
    first = re.split("[ /]", name.lower().replace(".", ""))[0]
    is_known = len(first) > 1 and bool(_unit_of(first))
    return is_known or (is_spaced and (first == "sq" or _is_word(first)))


def _unit_of(name: str) -> str:
    name = re.sub(r"^(square|sq|cubic) |\.", "", name.lower()).strip()
    return _SPELLINGS.get(name) or (_SPELLINGS.get(name[:-1], "") if name[2:].endswith("s") else "")


def _repeating(number: re.Match[str]) -> str:
    whole, fixed, period = number.groups()
    tail = Fraction(int(period), 10 ** len(period) - 1)
    value = (int(f"0{whole}{fixed}") + tail) / 10 ** len(fixed)
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"


def _exact(number: re.Match[str]) -> str:
    """Rewrite `4.5e33` with integers, because floats that large differ in their last digits."""
    whole, decimals, exponent = number[1], number[2], int(number[3] or number[4])
    return rf"({int(whole + decimals)} \cdot 10^{{{exponent - len(decimals)}}})"
