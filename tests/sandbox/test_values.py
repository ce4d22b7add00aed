import math
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.syntax import ParseError
from azr_sandbox.values import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    NotPlainError,
    render,
    render_arguments,
    same,
)

scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.complex_numbers()
    | st.text(max_size=6)
    | st.binary(max_size=4)
)
keys = st.recursive(
    scalars, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=2), max_leaves=3
)
values = st.recursive(
    keys | st.builds(bytearray, st.binary(max_size=3)) | st.sets(keys, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(keys, inner, max_size=3)
    ),
    max_leaves=8,
)
# Few enough that two draws are often equal, or nearly so.
lookalikes = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, "1", None]),
    lambda inner: (
        st.lists(inner, max_size=1)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from([1, True, 1.0]), inner, max_size=1)
    ),
    max_leaves=2,
)
fragments = st.sampled_from(
    [
        *"()[]{},:=*-+.#'\"\\\n \0",
        "1",
        "2j",
        "1e999",
        "f",
        "x",
        "set",
        "frozenset",
        "float",
        "'inf'",
        "nan",
        "complex",
        "lambda",
        "\ud800",
    ]
)


@given(values)
def test_plain_data_survives_the_round_trip(value):
    assert same(read_value(render(value)), value)


@given(st.lists(values, max_size=2), st.dictionaries(st.sampled_from(["a", "key"]), values))
def test_arguments_survive_the_round_trip(args, kwargs):
    assert same(read_arguments(render_arguments(tuple(args), kwargs)), (tuple(args), kwargs))


@given(lookalikes, lookalikes)
def test_comparison_is_by_text_once_whole_floats_are_written_as_integers(left, right):
    assert same(left, right) == (repr(left).replace("1.0", "1") == repr(right).replace("1.0", "1"))


@given(st.lists(fragments, max_size=10).map("".join) | st.text(max_size=20))
def test_any_text_is_read_as_plain_data_or_refused(text):
    for read in (read_value, read_arguments):
        try:
            value = read(text)
        except ParseError:
            continue
        assert same(read_value(render(value)), value)


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        (2, 2.0, True),
        (0.0, -0.0, True),
        ([math.nan], [float("nan")], True),
        ({1: 2, 3: 4}, {3: 4, 1: 2.0}, True),
        ({8, 0}, {0, 8}, True),
        (True, 1, False),
        ({True}, {1}, False),
        ({(0,): 1}, {(False,): 1}, False),
        ([1], (1,), False),
        ({1}, frozenset({1}), False),
        ("a", b"a", False),
        (0.1 + 0.2, 0.3, False),
        ({}, set(), False),
        (2**53 + 1, float(2**53), False),
        (10**400, math.inf, False),
    ],
)
def test_comparison(left, right, equal):
    assert same(left, right) == same(right, left) == equal


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Counter("aa"), "{'a': 2}"),
        (defaultdict(list, a=[]), "{'a': []}"),
        (OrderedDict(b=1), "{'b': 1}"),
        (namedtuple("P", "x y")(1, 2), "(1, 2)"),
        ([np.int64(3), np.float32(0.5), np.True_], "[3, 0.5, True]"),
        ({"b", "a"}, "{'a', 'b'}"),
        (-math.inf, "-inf"),
        (set(), "set()"),
    ],
)
def test_relatives_of_plain_data_are_written_as_it(value, text):
    assert render(value) == text


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_what_is_not_plain_data_is_refused():
    cycle = []
    cycle.append(cycle)
    wide = [0] * 1000
    liars = [
        type("Liar", (base,), {"__eq__": lambda *_: True})()
        for base in (int, str, list, dict, tuple)
    ]
    huge = ["a" * MAX_CHARACTERS, 10**5000, nested(MAX_DEPTH + 1), [[[wide] * 1000] * 1000] * 1000]
    for value in [len, range(3), deque(), np.zeros(2), ..., cycle, *liars, *huge]:
        with pytest.raises(NotPlainError):
            render(value)
    assert read_value(render(nested(MAX_DEPTH))) == nested(MAX_DEPTH)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1,\n 2]", [1, 2]),
        ("7  # a guess", 7),
        ("  1, 'a'", (1, "a")),
        ("float('-inf')", -math.inf),
        ("math.inf", math.inf),
        ("set([1, 1])", {1}),
        ("frozenset({1})", frozenset({1})),
        ("(1-2j)", 1 - 2j),
    ],
)
def test_literal_answers(text, value):
    assert same(read_value(text), value)


@pytest.mark.parametrize(
    "text",
    [
        "7*7",
        "1+1",
        "f(7)",
        "x",
        "-True",
        "--1",
        "float('3')",
        "set('abc')",
        "list(range(3))",
        "dict(a=1)",
        "f'{1}'",
        "[*[1]]",
        "{**{}}",
        "{[1]}",
        "[n for n in (1,)]",
        "...",
        "'a'.upper()",
        "1 if 1 else 2",
        "(" * 5000 + ")" * 5000,
        "-" * 50_000 + "1",
        "1+" * 40_000 + "1j",
        "9" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_anything_that_computes_is_no_literal(text):
    for read in (read_value, read_arguments):
        with pytest.raises(ParseError):
            read(text)


@pytest.mark.parametrize(
    "text", ["0) or (1", "1)(2", "1).real(", "1) #", "*[1]", "**{}", "a=1, a=2"]
)
def test_an_argument_list_cannot_escape_its_parentheses(text):
    with pytest.raises(ParseError):
        read_arguments(text)


def test_reading_prints_no_warning(recwarn):
    assert read_value(r"'\d'") == "\\d"
    assert not recwarn
