"""Other inputs like a task's own, made by changing its constants. No model takes part."""

import ast
import string
from collections.abc import Iterable, Sequence
from random import Random

from azr_sandbox.syntax import parse_argument_list

_LONGEST_TEXT = 16  # unless the original is longer
_MAX_NEW_NODES = 400  # that one input may gain. Without a bound, nested lists grow exponentially


def mutated(
    arguments: str, own: Sequence[str], borrowed: Sequence[str], random: Random, wide: bool = False
) -> str:
    """Return the argument list with its constants changed. Only `None` may change its type.

    Texts are taken from the program's `own` and from `borrowed` ones. With `wide`, numbers range
    further from the original.
    """
    try:
        call = _Mutator(own, borrowed, random, wide).visit(parse_argument_list(arguments))
        return ast.unparse(call)[2:-1]
    except (RecursionError, ValueError, OverflowError):
        return arguments


def texts_in(trees: Iterable[ast.AST]) -> list[str]:
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [
        n.value for n in nodes if isinstance(n.value, str) and 0 < len(n.value) <= _LONGEST_TEXT
    ]


class _Mutator(ast.NodeVisitor):
    """Changes an input's constants. Each `visit_` method leaves the node it was given unchanged."""

    def __init__(
        self, own: Sequence[str], borrowed: Sequence[str], random: Random, wide: bool
    ) -> None:
        self._own, self._borrowed, self._random, self._wide = own, borrowed, random, wide
        self._room = _MAX_NEW_NODES

    def generic_visit(self, node: ast.AST) -> ast.AST:
        def changed(part: object) -> object:
            if isinstance(part, list):
                return list(map(changed, part))
            return self.visit(part) if isinstance(part, ast.AST) else part

        return type(node)(**{name: changed(part) for name, part in ast.iter_fields(node)})

    def visit_List(self, node: ast.List) -> ast.AST:
        return ast.List(self._members(node.elts), ast.Load())

    def visit_Set(self, node: ast.Set) -> ast.AST:
        return ast.Set(self._members(node.elts))

    def visit_Tuple(self, node: ast.Tuple) -> ast.AST:
        """Keep a tuple's length, since a program may unpack it."""
        return self.generic_visit(node) if node.elts else ast.Tuple(self._members([]), ast.Load())

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        """Keep most of a dict's keys, since a program may look them up."""
        if not node.keys:
            values = self._members([])
            return ast.Dict([ast.Constant(self._text("key")) for _ in values], values)
        keys = [self.visit(k) if k and self._random.random() < 0.3 else k for k in node.keys]
        return ast.Dict(keys, list(map(self.visit, node.values)))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", None)
        if name in ("set", "frozenset") and not node.args:
            return ast.Call(node.func, [ast.List(self._members([]), ast.Load())], [])
        return (
            self.visit_Constant(ast.Constant(1.0)) if name == "float" else self.generic_visit(node)
        )

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self.visit_Constant(ast.Constant(1.0)) if node.id in ("inf", "nan") else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        random, reach = self._random, 40 if self._wide else 4
        match value := node.value:
            case bool():
                return ast.Constant(random.random() < 0.5)
            case int():
                return ast.Constant(random.randint(0, value + reach))
            case float():
                return ast.Constant(round(random.uniform(0, min(value, 1e300) + reach), 1))
            case complex():
                return ast.Constant(random.randint(0, reach) * 1j)
            case str():
                return ast.Constant(self._text(value)[: max(len(value), _LONGEST_TEXT)])
            case bytes():
                return ast.Constant(self._text(value.decode("latin-1")).encode("latin-1", "ignore"))
            case None:
                others: list[int | str | None] = [None, random.randint(0, 9), self._text("ab")]
                return ast.Constant(random.choice(others))
        return node

    def _members(self, members: list[ast.expr]) -> list[ast.expr]:
        if not members:
            firsts: list[int | str] = [5, 5, 5, "ab"]
            sample = ast.Constant(self._random.choice(firsts))
            return [self.visit(sample) for _ in range(self._random.randint(1, 3))]
        size = max(1, len(members) + self._random.randint(-1, 1))
        drawn = [self._random.choice(members) for _ in range(size)]
        if self._room > 0:
            self._room -= max(0, sum(map(_size, drawn)) - sum(map(_size, members)))
        return list(map(self.visit, drawn if self._room > 0 else members))

    def _text(self, text: str) -> str:
        random = self._random
        if len(text) == 1:
            return random.choice(random.choice([*self._own, text, string.ascii_lowercase]))
        if self._borrowed and random.random() < 0.8:
            text = random.choice(self._borrowed)
        at = random.randint(0, len(text))
        inserted = random.choice(self._own or string.ascii_lowercase)
        edits = (text, text[:at] + inserted + text[at:], text[: at + 1], text.title())
        return random.choices(edits, (4, 3, 2, 1))[0]


def _size(node: ast.AST) -> int:
    return sum(1 for _ in ast.walk(node))
