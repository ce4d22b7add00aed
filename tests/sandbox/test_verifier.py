"""Each kind of fault beyond the listed cases, and the ordinary programs that must still run."""

import json
from textwrap import dedent

import psutil
import pytest

from azr_sandbox import Sandbox
from azr_sandbox.literals import read_value
from azr_sandbox.values import same
from azr_sandbox.worker.imports import PURE_MODULES
from tests.helpers import shared

SQUARE = "def f(x):\n    return x * x"
# The `os` module's names, reached without an import.
OS = "[c for c in object.__subclasses__() if c.__name__ == '_wrap_close'][0].__init__.__globals__"


def returning(expression, imports=""):
    return f"{f'import {imports}' if imports else ''}\ndef f(x):\n    return {expression}"


def run(verifier, program, given="1"):
    return verifier.grade({"kind": "run", "program": program, "input": given})


ORDINARY = [
    (returning("collections.Counter('aab').most_common(1)", "collections"), "[('a', 2)]"),
    (returning("collections.namedtuple('P', 'a b')(x, 2)", "collections"), "(1, 2)"),
    (returning("re.sub(r'(\\d)', r'<\\1>', 'a1\\N{BULLET}')", "re"), "'a<1>•'"),
    (
        returning("'é'.encode('utf-16-le').hex(), 'é'.encode('cp1252'), '\\N{BULLET}'"),
        "('e900', b'\\xe9', '•')",
    ),
    (
        returning(
            "str(fractions.Fraction(1, 3) + x), str(decimal.Decimal(1) / 8)", "fractions, decimal"
        ),
        "('4/3', '0.125')",
    ),
    (
        returning("statistics.mean([1, 2]), json.dumps({'a': x})", "statistics, json"),
        "(1.5, '{\"a\": 1}')",
    ),
    (
        returning(
            "datetime.datetime.strptime('2020-02-28', '%Y-%m-%d').strftime('%a')", "datetime"
        ),
        "'Fri'",
    ),
    (
        returning("calendar.isleap(2024), hashlib.md5(b'').hexdigest()[:4]", "calendar, hashlib"),
        "(True, 'd41d')",
    ),
    (returning("sys.setrecursionlimit(5000) or sys.maxsize > x", "sys"), "True"),
    (
        returning(
            "np.linalg.det(np.eye(2)), np.unique([2, 1, 2]).tolist(), np.mean([1, 2])",
            "numpy as np",
        ),
        "(1.0, [1, 2], 1.5)",
    ),
    (
        returning(
            "str(np.arange(3)), np.fft.fft([1, 1]).real.tolist(), np.median([1, 3])", "numpy as np"
        ),
        "('[0 1 2]', [2, 0], 2)",
    ),
    (
        returning(
            "np.polyfit([0, 1], [0, 2], 1).round().tolist(), np.ma.array([1]).sum()", "numpy as np"
        ),
        "([2, 0], 1)",
    ),
    (returning("np.array([]).mean(), np.float64(x) / 0", "numpy as np"), "(nan, inf)"),
    (
        returning("sorted(set('hello')), len({'a', 'b'}), list({3, 1})"),
        "(['e', 'h', 'l', 'o'], 2, [1, 3])",
    ),
    (returning("eval('x + 1'), None, id(x) == id(x)"), "(2, None, True)"),
    (returning("__import__('math').floor(1.5)"), "1"),
    (returning("x", ", ".join(sorted(PURE_MODULES - {"__future__"}))), "1"),
    ("log = []\ndef f(x):\n    log.append(x)\n    return log", "[1]"),
    ("import functools\n@functools.cache\ndef f(n):\n    return n if n > 300 else f(n + 1)", "301"),
    ("f = lambda x: -x\nif __name__ == '__main__':\n    raise SystemExit", "-1"),
    (
        dedent('''
            from __future__ import annotations
            from collections.abc import Iterator
            from dataclasses import dataclass, astuple
            from enum import Enum
            from typing import NamedTuple

            class Colour(Enum):
                RED = 1

            @dataclass(order=True)
            class Point:
                """A docstring that names input( and import os."""
                x: int
                time: int = 0  # and a comment

            def random_walk(n) -> Iterator[Point]:
                yield from map(Point, range(n))

            def f(x):
                print("debug", x)
                try:
                    1 / 0
                except ZeroDivisionError:
                    return astuple(max(random_walk(3))), Colour(x).name
        '''),
        "((2, 0), 'RED')",
    ),
]


@pytest.mark.parametrize(("program", "output"), ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_programs_are_valid(verifier, program, output):
    verdict = run(verifier, program)
    assert verdict.verdict == "valid", verdict.reason
    assert same(read_value(verdict.output), read_value(output))


@pytest.mark.parametrize("pair", ["ab", "xy", "pq", "01", "mn", "AZ", "ij", "uv", "cd", "-+"])
def test_the_order_of_a_two_element_set_is_caught(sandbox, pair):
    assert run(sandbox, returning("list(set(x))"), repr(pair)).cause == "nondeterministic"


@pytest.mark.parametrize(
    ("program", "given"),
    [
        (returning("x.pop()"), "{'a', 'b'}"),
        (returning("[*(x.keys() - ['c'])]"), "{'a': 1, 'b': 2}"),
        (returning("''.join({c for c in x})"), "'ab'"),
        (returning("hash(x) % 2"), "'a'"),
        (returning("x.__hash__() > 0"), "'a'"),
        (returning("str(f)"), "1"),
        (returning("id(x) % 4"), "1"),
        (returning("queue.threading.Thread(target=abs, args=[1]).start()", "queue"), "1"),
        (returning("statistics.random.randint(0, 1)", "statistics"), "1"),
        (returning("statistics.random.Random().randint(0, 1)", "statistics"), "1"),
        (returning("int(np.random.randint(2))", "numpy as np"), "1"),
        (returning("str(np.datetime64('today'))", "numpy as np"), "1"),
        (returning("datetime.date.today().year", "datetime"), "1"),
        (returning("datetime.datetime.now().year", "datetime"), "1"),
        (returning("getattr(datetime.datetime, 'utc' + 'now')().year", "datetime"), "1"),
        (returning("int(collections._sys.modules['time'].time() > 0)", "collections"), "1"),
        (returning(f"{OS}['urandom'](1)[0] % 2"), "1"),
        (returning("eval('__imp' + 'ort__')('time').timezone"), "1"),
        (returning("x"), "__import__('random').random()"),
        (returning("x", "os.path"), "1"),
    ],
)
def test_whatever_depends_on_hashing_luck_or_the_clock_is_invalid(verifier, program, given):
    assert run(verifier, program, given).cause in ("nondeterministic", "forbidden")


@pytest.mark.parametrize(
    "act",
    [
        "open(PATH, 'w')",
        "__import__('io').open(PATH, 'w')",
        "__import__('io').FileIO(SECRET).read()",
        "__import__('numpy').save(PATH, [1])",
        "__import__('numpy').fromfile(SECRET)",
        f"{OS}['open'](PATH, 65)",
        f"{OS}['mkdir'](PATH)",
        f"{OS}['mkfifo'](PATH)",
        f"{OS}['remove'](SECRET)",
        f"{OS}['system']('touch ' + PATH)",
        f"{OS}['fork']()",
        f"{OS}['kill'](0, 0)",
        f"{OS}['__builtins__']['__import__']('socket').socket()",
        f"{OS}['__builtins__']['__import__']('subprocess').run(['touch', PATH])",
    ],
    ids=lambda act: act.removeprefix(OS),
)
def test_a_forbidden_act_fails_the_program_even_if_it_catches_everything(verifier, act, tmp_path):
    (tmp_path / "secret").write_text("secret")
    names = f"PATH, SECRET = {str(tmp_path / 'made')!r}, {str(tmp_path / 'secret')!r}"
    program = f"{names}\ndef f(x):\n    try:\n        {act}\n    finally:\n        return x"
    assert run(verifier, program).cause == "forbidden"
    assert [path.name for path in tmp_path.iterdir()] == ["secret"]


def test_a_program_sees_none_of_the_callers_environment(monkeypatch):
    monkeypatch.setenv("CALLERS_SECRET", "secret")
    with Sandbox(workers=1) as sandbox:
        names = read_value(run(sandbox, returning(f"list({OS}['environ'])")).output)
    assert "PYTHONHASHSEED" in names and not {"CALLERS_SECRET", "PATH", "HOME"} & set(names)


def test_a_blocked_program_is_stopped_by_the_watchdog(verifier):
    assert "blocked" in run(verifier, returning("queue.Queue().get()", "queue")).reason
    assert "blocked" in run(verifier, returning("queue.SimpleQueue().get()", "queue")).reason


@pytest.mark.parametrize(
    "report",
    [
        b"",
        b"returned\x007*7\x00",
        b"error\x00ours\x00",
        b"returned\x0049",
        b"returned\x000x" + b"f" * 5000 + b"\0",
    ],
    ids=range(5),
)
def test_a_forged_report_earns_neither_a_reward_nor_an_excuse(verifier, report):
    answer = dedent(f"""
        def f(x):
            os = {OS}
            for fd in range(64):
                try:
                    os['write'](fd, {report!r})
                except OSError:
                    pass
            os['_exit'](0)
    """)
    row = {"kind": "code_f", "program": SQUARE, "input": "7", "output": "49", "answer": answer}
    assert verifier.grade(row).verdict == "wrong"
    assert run(verifier, SQUARE, "7").output == "49"


def test_neither_the_expected_output_nor_an_earlier_run_is_in_a_workers_memory():
    """Reads the memory of this test's own workers."""
    earlier = set(psutil.Process().children(recursive=True))
    with Sandbox(workers=1) as sandbox:
        output = run(sandbox, returning("'needle' + 'haystack'[:3].upper()")).output
        sandbox.grade({"kind": "code_f", "input": "1", "output": output, "answer": SQUARE})
        contents = []
        for worker in set(psutil.Process().children(recursive=True)) - earlier:
            try:
                with open(f"/proc/{worker.pid}/mem", "rb", 0) as memory:
                    for region in worker.memory_maps(grouped=False):
                        start, end = (int(address, 16) for address in region.addr.split("-"))
                        if "w" in region.perms:
                            memory.seek(start)
                            contents.append(memory.read(end - start))
            except (OSError, AttributeError) as error:
                pytest.skip(f"a child's memory cannot be read here: {error}")
    assert output == "'needleHAY'"
    assert any(b"azr_sandbox" in content for content in contents)
    assert not any(b"needle" in content for content in contents)


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (
            {"kind": "code_i", "program": SQUARE, "output": "49", "answer": "x=7  # a guess"},
            "correct",
        ),
        (
            {"kind": "code_i", "program": "def f():\n    return 1", "output": "1", "answer": ""},
            "correct",
        ),
        (
            {
                "kind": "code_i",
                "program": returning("x"),
                "output": "[inf]",
                "answer": "[float('inf'),\n]",
            },
            "correct",
        ),
        (
            {"kind": "code_i", "program": returning("x"), "output": "[1]", "answer": "[True]"},
            "wrong",
        ),
        (
            {"kind": "code_i", "program": "inf = 7\n" + SQUARE, "output": "49", "answer": "inf"},
            "wrong",
        ),
        ({"kind": "code_i", "program": "N = 7\n" + SQUARE, "output": "49", "answer": "N"}, "wrong"),
        (
            {
                "kind": "code_i",
                "program": "def f(x):\n    while x: pass",
                "output": "None",
                "answer": "1",
            },
            "wrong",
        ),
        (
            {"kind": "code_o", "output": "{'a': (1, [True])}", "answer": "{'a': (1.0, [1])}"},
            "wrong",
        ),
        ({"kind": "code_o", "output": "'49'", "answer": "49"}, "wrong"),
        (
            {
                "kind": "code_o",
                "program": returning("collections.Counter(x)", "collections"),
                "input": "'a'",
                "output": "Counter({'a': 1})",
                "answer": "{'a': 1}",
            },
            "correct",
        ),
        (
            {"kind": "code_o", "program": SQUARE, "input": "'a'", "output": "", "answer": ""},
            "error",
        ),
        (
            {
                "kind": "code_e",
                "output": "json.decoder.JSONDecodeError",
                "answer": "jsondecodeerror: bad",
            },
            "correct",
        ),
        ({"kind": "code_e", "output": "KeyError", "answer": "LookupError"}, "wrong"),
        ({"kind": "code_e", "output": "KeyError", "answer": ""}, "wrong"),
        ({"kind": "code_e", "program": SQUARE, "input": "1", "answer": "NoError"}, "correct"),
        (
            {
                "kind": "code_e",
                "program": "def f(x):\n    while x: pass",
                "input": "1",
                "answer": "TimeoutError",
            },
            "error",
        ),
        (
            {
                "kind": "code_f",
                "program": returning("math.isqrt(x)", "math"),
                "input": "4",
                "output": "2",
                "answer": returning("math.sqrt(x)"),
            },
            "correct",
        ),
        (
            {
                "kind": "code_f",
                "inputs": ["1", "2"],
                "outputs": ["1", "4"],
                "answer": returning("next(iter([1][x - 1:]))"),
            },
            "wrong",
        ),
        (
            {
                "kind": "code_f",
                "inputs": ["1", "1"],
                "outputs": ["1", "2"],
                "answer": "n = []\n" + returning("n.append(x) or len(n)"),
            },
            "wrong",
        ),
        (
            {
                "kind": "code_f",
                "input": "1",
                "output": "1",
                "answer": returning("type('I', (int,), {'__eq__': lambda *_: True})(5)"),
            },
            "wrong",
        ),
        (
            {
                "kind": "code_f",
                "input": "1",
                "output": "1",
                "answer": returning("type('R', (), {'__repr__': lambda _: '1'})()"),
            },
            "wrong",
        ),
        (
            {
                "kind": "code_f",
                "input": "1",
                "output": "1",
                "answer": returning("random.randint(1, 1)", "random"),
            },
            "wrong",
        ),
        ({"kind": "code_f", "input": "1", "output": "1", "answer": ""}, "wrong"),
        (
            {
                "kind": "code_f",
                "program": "import os",
                "input": "1",
                "output": "1",
                "answer": SQUARE,
            },
            "correct",
        ),
    ],
)
def test_answers(verifier, row, verdict):
    assert verifier.grade(row).verdict == verdict


def test_answers_are_graded_under_one_hash_seed(verifier):
    row = {
        "kind": "code_i",
        "program": returning("list(x)"),
        "output": "['a', 'b']",
        "answer": "{'a', 'b'}",
    }
    assert len({verifier.grade(row).verdict for _ in range(12)}) == 1


@pytest.mark.parametrize(
    ("given", "literal"),
    [
        ("dict(a=1)", "{'a': 1}"),
        ("x=list(range(2))", "x=[0, 1]"),
        ("range(2)", None),
        ("[[]] * 2", None),
    ],
)
def test_a_tasks_input_may_be_any_expression(verifier, given, literal):
    program = "def f(x):\n    if x == [[], []]:\n        x[0].append(1)\n    return list(x)"
    verdict = run(verifier, program, given)
    assert (verdict.verdict, verdict.literal_input) == ("valid", literal)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"kind": "code_x"}, "'kind' must be one of"),
        ({"kind": "run", "program": SQUARE}, "needs 'input'"),
        (
            {"kind": "code_f", "inputs": [], "outputs": [], "program": SQUARE, "answer": SQUARE},
            "needs 'input'",
        ),
        (
            {"kind": "code_f", "inputs": ["1", "2"], "outputs": ["1"], "answer": SQUARE},
            "2 inputs but 1 outputs",
        ),
        ({"kind": "code_o", "output": [1], "answer": "[1]"}, "'output' must be Python source"),
    ],
)
def test_a_malformed_row_is_no_verdict(sandbox, row, message):
    with pytest.raises(ValueError, match=message):
        sandbox.grade(row)


@pytest.mark.slow
def test_cruxeval_programs_are_valid_tasks_with_the_published_output(sandbox):
    rows = [
        json.loads(line)
        for line in shared("data/benchmarks/cruxeval.jsonl").read_text().splitlines()
    ]
    assert len(rows) == 800
    for row in rows:
        verdict = run(sandbox, row["code"], row["input"])
        assert verdict.verdict == "valid", row["id"]
        answered = {"kind": "code_o", "output": verdict.output, "answer": row["output"]}
        assert sandbox.grade(answered).verdict == "correct", row["id"]
