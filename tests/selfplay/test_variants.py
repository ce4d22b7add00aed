import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.domains.python.fresh_inputs import other_inputs
from azr.domains.python.shape import shape_of
from azr.runs.alerts import MetricAlerts, alerts_of
from azr.tasks.remembering import remembering
from azr.tasks.task import Task
from azr_sandbox.literals import read_arguments
from azr_sandbox.values import render
from tests.helpers import kinds
from tests.selfplay.playing import Watched

(CODE_O,) = kinds(["code_o"])
leaves = st.integers(-99, 99) | st.text(max_size=5) | st.booleans() | st.floats() | st.binary()
values = st.recursive(
    leaves | st.sets(st.integers(), max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(st.text("a"), inner)
    ),
    max_leaves=6,
)


def others(given, seed):
    return other_inputs("def f(*x):\n    return '-'", given, 3, ("word",), seed)


@given(st.lists(values, min_size=1, max_size=3), st.integers())
def test_another_input_is_literal_and_keeps_its_types(arguments, seed):
    for text in others(", ".join(map(render, arguments)), seed):
        assert list(map(type, read_arguments(text)[0])) == list(map(type, arguments))


def test_a_deep_list_does_not_grow_without_bound():
    deep = "[1, " * 60 + "2" + "]" * 60
    assert max(len(text) for seed in range(10) for text in others(deep, seed)) < 20 * len(deep)


def judged_trivial(sandbox, program, given):
    task = CODE_O.verify(Task(program, (given,)), sandbox)
    return CODE_O.profile(task, sandbox).is_trivial


@pytest.mark.parametrize(
    ("body", "trivial"),
    [
        ("s[:]", True),
        ("s.lower()", False),
        ("'k'", True),
        ("len(s) < 99", True),
        ("s[::-1] + 'k'", False),
    ],
)
def test_what_a_trivial_rule_solves(sandbox, body, trivial):
    assert judged_trivial(sandbox, f"def f(s):\n    return {body}", "'sample'") == trivial


@pytest.mark.parametrize(
    "given", ["2.5", "None", "[]", "b'a'", "{}", "()", "set()", "''", "True", "1j", "-3", "inf"]
)
def test_a_constant_is_trivial_whatever_its_input(sandbox, given):
    assert judged_trivial(sandbox, "def f(x):\n    return 6 * 7", given)
    assert not judged_trivial(sandbox, "def f(x):\n    return [repr(x)]", given)


def test_a_program_without_input_is_trivial_only_if_it_computes_nothing(sandbox):
    assert judged_trivial(sandbox, "def f():\n    return 42", "")
    assert not judged_trivial(sandbox, "def f():\n    return 6 * 7", "")


def test_a_program_that_only_counts_its_calls_is_trivial(sandbox):
    assert judged_trivial(sandbox, "def f(x, seen=[]):\n    seen += [0]\n    return len(seen)", "5")


def test_an_endless_loop_on_other_inputs_costs_one_call_and_spoils_no_variant(sandbox):
    program = "def f(n):\n    k = 0\n    while n != 1:\n        n, k = n - 2, k + 1\n    return k"
    task, watched = CODE_O.verify(Task(program, ("9",)), sandbox), Watched(sandbox)
    variants = CODE_O.vary(task, 4, remembering(watched))
    assert [int(one.inputs[0]) % 2 for one in variants] == [1] * 4
    assert len({one.outputs for one in (task, *variants)}) == 5
    assert [name for name, _ in watched.calls] == ["study"]


def test_dead_code_is_not_novelty():
    plain = "def f(s):\n    return s[1:]"
    padded = "def g():\n    pass\ndef f(s):\n    unused = len(s)\n    return s[1:]\n    s.pop()"
    assert shape_of(padded) == shape_of(plain) != shape_of(padded.replace("s[1:]", "unused"))


@pytest.mark.parametrize(
    ("metric", "healthy", "collapsed", "word"),
    [
        ("propose/novelty", 0.4, 0.1, "Novelty"),
        ("propose/program_size", 20, 8, "shrinking"),
        ("propose/trivial", 0.2, 0.9, "trivial"),
        ("learner/entropy", 0.9, 0.1, "Entropy"),
    ],
)
def test_a_collapse_is_warned_of_once(metric, healthy, collapsed, word):
    rows, watch = [{metric: healthy}] * 20 + [{metric: collapsed}] * 20, MetricAlerts(40)
    (warning,) = [finding for row in rows for finding in watch.note(row)]
    assert word in warning and alerts_of(rows, 40)
    assert not alerts_of(rows[:20], 40) and not alerts_of(rows + rows[:20], 40)


def test_a_count_of_cut_off_proposals_is_not_read_as_a_share():
    assert not alerts_of([{"rejected/cut_off": 2, "propose/code_o/cut_off": 0.2}] * 8, 40)
    assert alerts_of([{"rejected/cut_off": 8, "propose/code_o/cut_off": 0.8}] * 8, 40)
