"""The unit that follows a value. Any part of it may be left out, but no part may differ."""

import re

Unit = tuple[str, ...]  # such as ("km", "h^-1", "east"). What is counted, as in `5 pears`, is none

_METRIC = {"m": "meter metre", "g": "gram", "l": "liter litre", "s": "second", "n": "newton"}
_METRIC |= {"j": "joule", "w": "watt", "v": "volt", "pa": "pascal", "hz": "hertz"}
_PREFIXES = {"": "", "k": "kilo", "c": "centi", "m": "milli", "u": "micro", "n": "nano"}
_OTHERS = {
    "in": "inch inches", "ft": "foot feet", "yd": "yard", "mi": "mile", "lb": "pound",
    "oz": "ounce", "gallon": "gal", "s": "sec", "min": "minute", "h": "hour hr", "day": "",
    "week": "", "month": "", "year": "yr", "dollar": "usd", "cent": "", "euro": "eur",
    "degree": "deg circ", "radian": "rad", "k": "kelvin", "am": "", "pm": "", "north": "",
    "south": "", "east": "", "west": "", "left": "", "right": "", "up": "upward",
    "down": "downward", "clockwise": "", "counterclockwise": "anticlockwise",
}  # fmt: skip
_SPELLINGS: dict[str, Unit] = {
    **{
        name: (short + unit,)
        for unit, names in _METRIC.items()
        for short, prefix in _PREFIXES.items()
        for name in (short + unit, *(prefix + long for long in names.split()))
    },
    **{name: (unit,) for unit, names in _OTHERS.items() for name in (unit, *names.split())},
    **dict.fromkeys(("c", "celsius"), ("degree", "celsius")),
    **dict.fromkeys(("f", "fahrenheit"), ("degree", "fahrenheit")),
    "mph": ("mi", "h^-1"),
    "kph": ("km", "h^-1"),
}
# Other symbols of one or two letters could be variables, as in `2mg`.
_NEVER_VARIABLES = "mm cm km in ft yd mi kg lb oz ml hr yr am pm".split()  # noqa: SIM905
_POWERS = {"square": 2, "sq": 2, "squared": 2, "cubic": 3, "cubed": 3}
_PER = ("/", "per", "a", "an", "each", "every")
_SHORT_WORDS = ("no", "on", "up", "in", "it", "is", "to", "of", "or", "so", "go", "do", "we", "me")
# After a number, these change its meaning, so they are no unit.
_NOT_A_UNIT = re.compile(
    r"\b(or|not|wrong|incorrect)\b|(?<![-^])\d|^[ie]$|\\pi"
    r"|^(and|squared|cubed|factorial|pi|plus|minus|halves|thirds?|fourths?|fifths?|tenths?|dozen)\b"
)

_POWER = r"(?:\^\{?-?\d\}?)?"
_DEGREES = re.compile(r" ?(?:\^\{?\\circ ?\}?|\\degree) ?([CF]?)$")
_TEXT_UNIT = re.compile(rf"(?:(?:\\mu |\\cdot |[/ ])*\\text\{{[^{{}}]*\}}{_POWER}){{1,6}}$")
_WORDS = r"[^\W\d_](?:[^\W\d_]|[./' -]){0,60}"
_WORD_UNIT = re.compile(rf"(?<=[\d}})%])( ?)(?:({_WORDS}){_POWER}|\(({_WORDS})\))$")
_LETTER_UNIT = re.compile(rf"(?<=[\d}}]) (?:m[gs]|k[JWN]|[mgshLlNJWVKCF])(?:/[sh])?{_POWER}$")
_MAX_CHARACTERS = 100


def split_unit(text: str) -> tuple[str, Unit]:
    """Return a value without its unit, and the unit."""
    value, unit = _split_named_unit(text)
    if degrees := _DEGREES.search(value):
        unit = tuple(dict.fromkeys(("degree", *_read_unit(degrees[1]), *unit)))
        value = value[: degrees.start()]
    return value, unit


def split_letter_unit(text: str) -> tuple[str, Unit]:
    """Read a last letter as a unit, as in `5 m`. Only the other answer shows whether it is one."""
    match = _LETTER_UNIT.search(text)
    return (text[: match.start()], _read_unit(match[0])) if match else (text, ())


def units_agree(one: Unit, other: Unit) -> bool:
    return all(left == right for left, right in zip(one, other, strict=False))


def is_word(letters: str) -> bool:
    """Whether a run of letters is a word, and not a product such as `mgh` or `abc`."""
    if re.fullmatch("a[^aeious]+", letters) and list(letters) == sorted(set(letters)):
        return False
    letters = letters.lower()
    has_vowel = len(letters) > 2 and bool(re.search("[aeiou]", letters))
    return has_vowel or letters in _SHORT_WORDS or not letters.isascii()


def _split_named_unit(text: str) -> tuple[str, Unit]:
    tail = max(0, len(text) - _MAX_CHARACTERS)
    if (match := _TEXT_UNIT.search(text, tail)) and match.start():
        name = " ".join(re.findall(r"\\text\{([^{}]*)\}", match[0])).strip()
    elif (match := _WORD_UNIT.search(text, tail)) and _is_unit(match[2] or match[3], match[1]):
        name = match[2] or match[3]
    else:
        return text, ()
    if _NOT_A_UNIT.search(name.lower()):
        return text, ()
    return text[: match.start()].strip(), _read_unit(match[0])


def _is_unit(name: str, space: str) -> bool:
    first = re.split("[ /]", name.replace(".", ""))[0]
    is_known = first.lower() in _NEVER_VARIABLES or (len(first) > 2 and bool(_known(first)))
    return is_known or not first.isascii() or (bool(space) and (first == "sq" or is_word(first)))


def _known(word: str) -> Unit:
    word = word.lower()
    singular = word[:-1] if word[2:].endswith("s") else word
    return _SPELLINGS.get(word) or _SPELLINGS.get(singular, ())


def _read_unit(spelling: str) -> Unit:
    """Return the measures and directions that a unit names, each with its power."""
    spelling = re.sub(r"\\(?:text|cdot)|[{}]", " ", spelling.replace(".", ""))
    spelling = re.sub(r"\bin +(?=[a-z])(?!per\b)", "", re.sub(r"\\mu *", "u", spelling))
    names: list[str] = []
    powers: list[int] = []
    coming = 1  # the power of the next name
    for word in re.findall(r"[^\W\d_]+|/|-?\d", spelling):
        if word in _PER:
            coming = -1
        elif word in ("squared", "cubed") or word[-1] in "0123456789":
            powers[-1:] = [power * (_POWERS.get(word) or int(word)) for power in powers[-1:]]
        elif word.lower() in _POWERS:
            coming *= _POWERS[word.lower()]
        else:
            is_symbol = not is_word(word) or re.fullmatch("[A-Za-z][A-Z][a-z]", word)  # `MPa`
            as_symbol = [word.lower()] if is_symbol else []
            for name in _known(word) or as_symbol:
                names.append(name)
                powers.append(coming)
            coming = 1
    parts = (n if power == 1 else f"{n}^{power}" for n, power in zip(names, powers, strict=True))
    return tuple(dict.fromkeys(parts))
