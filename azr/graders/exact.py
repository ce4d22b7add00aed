"""Comparing short answers as text."""

import re
import string
import unicodedata

# Punctuation that is part of a number or a name: `-5`, `1.5`, `3/4`, `C++`, `C#`, `B-`.
_PIECE = re.compile(r"(?:(?<!\w)-)?(?:(?<!\w)\.)?\d+(?:[./:]\d+)*|[^\W\d_]+|-(?!\s*\w)|[^\w\s]")
_MEANINGFUL = "+#-"
_OPERATION = re.compile(r"[\w)] ?[-+*/^] ?[\w(]")
_ARTICLE = re.compile(r"^\W*+an?\s++(?=\w[\w-])|\bthe\s++(?=\w)")  # not the A of `vitamin A pill`


def exact_key(text: str) -> str:
    """Strip case, markup, articles, and the punctuation that does not change the meaning."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub("[\u2212\u2013]", "-", text)
    text = re.sub(r"\\(?:text|math)[a-z]*(?=\{)|(?<=\d),(?=\d{3}\b)", "", text)
    text = re.sub(r"(?<=[^\W\d])[.'\u2019](?=\w)", "", text)  # as in `U.S.` and `O'Neill`
    if _OPERATION.search(text) and not re.search(r"[^\W\d_]{3}", text):  # a formula, such as `x-y`
        return re.sub(r"[\s$`]|\\[()]", "", text).strip("*_.{}")
    text = re.sub(r"(?<=\w)\s?-\s?(?=\w)", " ", _ARTICLE.sub("", text))
    pieces = [piece for piece in _PIECE.findall(text) if len(piece) > 1 or _is_kept(piece)]
    numbers_apart = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(pieces))
    return numbers_apart or text.strip()


def squad_key(text: str) -> str:
    """Strip case, punctuation, articles and extra spaces, as SQuAD and Search-R1 do."""
    text = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text).split())


def _is_kept(character: str) -> bool:
    category = unicodedata.category(character)
    return character in _MEANINGFUL or category[0] in "LMN" or category in ("Sm", "So")
