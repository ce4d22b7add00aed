"""A call of a package as text: reading it, drawing others like it, and comparing results."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from random import Random

from azr.domains.library.runner import FIRST_ITEMS
from azr.domains.python.fresh_inputs import FreshInputs
from azr.domains.python.guessing import FUNCTIONS
from azr.errors import RejectedError
from azr_sandbox.literals import read_result, read_value
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_expression
from azr_sandbox.values import same

# The expressions that read an iterator out, by the runner's names for them.
_FORMS = {
    "first": f"list(islice({{}}, {FIRST_ITEMS}))",
    "nested": "[list(x) for x in {}]",
    "list": "list({})",
    "plain": "{}",
}
_LONGEST_CALL = 1000
_KEPT_FORMS = 0.7  # the share of redrawn texts that keep their punctuation and case
_INNER_ATTRIBUTES = ("_", "ag_", "cr_", "f_", "gi_", "tb_")
_DATE_PARTS = ((1950, 2050), (1, 12), (1, 28), (0, 23), (0, 59))


def bare_call(text: str) -> str:
    """Return a call as Python writes it, without what reads it out. Raises RejectedError."""
    try:
        tree = parse_expression(text.strip()[: _LONGEST_CALL + 1])
        written = ast.unparse(tree)
    except (ValueError, RecursionError):
        raise RejectedError.invalid("syntax", "the call does not parse") from None
    for node in ast.walk(tree):
        is_inner = isinstance(node, ast.Attribute) and node.attr.startswith(_INNER_ATTRIBUTES)
        if is_inner or isinstance(node, ast.NamedExpr) or len(text) > _LONGEST_CALL:
            raise RejectedError.invalid("forbidden", "the call is too long, or reaches inside")
    for before, _, after in (form.partition("{}") for form in _FORMS.values()):
        if written.startswith(before) and written.endswith(after):
            inside = written.removeprefix(before).removesuffix(after)
            with suppress(ParseError):
                if isinstance(parse_expression(inside), ast.Call):
                    return inside
    raise RejectedError.invalid("no_call", "the expression is not a call")


def read_out(call: str, form: str) -> str:
    """Return the expression whose value is the result that the runner wrote."""
    return _FORMS[form].format(call)


def functions_in(expression: str) -> list[str]:
    """Name what is called, the outermost first. A method of a new object is `Class.method`."""
    names = []
    for node in ast.walk(parse_expression(bare_call(expression))):
        match node:
            case ast.Call(ast.Name(name)):
                names.append(name)
            case ast.Call(ast.Attribute(ast.Call(ast.Name(owner)) | ast.Name(owner), method)):
                names.append(f"{owner}.{method}")
            case ast.Call():
                names.append("")
    return names


def opening_of(call: str) -> str:
    """Return a call up to its last argument list, such as `Version(1, 2).bump`."""
    tree = parse_expression(call)
    return ast.unparse(tree.func) if isinstance(tree, ast.Call) else call


def first_argument(call: str) -> str:
    tree = parse_expression(call)
    return ast.unparse(tree.args[0]) if isinstance(tree, ast.Call) and tree.args else ""


def gives_back_an_argument(call: str, result: str) -> bool:
    tree = parse_expression(call)
    return isinstance(tree, ast.Call) and result in map(ast.unparse, tree.args)


def redrawn(call: str, words: Sequence[str], random: Random) -> str:
    """Return the call with other arguments of the same types. Its options keep their texts."""
    tree, fresh = parse_expression(call), FreshInputs(words, (), random)

    def redraw(node: ast.Call) -> None:
        name = getattr(node.func, "id", "")
        if name in ("date", "datetime"):
            node.args = [ast.Constant(random.randint(*r)) for r in _DATE_PARTS[: len(node.args)]]
            return
        places = [n for n, argument in enumerate(node.args) if _is_literal(argument)]
        models = ", ".join(ast.unparse(node.args[n]) for n in places)
        for drawn in fresh.like(models, 1) if places and name != "islice" else ():
            for place, argument in zip(places, parse_argument_list(drawn).args, strict=True):
                node.args[place] = _in_its_form(node.args[place], words, random) or argument
        node.args = [_other_function(argument, random) for argument in node.args]
        for keyword in node.keywords:
            if type(getattr(keyword.value, "value", None)) is int:
                keyword.value = parse_expression(fresh.like(ast.unparse(keyword.value), 1)[0])

    for node in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        redraw(node)
    return ast.unparse(tree)


def same_result(right: str, given: str) -> bool:
    """Compare as values where both are literals, and else as expressions, without their modules."""
    with suppress(ParseError):
        return same(read_value(right), read_result(given))
    try:
        one, other = (ast.dump(_Unqualified().visit(parse_expression(t))) for t in (right, given))
    except (ValueError, RecursionError):
        return right.split() == given.split()
    return one == other


class _Unqualified(ast.NodeTransformer):
    """Turns `datetime.date(...)` into `date(...)`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Name):
            node.func = ast.Name(node.func.attr, ast.Load())
        return self.generic_visit(node)


def _is_literal(node: ast.expr) -> bool:
    with suppress(ParseError):
        read_value(ast.unparse(node))
        return True
    return False


def _in_its_form(node: ast.expr, words: Sequence[str], random: Random) -> ast.expr | None:
    """Redraw the digits and words of a text such as '1.2.3' or 'two_words', and keep the rest."""
    text = getattr(node, "value", None)
    if not isinstance(text, str) or len(text) < 2:
        return None
    if re.search("[a-z]", text) and random.random() >= _KEPT_FORMS:
        return None

    def other(match: re.Match[str]) -> str:
        if match[0].isdigit():
            return str(random.randrange(10))
        word = random.choice(words or [match[0]])
        return word.upper() if match[0].isupper() else word if match[0].islower() else word.title()

    return ast.Constant(re.sub(r"\d|[A-Z]?[a-z]+|[A-Z]{2,}", other, text))


def _other_function(node: ast.expr, random: Random) -> ast.expr:
    source = ast.unparse(node)
    for family in ((first, *others) for first, others in FUNCTIONS.items()):
        if source in family:
            return parse_expression(random.choice(family))
    return node
