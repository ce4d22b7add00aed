"""What keeps an induction task fair: inputs that really differ, and a hint that leaks nothing."""

import ast
import builtins
import keyword
import re
from collections.abc import Sequence
from contextlib import suppress

from azr.tasks.task import Task
from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_program
from azr_sandbox.values import fingerprint

_TOKEN = re.compile(r"\w+|\S")
_FIXED_WORDS = frozenset([*keyword.kwlist, *vars(builtins)])
_LEAST_TOKENS, _RUN, _SURELY_CODE_TOKENS = 3, 4, 6


def distinct_inputs(program: str, inputs: Sequence[str]) -> tuple[str, ...]:
    """Drop repeated inputs, judged by the values `f` reads: `'a'`, `"a"` and `x='a'` are one."""
    function, firsts = _entry(program), dict[object, str]()
    used = function and {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    for given in inputs:
        try:
            if used and (bound := _bound(function, given)) is not None:
                values = {name: read_value(v) for name, v in bound.items() if name in used}
                key = fingerprint({n: int(v) if v is bool(v) else v for n, v in values.items()})
            else:
                key = fingerprint(read_arguments(given))
        except ParseError:
            key = "".join(given.split())
        firsts.setdefault(key, given)
    return tuple(firsts.values())


def spelled_alike(program: str, inputs: Sequence[str]) -> tuple[str, ...]:
    """Make all inputs pass the same arguments, since the solver cannot know an unseen name."""
    calls = [parse_argument_list(given) for given in inputs]
    function = _entry(program)
    if not function or len({(len(c.args), *(k.arg for k in c.keywords)) for c in calls}) == 1:
        return tuple(inputs)
    bounds = [_bound(function, given) for given in inputs]
    if None in bounds:
        return tuple(inputs)
    named = {argument.arg for argument in function.args.kwonlyargs}
    return tuple(
        ", ".join(f"{name}={value}" if name in named else value for name, value in bound.items())
        for bound in bounds
        if bound is not None
    )


def leak_in(task: Task) -> str | None:
    """Return what the task's hint gives away, or None."""
    hint = task.message or ""
    if "".join(task.program.split()) in "".join(hint.split()) or _holds_code(hint, task.program):
        return "the program"
    shown = len(task.outputs) // 2
    hidden = set(task.outputs[shown:]) - set(task.outputs[:shown])
    told = [output for output in hidden if _mentions(hint, output)]
    if 2 * len(told) > len(hidden) and (len(told) > 1 or len(told[0]) > 3):
        return "the hidden outputs"
    return None


def quoted_share(text: str, program: str) -> float:
    """Return how much of the body of `f` the text holds, even in pieces or with other names."""

    def runs(source: str) -> list[tuple[str, ...]]:
        tokens = _masked(source, None)
        every = (tuple(tokens[n : n + _RUN]) for n in range(len(tokens) - _RUN + 1))
        return [run for run in every if re.search(r"[^\w,.']", "".join(run))]  # prose has no signs

    function = _entry(program)
    own = (
        [run for statement in function.body for run in runs(_source(statement))] if function else []
    )
    quoted = set(runs(text))
    return sum(run in quoted for run in own) / max(1, len(own))


def _entry(program: str) -> ast.FunctionDef | None:
    with suppress(ParseError):
        functions = (s for s in parse_program(program).body if isinstance(s, ast.FunctionDef))
        return {function.name: function for function in functions}.get("f")
    return None


def _bound(function: ast.FunctionDef | None, given: str) -> dict[str, str] | None:
    """Map each parameter, in order, to its value's source. Return None if the text cannot tell."""
    call = parse_argument_list(given)
    if function is None or (signature := function.args).vararg or signature.kwarg:
        return None
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    named = [parameter.arg for parameter in signature.kwonlyargs]
    defaults = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
    defaults |= {n: d for n, d in zip(named, signature.kw_defaults, strict=True) if d}
    passed = dict(zip(positional, call.args, strict=False))
    passed |= {argument.arg or "**": argument.value for argument in call.keywords}
    values = defaults | passed
    if values.keys() != {*positional, *named} or len(call.args) > len(positional):
        return None
    try:
        for name in values.keys() - passed.keys():
            read_value(ast.unparse(values[name]))  # a default may use the program's own names
        return {name: ast.unparse(values[name]) for name in (*positional, *named)}
    except (ValueError, RecursionError):
        return None


def masked_tokens(program: str) -> list[str]:
    """Tokenize, with `_` for each variable."""
    return _masked(program, None)


def _holds_code(hint: str, program: str) -> bool:
    """Whether the hint quotes a returned expression or the whole body, even with other names."""
    if not (function := _entry(program)):
        return False
    nodes = list(ast.walk(function))
    own = {n.id for n in nodes if isinstance(n, ast.Name)}
    pieces = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    # A guard's value is not the rule, so of several returns only the longest counts.
    returned = max(map(_source, pieces), key=len, default="")
    body = "\n".join(map(_source, function.body))
    for source in (returned, body):
        code = _masked(source, None)
        signs = sum(not token.isidentifier() and token != "," for token in code)
        if len(code) < _LEAST_TOKENS or not signs:
            continue
        # A short pattern such as `_ - _` would match prose, so there the names must look like ones.
        is_code = len(code) >= _SURELY_CODE_TOKENS or re.search(r"def \w+\(|lambda \w", hint)
        if f" {' '.join(code)} " in f" {' '.join(_masked(hint, None if is_code else own))} ":
            return True
    return False


def _source(node: ast.AST) -> str:
    with suppress(RecursionError, ValueError):
        return ast.unparse(node)
    return ""


def _masked(text: str, names: set[str] | None) -> list[str]:
    """Tokenize, with `_` for each variable. Given `names`, mask only those and single letters."""
    tokens, masked = _TOKEN.findall(text.replace('"', "'")), []
    for before, token in zip(["", *tokens], tokens, strict=False):
        is_variable = token.isidentifier() and token not in _FIXED_WORDS and before != "."
        is_named = names is None or token in names or len(token) == 1
        masked.append("_" if is_variable and is_named else token)
    return masked


def _mentions(hint: str, output: str) -> bool:
    if output in ("True", "False", "None"):
        return False
    text = output[1:-1] if output[0] in "'\"" and len(output) > 4 else output
    tokens, wanted = (" ".join(_TOKEN.findall(part.replace('"', "'"))) for part in (hint, text))
    return bool(wanted) and f" {wanted} " in f" {tokens} "
