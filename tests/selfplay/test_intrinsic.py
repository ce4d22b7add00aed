"""Each expected value is worked out in the comment beside it."""

from math import log2
from types import SimpleNamespace

import pytest

from azr.config.schema import IntrinsicConfig
from azr.domains.python.terms import Complexity, EditDistance, Halstead
from azr.selfplay.archive import Archive
from azr.selfplay.intrinsic import IntrinsicRewards
from azr.tasks.brief import Brief
from azr.tasks.task import Task
from tests.helpers import kinds

NESTED = "def f(a):\n    for x in a:\n        if x and a:\n            return x\n    return 0"


def complexity(program):
    return Complexity("complexity", IntrinsicConfig()).of(program, [])


def halstead(program):
    return Halstead("halstead", IntrinsicConfig()).of(program, [])


edit_distance = EditDistance("edit_distance", IntrinsicConfig()).of


def rewards(*terms, **config):
    return IntrinsicRewards(IntrinsicConfig(list(terms), **config), Archive(kinds(), 1))


def measured(intrinsic, kind, task):
    commission = SimpleNamespace(brief=Brief())
    return intrinsic.measure(SimpleNamespace(kind=kind, task=task, commission=commission))


def test_complexity():
    # The loop 1, the branch 1 and 1 more for its nesting, the `and` 1.
    assert complexity(NESTED) == pytest.approx(4 / 15)
    assert complexity("def f(a):\n    return a") == 0


def test_halstead():
    # One operator and two operands, each used once: volume 3 log2(3), difficulty 1/2, no branch.
    volume = 3 * log2(3)
    expected = 0.5 * volume / 2 / 10_000 + 0.3 * 1 / 10 + 0.2 * volume / 500
    assert halstead("def f(a, b):\n    return a + b") == round(expected, 3) == 0.032
    # The same counts, and three branches: the loop, the `if` and the `and`.
    assert halstead(NESTED) == round(expected + 0.3 * 3 / 10, 3)


def test_edit_distance():
    # `1` and `2` are written as this text, and differ in one character.
    text = (
        '{\n  "body": [\n    {\n      "type": "Expr",\n      "value": {\n        "kind": null,\n'
        '        "type": "Constant",\n        "value": 1\n      }\n    }\n  ],\n'
        '  "type": "Module",\n  "type_ignores": []\n}'
    )
    assert edit_distance("1", ["2"]) == pytest.approx(1 / len(text))
    assert edit_distance("1", ["2", "(1)  # the same"]) == pytest.approx(0.5 / len(text))
    assert edit_distance("1", []) == 0


def giving(*outputs):
    return Task(NESTED, ("0",) * len(outputs), outputs)


@pytest.mark.parametrize(
    ("outputs", "flat", "hierarchical"),
    [
        (["1"], 1 - 2 / 4, ((1 - 3 / 4) + (1 - 2 / 3)) / 2),
        (["7"], 1, ((1 - 3 / 4) + 1) / 2),
        (["[]"], 1, 1),
        (["2", "'a'"], 1 - 1 / 4, ((1 / 4 + 2 / 3) / 2 + (3 / 4 + 0) / 2) / 2),
    ],
)
def test_answer_diversity(outputs, flat, hierarchical):
    seen = rewards("diversity")
    seen.note("code_o", giving("1", "1", "2", "'a'"))
    for is_deep, expected in ((False, flat), (True, hierarchical)):
        restored = rewards("diversity", hierarchical=is_deep)
        restored.load_state_dict(seen.state_dict())
        raw = measured(restored, "code_o", giving(*outputs))
        assert raw == pytest.approx({"diversity": expected})


def test_code_f_shares_its_counts_with_the_other_kinds():
    intrinsic = rewards("complexity", "input_diversity", "output_diversity")
    intrinsic.note("code_i", Task(NESTED, ("1",), ("5",)))
    intrinsic.note("code_o", Task(NESTED, ("2",), ("6",)))
    # Of the inputs only 1 was counted, and of the outputs only 6: each is (0 + 1 + 1) / 3.
    raw = measured(intrinsic, "code_f", Task(NESTED, ("1", "2", "3"), ("5", "6", "7"), ""))
    assert raw == pytest.approx({"input_diversity": 2 / 3, "output_diversity": 2 / 3})


@pytest.mark.parametrize(
    ("combine", "expected"),
    # The terms are 0.5 * 0.4 = 0.2 and min(2 * 0.9, 0.5) = 0.5. The third is not of this kind.
    [("sum", 1.45), ("multiply", 0.075), ("sum_multiply", 0.85), ("multiply_sum", 0.525)],
)
def test_combining(combine, expected):
    terms = ["complexity", "diversity", "input_diversity"]
    intrinsic = rewards(*terms, coefs=[0.5, 2, 1], combine=combine)
    raw = {"complexity": 0.4, "halstead": 9, "diversity": 0.9}
    assert intrinsic.combine(0.75, raw) == pytest.approx(expected)
    assert rewards(combine=combine).combine(0.75, raw) == 0.75


def test_a_composite_is_measured_with_or_without_its_parts():
    own = "def f(a):\n    return g_0(a)"
    task = Task(f"{NESTED.replace('def f', 'def g_0')}\n\n{own}", ("[]",), ("0",), own_part=own)
    raws = [measured(rewards("complexity", own_part=o), "code_o", task) for o in (True, False)]
    assert [raw["complexity"] for raw in raws] == pytest.approx([0, 4 / 15])
