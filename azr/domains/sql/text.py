"""SQL as text: its tokens and clauses, and a query's shape. Everything here takes linear time."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# The words that SQLite takes as a name only in quotes.
RESERVED = frozenset(
    """
    add all alter and as autoincrement between case check collate commit constraint create default
    deferrable delete distinct drop else escape except exists foreign from group having if in index
    insert intersect into is isnull join limit not nothing notnull null on or order primary
    references returning select set table then to transaction union unique update using values when
    where
    """.split()  # noqa: SIM905
)
# A query's other keywords, which can be names too.
_KEYWORDS = frozenset(
    """
    asc by cast cross current desc end filter following full glob inner left like natural nulls
    offset outer over partition preceding range recursive right rows unbounded window with
    """.split()  # noqa: SIM905
)
_SAID_IN_VAIN = {"as", "asc", "inner", "outer", "(", ")", ";"}
_SPELLINGS = {"==": "=", "<>": "!="}
_NAME = "?"  # stands for a name or a constant in a shape

# What is never closed runs to the end, so that no character is scanned twice.
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
    |(?:'[^']*+'?)++|(?:"[^"]*+"?)++|`[^`]*+`?|\[[^\]]*+\]?
    |\.?\d[\w.]*+|\w++|[<>=!]=|<>|<<|>>|\|\||\S""",
    re.DOTALL | re.VERBOSE,
)


class Token(NamedTuple):
    """A word, a constant or a sign."""

    text: str  # in lower case
    start: int
    end: int
    depth: int  # of the parentheses around it. A parenthesis does not count itself


def tokens_of(sql: str) -> list[Token]:
    """Split SQL into tokens, and leave out its comments."""
    tokens, depth = [], 0
    for match in _TOKEN.finditer(sql):
        if not match["comment"]:
            depth -= match[0] == ")" and depth > 0
            tokens.append(Token(match[0].lower(), match.start(), match.end(), depth))
            depth += match[0] == "("
    return tokens


def same_level(tokens: Sequence[Token], first: int) -> Iterator[Token]:
    """Yield tokens from `first` to the end of its statement or its parentheses, but no deeper."""
    for index in range(first, len(tokens)):
        token = tokens[index]
        if token.depth < tokens[first].depth or token.text == ";":
            return
        if token.depth == tokens[first].depth:
            yield token


def is_ordered(query: str) -> bool:
    """Whether the query as a whole has an ORDER BY."""
    return any(token.text == "order" and not token.depth for token in tokens_of(query))


def split_at_query(sql: str) -> tuple[str, str] | None:
    """Return the statements before the first query, and that query on one line without comments."""
    tokens = tokens_of(sql)
    for index in range(1, len(tokens)):
        if tokens[index].text in ("select", "with") and tokens[index - 1].text == ";":
            parts, end = [], tokens[index].start
            for token in tokens[index:]:
                if token.text == ";":
                    break
                parts.append(" " * (token.start > end) + sql[token.start : token.end])
                end = token.end
            return sql[: tokens[index].start], "".join(parts) + ";"
    return None


def constants_of(query: str) -> list[int | float | str]:
    """Return the numbers and the texts that a query mentions."""
    constants: list[int | float | str] = []
    sign = 1
    for token in tokens_of(query):
        if token.text.startswith("'"):
            constants.append(query[token.start + 1 : token.end - 1].replace("''", "'"))
        elif re.fullmatch(r"[0-9]{1,15}", token.text):
            constants.append(sign * int(token.text))
        elif re.fullmatch(r"[0-9]{0,15}\.[0-9]+", token.text):
            constants.append(sign * float(token.text))
        sign = -1 if token.text == "-" else 1
    return list(dict.fromkeys(constants))


def shape_of(query: str) -> str:
    """Return the query without its names, aliases, constants, parentheses and comments."""
    words = [token.text for token in tokens_of(query)]
    neighbours = list(zip(["", *words], words, [*words[1:], ""], strict=False))
    qualifiers = {word for _, word, after in neighbours if after == "."}
    shape, follows_value = [], False
    for before, word, after in neighbours:
        if "." in (word, after):
            follows_value = False
            continue
        is_sign = not re.match(r"""[\w'"`\[]|\.\d""", word)
        is_keyword = word in _KEYWORDS and before not in ("as", ".") and word not in qualifiers
        is_function = after == "(" and before not in ("with", "recursive")
        is_name = not (is_sign or word in RESERVED or is_keyword or is_function)
        if is_name and not (follows_value or before == "as"):  # which would make it an alias
            shape.append(_NAME)
        elif not is_name and word not in _SAID_IN_VAIN:
            shape.extend(_SPELLINGS.get(word, word) if is_sign else [word])
        follows_value = is_name or word in (")", "end", "null")
    return " ".join(shape)
