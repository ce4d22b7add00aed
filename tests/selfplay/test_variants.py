import asyncio
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.config.schema import BufferConfig
from azr.runs.findings import Watch, findings_of
from azr.selfplay.buffer import Buffer
from azr.selfplay.variants import Varier, changed, is_trivial
from azr.tasks.source import shape_of
from azr.tasks.task import Task
from azr_sandbox.literals import read_arguments
from tests.helpers import kinds

leaves = st.integers(0, 99) | st.text(max_size=5) | st.booleans() | st.none()
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3), max_leaves=6)


@given(st.lists(values, min_size=1, max_size=3), st.integers())
def test_a_changed_input_is_literal_and_keeps_its_types(arguments, seed):
    text = changed(", ".join(map(repr, arguments)), ["-"], ["word"], Random(seed))
    assert list(map(type, read_arguments(text)[0])) == list(map(type, arguments))


@pytest.mark.parametrize(
    ("body", "trivial"),
    [("s.lower()", True), ("'k'", True), ("len(s) < 99", True), ("s[::-1] + 'k'", False)],
)
def test_what_a_trivial_rule_solves(sandbox, body, trivial):
    (kind,) = kinds(["code_o"])
    task = kind.verify(Task(f"def f(s):\n    return {body}", ("'sample'",)), sandbox)
    donor = Task("", ("'other words', 'Third'",))
    variants = asyncio.run(Varier([[donor]], sandbox, 0).variants(kind, task, 4))
    assert len({one.inputs for one in (task, *variants)}) >= 4
    assert is_trivial(task, variants) == trivial


def test_dead_code_is_not_novelty():
    plain = "def f(s):\n    return s[1:]"
    padded = "def g():\n    pass\ndef f(s):\n    unused = len(s)\n    return s[1:]\n    s.pop()"
    assert shape_of(padded) == shape_of(plain) != shape_of(padded.replace("s[1:]", "unused"))


def test_a_shape_stays_known_after_it_has_left_the_buffer():
    buffer = Buffer(kinds(["code_o"])[0], BufferConfig(size=1, max_per_shape=1))
    for body in ("~~x + 1", "~~~x"):
        buffer.add(Task(f"def f(x):\n    return {body}", ("0",), ("1",)))
    assert buffer.refusal(Task("def f(y):\n    return ~~y + 2", ("0",), ("2",))) == "repeated_shape"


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
    rows, watch = [{metric: healthy}] * 20 + [{metric: collapsed}] * 20, Watch()
    (warning,) = [finding for row in rows for finding in watch.note(row)]
    assert word in warning and findings_of(rows)
    assert not findings_of(rows[:20]) and not findings_of(rows + rows[:20])


def test_a_count_of_cut_off_proposals_is_not_read_as_a_share():
    assert not findings_of([{"rejected/cut_off": 2, "propose/code_o/cut_off": 0.2}] * 8)
    assert findings_of([{"rejected/cut_off": 8, "propose/code_o/cut_off": 0.8}] * 8)
