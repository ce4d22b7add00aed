"""The generator's grammar: typed operations, and the values that they start from.

In an operation, X is the value so far and OUT is a new variable. N, K, C, D, S and SEP are
constants. An operation of several lines is a block of statements, and its last line is its value.
"""

from collections.abc import Callable
from random import Random

TEXT, WORDS, NUMBERS, NUMBER, TABLE = "text", "words", "numbers", "number", "table"

OPERATIONS: dict[tuple[str, str], list[str]] = {
    (TEXT, TEXT): [
        "X.upper()", "X.lower()", "X.title()", "X.capitalize()", "X.swapcase()", "X.strip(C)",
        "X.lstrip(C)", "X.rstrip(C)", "X.replace(C, D)", "X[::-1]", "X[N:]", "X[:N]", "X[:-N]",
        "X[-N:]", "X[1:-1]", "X[::2]", "X + S", "S + X", "X * 2", "X + X[0]", "X[-1] + X",
        "X[N:] + X[:N]", "X.zfill(K)", "X.ljust(K, C)", "X.rjust(K, C)", "SEP.join(X)",
        "X.partition(C)[0]", "X.removeprefix(C)", "''.join(sorted(X))", "max(X)",
        "''.join(c for c in X if c != C)", "''.join(c for c in X if c.isalpha())",
        "X if len(X) > K else X + S", "X[1:] if X.startswith(C) else X + C",
        "if C in X:\n    X = X.replace(C, D)\nelse:\n    X += D\nX",
        "if len(X) % 2 == 0:\n    X = X.upper()\nX",
        "OUT = ''\nfor c in X:\n    OUT = c + OUT\nOUT",
        "OUT = ''\nfor c in X:\n    if c not in OUT:\n        OUT += c\nOUT",
        "OUT = ''\nfor c in X:\n    OUT += c * 2\nOUT",
        "while len(X) < K:\n    X += C\nX",
    ],
    (TEXT, WORDS): ["X.split()", "X.split(C)", "list(X)", "sorted(X)", "[X, S]", "[X[:N], X[N:]]"],
    (TEXT, NUMBER): [
        "len(X)", "X.count(C)", "X.find(C)", "X.rfind(C)", "len(set(X))",
        "OUT = 0\nfor c in X:\n    if c in 'aeiou':\n        OUT += 1\nOUT",
    ],
    (TEXT, TABLE): [
        "{X: len(X)}", "dict.fromkeys(X, N)", "{c: X.count(c) for c in X}",
        "OUT = {}\nfor i, c in enumerate(X):\n    OUT[c] = i\nOUT",
    ],
    (WORDS, WORDS): [
        "X[::-1]", "X[1:]", "X[:N]", "sorted(X)", "X + [S]", "sorted(X, key=len)",
        "[w.upper() for w in X]", "[w + S for w in X]", "[w[:N] for w in X]",
        "[w for w in X if C in w]", "[w for w in X if len(w) > 3]",
        "X.append(S)\nX", "X.insert(N, S)\nX", "X.pop()\nX",
    ],
    (WORDS, TEXT): [
        "SEP.join(X)", "X[0]", "X[-1]", "max(X, key=len)", "min(X)", "X[0] + X[-1]",
        "OUT = ''\nfor w in X:\n    OUT += w[:1]\nOUT",
    ],
    (WORDS, NUMBERS): ["[len(w) for w in X]", "[w.count(C) for w in X]"],
    (WORDS, NUMBER): ["len(X)", "sum(len(w) for w in X)"],
    (WORDS, TABLE): [
        "{w: len(w) for w in X}", "dict.fromkeys(X, N)",
        "OUT = {}\nfor w in X:\n    OUT[w[:1]] = OUT.get(w[:1], 0) + 1\nOUT",
    ],
    (NUMBERS, NUMBERS): [
        "X[::-1]", "X[N:]", "X[:N]", "X[:-1]", "X[::2]", "sorted(X)", "sorted(X, reverse=True)",
        "sorted(set(X))", "X + [K]", "[K] + X", "X * 2", "X[1:] + X[:1]", "[min(X), max(X)]",
        "[v + N for v in X]", "[v * 2 for v in X]", "[-v for v in X]", "[v % K for v in X]",
        "[v for v in X if v > K]", "[v for v in X if v % 2 == 0]", "[v for v in X if v != K]",
        "X.append(K)\nX", "X.insert(N, K)\nX", "X.pop()\nX", "X.pop(0)\nX", "X.reverse()\nX",
        "X.sort()\nX", "X.extend([N, K])\nX", "X[0] = K\nX", "X.remove(max(X))\nX",
        "X[0], X[-1] = X[-1], X[0]\nX",
        "if K in X:\n    X.remove(K)\nelse:\n    X.append(K)\nX",
        "OUT = []\nfor v in X:\n    if v not in OUT:\n        OUT.append(v)\nOUT",
        "OUT = []\nfor v in X:\n    OUT.append(v + len(OUT))\nOUT",
        "for i in range(len(X)):\n    X[i] += N\nX",
        "while len(X) > N:\n    X.pop()\nX",
    ],
    (NUMBERS, NUMBER): [
        "sum(X)", "max(X)", "min(X)", "len(X)", "X[0]", "X[-1]", "X.count(K)", "X[0] + X[-1]",
        "max(X) - min(X)", "X.index(max(X))",
        "OUT = 0\nfor v in X:\n    if v > K:\n        OUT += v\nOUT",
    ],
    (NUMBERS, WORDS): ["[str(v) for v in X]"],
    (NUMBERS, TEXT): ["SEP.join(map(str, X))"],
    (NUMBER, NUMBER): [
        "X + K", "X - K", "X * N", "X // 2", "X % K", "K - X", "X * X", "abs(X - K)", "max(X, K)",
        "min(X, K)", "X + N if X > K else X - N",
        "if X % 2 == 0:\n    X //= 2\nelse:\n    X += K\nX",
        "OUT = 0\nfor i in range(X % 5):\n    OUT += i + N\nOUT",
        "while X > K:\n    X -= K\nX",
    ],
    (NUMBER, TEXT): ["str(X)", "C * (X % 5)", "S + str(X)"],
    (NUMBER, NUMBERS): ["[X] * N", "[X, X + K]", "list(range(X, X + N))", "list(divmod(X, K))"],
    (TABLE, TABLE): [
        "{k: v + N for k, v in X.items()}", "{k.upper(): v for k, v in X.items()}",
        "{k: v for k, v in X.items() if v > N}", "{**X, C: K}", "X[C] = K\nX",
        "X.pop(C, None)\nX", "X.setdefault(C, N)\nX", "X.update({S: N})\nX", "X.popitem()\nX",
        "for k in X:\n    X[k] *= 2\nX",
        "if C in X:\n    X[C] += N\nelse:\n    X[C] = 0\nX",
    ],
    (TABLE, WORDS): ["list(X)", "sorted(X)", "[k for k in X if X[k] > N]"],
    (TABLE, NUMBERS): ["list(X.values())", "sorted(X.values())"],
    (TABLE, NUMBER): ["len(X)", "sum(X.values())", "X.get(C, 0)", "max(X.values())"],
    (TABLE, TEXT): ["max(X, key=X.get)", "SEP.join(X)"],
}  # fmt: skip

VARIABLES = {
    TEXT: ["text", "s", "word", "line", "name", "string"],
    WORDS: ["words", "parts", "names", "tokens", "pieces"],
    NUMBERS: ["nums", "values", "lst", "arr", "numbers"],
    NUMBER: ["n", "x", "total", "count", "num"],
    TABLE: ["d", "table", "counts", "data", "scores"],
}

_VOCABULARY = """
    apple ant arm banana bear bird blue boat book cake cat city code cold corn day desk dog door
    east egg end fire fish fox frog game gold green hand hat hello hill home ice ink jam key king
    lake lamp leaf lemon level lion map milk moon nest night note oak open orange owl paper pear pen
    rain red river road rose salt sand sea seed ship snow star stone sun table tea test tiger time
    tree water wind wolf wood world year zero
""".split()  # noqa: SIM905


def _text(random: Random) -> str:
    word, other = random.sample(_VOCABULARY, 2)
    letters = "".join(random.choices("abcdeost", k=random.randint(2, 5)))
    mixed = [f"{word} {other}", word.title(), word.upper(), f"{word}{random.randint(0, 99)}"]
    return random.choice([word, word, word, letters, *mixed])


def _table(random: Random) -> dict[str, int]:
    keys = random.sample(random.choice(["abcde", _VOCABULARY]), random.randint(1, 3))
    return {key: random.randint(0, 9) for key in keys}


VALUES: dict[str, Callable[[Random], object]] = {
    TEXT: _text,
    WORDS: lambda random: random.sample(_VOCABULARY, random.randint(2, 3)),
    NUMBERS: lambda random: random.choices(range(10), k=random.randint(2, 4)),
    NUMBER: lambda random: random.randint(0, 20),
    TABLE: _table,
}

# Each constant's name when it is made a parameter, and how its value is drawn.
CONSTANTS: dict[str, tuple[str, Callable[[Random], object]]] = {
    "N": ("size", lambda random: random.randint(1, 3)),
    "K": ("limit", lambda random: random.randint(2, 8)),
    "C": ("char", lambda random: random.choice("aaeeobcdlnrst")),
    "D": ("new", lambda random: random.choice("xyz-*_")),
    "S": ("extra", lambda random: random.choice(["!", "s", "ed", "ab", "x", "up", "go", "1", "?"])),
    "SEP": ("sep", lambda random: random.choice(["", " ", "-", ",", "_", "."])),
}
