"""EvalPlus's own files, which hold inputs in place of tests. The reference gives the outputs."""

import ast
from contextlib import suppress
from typing import Any

from azr.data.records import Record
from azr.graders.code import Tests
from azr_sandbox.syntax import ParseError, parse_program

_TESTS = """
import copy, math

def close(got, expected):
    if isinstance(expected, list | tuple) and type(got) is type(expected):
        return len(got) == len(expected) and all(map(close, got, expected))
    tolerance = {atol} or (1e-6 if isinstance(expected, float) else 0)
    if tolerance and all(type(value) in (int, float) for value in (got, expected)):
        return math.isclose(got, expected, rel_tol=1e-7, abs_tol=tolerance)
    return got == expected

def check(candidate, inf=math.inf, nan=math.nan):
    reference = {{}}
    exec({reference!r}, reference)
    for arguments in {inputs}:
        expected = reference[{function!r}](*copy.deepcopy(arguments))
        got = candidate(*arguments)
        assert {comparison}

check({function})
"""
_EQUAL = "close(got, expected)"
_ROOT = "abs(sum(c * got**n for n, c in enumerate(arguments[0]))) <= {atol}"


def has_inputs(record: Record) -> bool:
    return record.get("plus_input") is not None


def tests_from_inputs(record: Record, reference: str) -> Tests:
    function, lists = record.text("entry_point"), record.select((), ("base_input", "plus_input"))
    inputs = [*lists.get("base_input", ()), *lists["plus_input"]]
    assertion = record.get("assertion") or ""
    if examples := _example_arguments(assertion, function):
        inputs = [_typed_like(arguments, examples) for arguments in inputs]
    atol = float(record.get("atol") or 0)
    source = _TESTS.format(
        atol=atol,
        reference=reference,
        inputs=repr(inputs),
        function=function,
        comparison=_comparison(assertion, function).format(atol=atol),
    )
    return Tests(source, function, reference)


def _comparison(assertion: str, function: str) -> str:
    """Choose how to compare results. The original assertions show where order or value is free."""
    if function == "find_zero":  # any root will do
        return _ROOT
    if f"set({function}(" in assertion:
        return "set(got) == set(expected)"
    if assertion and "==" not in assertion and "isclose" not in assertion:
        return "bool(got) == bool(expected)"
    return _EQUAL


def _example_arguments(assertion: str, function: str) -> list[list[Any]]:
    examples = []
    with suppress(ParseError):
        for node in ast.walk(parse_program(assertion)):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == function:
                with suppress(ValueError, TypeError):
                    examples.append(list(map(ast.literal_eval, node.args)))
    return examples


def _typed_like(value: Any, examples: list[Any]) -> Any:
    """Restore the tuples, sets and complex numbers that JSON lost, where the examples have them."""
    if isinstance(value, str) and examples and isinstance(examples[0], int | float | complex):
        for number in (float, complex):
            with suppress(ValueError):
                return number(value)
    if isinstance(value, dict):
        inner = [v for example in examples if isinstance(example, dict) for v in example.values()]
        return {key: _typed_like(part, inner) for key, part in value.items()}
    containers = [example for example in examples if isinstance(example, list | tuple | set)]
    if not (isinstance(value, list) and containers):
        return value
    parts = [_typed_like(part, _examples_at(place, containers)) for place, part in enumerate(value)]
    with suppress(TypeError):
        return type(containers[0])(parts)
    return parts


def _examples_at(place: int, containers: list[Any]) -> list[Any]:
    """Return the containers' members: first those at this index, and then all of them."""
    members = [list(container) for container in containers]
    return [m[place] for m in members if place < len(m)] + [part for m in members for part in m]
