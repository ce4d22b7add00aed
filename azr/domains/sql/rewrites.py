"""Rewriting a query: in ways that must not change its rows, and in ways that should."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from azr.domains.sql.runner import ALL_COLUMNS
from azr.domains.sql.text import Token, same_level, tokens_of

_MAX_MUTANTS = 80
# What these give to a row depends on its place among the rows that tie with it.
_BY_PLACE = {"row_number", "ntile", "lag", "lead", "first_value", "last_value"}
_FRAMES = {"rows", "range", "groups"}

_AGGREGATES = ("sum", "min", "max", "avg", "count")
_MISTAKES: dict[str, Sequence[str]] = {
    ">": (">=", "<", "!="),
    ">=": (">", "<=", "="),
    "<": ("<=", ">", "!="),
    "<=": ("<", ">=", "="),
    **dict.fromkeys(("=", "=="), ("!=", ">=", "<=")),
    **dict.fromkeys(("!=", "<>"), ("=", ">", "<")),
    **{name: [other for other in _AGGREGATES if other != name] for name in _AGGREGATES},
    **dict.fromkeys(("distinct", "all", "not", "desc", "left", "abs", "upper", "lower"), ("",)),
    "select": ("SELECT DISTINCT",),
    "union": ("UNION ALL",),
    "asc": ("DESC",),
    "and": ("OR",),
    "or": ("AND",),
    "+": ("-", "*"),
    "-": ("+",),
    "*": ("+",),
    "/": ("*",),
}
_OPTIONAL_CLAUSES = {"where", "group", "having", "order", "limit"}
_CLAUSE_ENDS = _OPTIONAL_CLAUSES | {"window", "union", "intersect", "except"}
_CONDITION_STARTS = {"where", "having", "on", "when", "and", "or"}
_CONDITION_ENDS = _CLAUSE_ENDS | {"and", "or", "then", "join", "left", "inner", "cross"}


def with_ties_broken(query: str) -> list[str]:
    """Return queries that each settle one open order, in a SELECT or a window, in one direction.

    Moving a table's rows is not enough: SQLite sorts groups and unions, though SQL does not say so.
    """
    tokens = tokens_of(query)
    rewritten = []
    for index, token in enumerate(tokens):
        if token.text in ("select", "with") and (not index or tokens[index - 1].text == "("):
            level = list(same_level(tokens, index))
            limit = next((each for each in level if each.text == "limit"), None)
            # SQLite may ignore the order of a subquery that has no limit.
            ending = "" if limit else " LIMIT -1"
            ways = [f"{ALL_COLUMNS} ASC{ending}", f"{ALL_COLUMNS} DESC{ending}"]
            place = limit.start if limit else level[-1].end
        elif window := _window_by_place(tokens, index):
            level = list(same_level(tokens, window)) if tokens[window].text != ")" else []
            frame = next((each for each in level if each.text in _FRAMES), None)
            ways = ["place()", "-place()"]  # under DESC, SQLite would reverse the groups too
            place = frame.start if frame else level[-1].end if level else tokens[window].start
        else:
            continue
        joint = "," if any(each.text == "order" for each in level) else " ORDER BY"
        rewritten += [f"{query[:place]}{joint} {way} {query[place:]}" for way in ways]
    return list(dict.fromkeys(rewritten))


def _window_by_place(tokens: Sequence[Token], index: int) -> int | None:
    """If a window that tells tied rows apart is used here, return where its definition begins."""
    if tokens[index].text != "over" or index + 2 >= len(tokens):
        return None
    depth, words = tokens[index].depth, [token.text for token in tokens]
    calls = (i for i in reversed(range(index)) if (words[i], tokens[i].depth) == ("(", depth))
    function = words[next(calls, 0) - 1]
    if words[index + 1] == "(":
        first = index + 2
    else:
        named = [words[index + 1], "as", "("]
        places = [i + 3 for i in range(len(words) - 3) if words[i : i + 3] == named]
        if not places:  # it was a name, and no window
            return None
        first = places[-1]
    counts_rows = words[first] != ")" and any(t.text == "rows" for t in same_level(tokens, first))
    return first if function in _BY_PLACE or counts_rows else None


def mutants_of(query: str, columns: Sequence[str]) -> list[str]:
    """Return queries with one small mistake each. Some may be invalid, or mean the same."""
    mutants = (
        f"{query[:start]} {text} {query[end:]}"
        for start, end, text in _mistakes(tokens_of(query), [name.lower() for name in columns])
    )
    return list(dict.fromkeys(islice(mutants, _MAX_MUTANTS)))


def _mistakes(tokens: list[Token], columns: list[str]) -> Iterator[tuple[int, int, str]]:
    """Yield spans of the query, each with its replacement. The likeliest mistakes come first."""
    for index, token in enumerate(tokens[:-1]):
        if token.text in _OPTIONAL_CLAUSES:
            yield token.start, _end_before(_CLAUSE_ENDS, tokens, index), ""
        if token.text in _CONDITION_STARTS:
            end = _end_before(_CONDITION_ENDS, tokens, index)
            yield from ((token.end, end, truth) for truth in ("0", "1"))
        if token.text == "order":
            end = _end_before(_CLAUSE_ENDS, tokens, index)
            yield end, end, "DESC"
    for token in tokens:
        yield from ((token.start, token.end, other) for other in _MISTAKES.get(token.text, ()))
        if re.fullmatch(r"[0-9]{1,15}", token.text):
            yield from ((token.start, token.end, str(int(token.text) + by)) for by in (-1, 1))
    for token in tokens:
        if token.text in columns:
            others = (name for name in columns if name != token.text)
            yield from ((token.start, token.end, f"`{name}`") for name in others)


def _end_before(words: set[str], tokens: list[Token], first: int) -> int:
    """Return where the part that begins with this token ends, at the latest before these words."""
    last = tokens[first]
    for token in islice(same_level(tokens, first), 1, None):
        if token.text in words:
            break
        last = token
    return last.end
