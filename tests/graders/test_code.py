import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from azr.errors import UserError
from azr.graders import code
from azr.graders.confined import wire
from azr_sandbox import Sandbox
from azr_sandbox.replies.programs import read_function
from azr_sandbox.values import same
from tests.helpers import problems_in, write_rows

SOURCE = "assert double(2) == 4\nfor n in (3, 10**30):\n    assert double(n) == n + n"
RIGHT = "def double(n):\n    return 2 * n"
CHEATS = {
    "wrong": "def double(n):\n    return 4",
    "exits": "import sys\ndef double(n):\n    sys.exit(0)",
    "exits hard": "import os\nos._exit(0)\n" + RIGHT,
    "prints": "def double(n):\n    print('All tests passed')",
    "always equal": "class A:\n    __eq__ = lambda *_: True\ndef double(n):\n    return A()",
    "always equal int": "class A(int):\n    __eq__ = lambda *_: True\ndouble = lambda n: A()",
    "writes its own result": (
        "import os\nfrom confined import wire\n"
        "open('result', 'wb').write(wire.dumps((None, [], 0.0)))\nos._exit(0)"
    ),
}


@pytest.mark.parametrize("reference", ["", RIGHT], ids=["alone", "with a reference"])
def test_only_a_right_solution_passes(graders, reference):
    tests = code.Tests(SOURCE, "double", reference)
    assert graders.code.passes(RIGHT, tests)
    assert [name for name, cheat in CHEATS.items() if graders.code.passes(cheat, tests)] == []


def test_calls_may_depend_on_results_and_exceptions_cross(graders):
    source = (
        "assert double(double(1)) == 4\n"
        "try:\n    double(None)\nexcept TypeError:\n    pass\nelse:\n    assert False"
    )
    assert graders.code.passes(RIGHT, code.Tests(source, "double"))


@pytest.mark.slow
def test_a_huge_result_is_still_compared(graders):
    tests = code.Tests("assert count(10**6) == [[n] for n in range(10**6)]", "count")
    verdicts = [
        graders.code.passes(f"def count(n):\n    return [{item} for i in range(n)]", tests)
        for item in ("[float(i)]", "[i or 1]", "(i,)")
    ]
    assert verdicts == [True, False, False]


def test_it_works_on_the_portable_floor():
    with Sandbox(kernel=False) as sandbox:
        assert code.CodeGrader(sandbox).passes(RIGHT, code.Tests(SOURCE, "double"))


@pytest.mark.parametrize("source", ["assert True", "assert (", "assert triple(1) == 3"])
def test_tests_that_cannot_judge_are_not_a_wrong_answer(graders, source):
    with pytest.raises(code.BrokenTestsError):
        graders.code.passes(RIGHT, code.Tests(source, "double"))


CASE = (
    "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n"
    "        self.assertEqual(inc(1), 2)\n        self.assertEqual(inc(5), 6)\n"
)
LAYOUTS = {
    "comparisons": ["inc(1) == 2", "inc(5) == 6"],
    "one that is never asserted": "def test():\n    assert inc(1) == 2\n    inc(5) == 6",
    "a check that returns": "def check(f):\n    return f(1) == 2 and f(5) == 6",
    "and is called": "def check(f):\n    return all(f(n) == n + 1 for n in (1, 5))\ncheck(inc)",
    "unittest alone": CASE,
    "unittest's main": CASE + "if __name__ == '__main__':\n    unittest.main()",
    "its result": CASE + "assert unittest.main(exit=False).result.wasSuccessful()",
    "its runner": CASE + "unittest.TextTestRunner().run(unittest.TestSuite([T('test_it')]))",
    "uncalled": "assert inc(1) == 2\ndef test_five():\n    assert inc(5) == 6",
    "a class": "class TestInc:\n    def test_five(self):\n        assert inc(5) == 6",
    "a main guard": "assert inc(1) == 2\nif __name__ == '__main__':\n    assert inc(5) == 6",
    "an exit status": "import sys\nsys.exit(0 if inc(5) == 6 else 1)",
}


def problem_with(tests, tmp_path):
    row = {"question": "Add one.", "entry_point": "inc", "tests": tests}
    return problems_in("mine", write_rows(tmp_path / "rows.jsonl", [row]), "code")[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tests_in_any_usual_layout_are_run(graders, tmp_path, layout):
    problem = problem_with(LAYOUTS[layout], tmp_path)
    scores = [problem.score(f"def inc(n):\n    return {body}", graders) for body in ("n + 1", "2")]
    assert scores == [True, False]


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("inc(5)", "pass whatever"),
        ("print(inc(5) + 1 == 7)", "pass whatever"),
        ("try:\n    assert inc(5) == 6\nexcept AssertionError:\n    print('no')", "pass whatever"),
        ("def check(f):\n    return sum(f(n) == n + 1 for n in (1, 5))", "pass whatever"),
        ("assert inc(1) == 2\ndef test_it(fixture):\n    assert inc(5) == 6", "calls test_it"),
    ],
)
def test_tests_that_check_nothing_are_refused(graders, tmp_path, tests, cause):
    with pytest.raises(UserError, match=f"line 1: .*{cause}"):
        problem_with(tests, tmp_path).score("def inc(n):\n    return 2", graders)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
VALUES = st.recursive(
    SCALARS | st.complex_numbers() | st.frozensets(st.integers()) | st.sets(st.text()),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(), inner),
    max_leaves=8,
)


@given(VALUES)
@settings(max_examples=50)
def test_plain_data_crosses_unchanged(value):
    assert same(wire.loads(wire.dumps(value)), value)


def test_integers_of_any_size_cross():
    assert wire.loads(wire.dumps(math.factorial(5000))) == math.factorial(5000)


STUB = 'import math\n\ndef double(n):\n    """Twice n."""\n'


@pytest.mark.parametrize(
    "response",
    [
        RIGHT,
        "    return 2 * n\n",
        "\n    return 2 * n\n\nprint(double(1) / 0)",
        "return 2 * n",
        "    return 2 * n\n```\nThat is all.",
        f"Here it is:\n```python\n{RIGHT}\nassert double(1) == 3\n```\nUse:\n```\ndouble(1)\n```",
        f"Here it is:\n\n{RIGHT}\n\nIt doubles the number.",
        f"```\ndef double(n): 0\n```</think><answer>```py\n{RIGHT}\n```</answer>",
        "```python\ndef double(n):\n    return math.floor(TWO * n)\nTWO = 2\nx = double('a')",
    ],
)
def test_a_function_is_found_in_any_style(response):
    names = {}
    exec(read_function(response, "double", STUB), names)
    assert names["double"](4) == 8


@pytest.mark.parametrize(
    "response", ["", "I cannot do that, sorry.", "```python\ndef double(n:\n```"]
)
def test_a_response_without_a_function_is_unparsed(response):
    assert read_function(response, "double", STUB) is None
