import pytest

from azr.domains.python.shape import ingredients_hint, shape_of
from azr.domains.python.source import with_entry_named_f

PROGRAM = "def f(text):\n    n = len(text) + 1\n    return text.upper()[:n]"


def test_a_shape_ignores_names_constants_and_decoration():
    disguised = (
        'import math\ndef f(s: str) -> str:\n    "Doc."\n'
        "    k: int = len(s) + -5  # c\n    pass\n    return s.upper()[:k]"
    )
    assert shape_of(disguised) == shape_of(PROGRAM)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("upper", "lower"),
        ("len", "max"),
        ("+", "-"),
        ("[:n]", "[n]"),
    ],
)
def test_a_shape_sees_structure_methods_and_builtins(old, new):
    assert shape_of(PROGRAM.replace(old, new)) != shape_of(PROGRAM)


def test_a_hint_names_the_ingredients():
    assert ingredients_hint(PROGRAM) == "Uses +, len, slicing, upper"


def test_renaming_the_entry_leaves_other_text_alone():
    program = "def go(n):  # go on\n    return 'é go' + go(n - 1) if n else x.go"
    assert (
        with_entry_named_f(program)
        == "def f(n):  # go on\n    return 'é go' + f(n - 1) if n else x.go"
    )
    with_helper = "def helper(x):\n    return x\ndef f(x):\n    return helper(x)"
    assert with_entry_named_f(with_helper) == with_helper
