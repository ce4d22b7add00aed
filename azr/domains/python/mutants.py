"""Mutants of a program, and the inputs that tell them from it."""

import ast
from collections.abc import Iterator, Sequence
from copy import deepcopy
from random import Random
from typing import Any

from azr_sandbox import Verifier
from azr_sandbox.study import Findings, Study
from azr_sandbox.syntax import parse_program

_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Add: (ast.Sub, ast.Mult), ast.Sub: (ast.Add,), ast.Mult: (ast.Add, ast.FloorDiv),
    ast.FloorDiv: (ast.Mod, ast.Mult), ast.Div: (ast.Mult,), ast.Mod: (ast.FloorDiv,),
    ast.Pow: (ast.Mult,), ast.Lt: (ast.LtE, ast.Gt), ast.LtE: (ast.Lt, ast.GtE),
    ast.Gt: (ast.GtE, ast.Lt), ast.GtE: (ast.Gt, ast.LtE), ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,), ast.In: (ast.NotIn,), ast.NotIn: (ast.In,), ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}  # fmt: skip
_CONFUSED = """
    upper lower title, min max sum len, any all, find rfind count, lstrip rstrip strip, ljust rjust,
    startswith endswith, keys values, isupper islower, isalpha isdigit, sorted list, append extend,
    removeprefix removesuffix, sort reverse, capitalize swapcase
"""
_FAMILIES = {name: names.split() for names in _CONFUSED.split(",") for name in names.split()}
_MOST_NODES = 400  # that are mutated, since each mutant is a copy of the program
_LONG_OUTPUT = 48  # characters


def mutants_of(program: str, count: int, random: Random) -> list[str]:
    """Return up to `count` programs that each differ from this one in one place."""
    tree = parse_program(program)
    nodes = list(ast.walk(tree))[:_MOST_NODES]
    changes = [(place, *change) for place, node in enumerate(nodes) for change in _changes(node)]
    mutants = []
    for place, field, value in random.sample(changes, min(count, len(changes))):
        setattr(list(ast.walk(mutant := deepcopy(tree)))[place], field, value)
        mutants.append(ast.unparse(mutant))
    return list(dict.fromkeys(mutants))


def spoiled_by(wrong: str, findings: Findings, verifier: Verifier) -> list[str]:
    """Return the inputs, of those that the right program ran on, on which this one differs."""
    right = {t.input: t.outcome for t in (findings.own, *findings.others) if t.returned}
    if not right:
        return []
    first, *others = right
    found = verifier.study(Study(wrong, first, tuple(others), profile=False))
    outcomes = {trial.input: trial.outcome for trial in (found.own, *found.others)}
    return [given for given, outcome in right.items() if outcomes.get(given) != outcome]


def hidden_tests(
    findings: Findings, mutants: Sequence[str], count: int, verifier: Verifier
) -> list[str]:
    """Choose inputs that kill every mutant that can be killed, and fill up with telling ones."""
    trials = [trial for trial in (*findings.others, findings.own) if trial.returned]
    inputs = [trial.input for trial in sorted(trials, key=lambda t: t.length > _LONG_OUTPUT)]
    alive = [set(killers) for m in mutants if (killers := spoiled_by(m, findings, verifier))]
    chosen = []
    while alive:
        chosen.append(max(inputs, key=lambda given: sum(given in killers for killers in alive)))
        alive = [killers for killers in alive if chosen[-1] not in killers]
    return list(dict.fromkeys([*chosen, *inputs]))[: max(count, len(chosen))]


def _changes(node: ast.AST) -> Iterator[tuple[str, Any]]:
    """Yield each field of the node with a value that is slightly wrong."""
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op):
            yield from (("op", other()) for other in _OPERATORS.get(type(op), ()))
        case ast.Compare(ops=[op]):
            yield from (("ops", [other()]) for other in _OPERATORS.get(type(op), ()))
        case ast.Constant(bool(flag)):
            yield "value", not flag
        case ast.Constant(int(number)) if number < 10**9:
            yield from (("value", other) for other in (number + 1, number - 1) if other >= 0)
        case ast.Constant(str(text)):
            yield "value", text[:-1] if len(text) > 1 else "_" if text == " " else " "
        case ast.Attribute(attr=name):
            yield from (("attr", other) for other in _FAMILIES.get(name, ()) if other != name)
        case ast.Call(ast.Name(name)):
            others = (other for other in _FAMILIES.get(name, ()) if other != name)
            yield from (("func", ast.Name(other, ast.Load())) for other in others)
        case ast.Slice(lower, upper, step) if (lower or upper) and not step:
            yield ("lower" if lower else "upper"), None
    if isinstance(node, ast.If | ast.IfExp):
        yield "test", ast.UnaryOp(ast.Not(), node.test)
    if isinstance(body := getattr(node, "body", None), list) and not isinstance(node, ast.Module):
        yield from (("body", body[:n] + body[n + 1 :]) for n in range(len(body) - 1))
