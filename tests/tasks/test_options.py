"""The parts of the method that the paper's results leave out."""

import pytest

from azr.config.schema import RewardConfig, SelfPlayConfig
from azr.errors import RejectedError
from azr.tasks.brief import Brief
from azr.tasks.registry import make_kinds
from azr.tasks.seeds import read_seeds, rerun
from azr.tasks.task import Task
from tests.helpers import kinds, write_rows

(CODE_E,) = kinds(["code_e"])


@pytest.mark.parametrize(
    ("body", "label"),
    [
        ("return x[3]", "IndexError"),
        ("return x", "NoError"),
        ("import json; return json.loads('')", "JSONDecodeError"),
    ],
)
def test_an_error_task_is_labelled_with_a_bare_class_name(sandbox, body, label):
    task = CODE_E.verify(Task(f"def f(x):\n    {body}", ("[]",)), sandbox)
    assert task.outputs == (label,)
    scores = CODE_E.score(task, [f"{label.lower()}: why", "KeyError"], sandbox)
    assert [score.credit for score in scores] == [1, 0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise KeyError", "forbidden"),
        ("while True: pass", "timeout"),
        ("return {'a': 1}[list(set('ab'))[0]]", "nondeterministic"),
    ],
)
def test_unfair_error_tasks_are_invalid(sandbox, body, cause):
    with pytest.raises(RejectedError) as rejection:
        CODE_E.verify(Task(f"def f(x):\n    {body}", ("0",)), sandbox)
    assert rejection.value.verdict.cause == cause


def test_error_seeds_are_told_from_the_others(sandbox, tmp_path):
    rows = [
        {"snippet": "def f(x): return 1 // x", "input": i, "output": o}
        for i, o in [("0", "ZeroDivisionError"), ("1", "NoError"), ("1", "1")]
    ]
    seeds = read_seeds(write_rows(tmp_path / "seeds.jsonl", rows), kinds(["code_o", "code_e"]))
    rerun(seeds, sandbox)
    assert [([kind.name for kind in s.tasks], s.repairs) for s in seeds] == [
        (["code_e"], []),
        (["code_e"], []),
        (["code_o"], []),
    ]


@pytest.mark.parametrize(
    ("scoring", "credits"),
    [("binary", [1, 0, 0]), ("accuracy", [1, 0.5, 0]), ("if_one_correct", [1, 1, 0])],
)
def test_code_f_scorings(sandbox, scoring, credits):
    (kind,) = make_kinds(SelfPlayConfig(["code_f"], rewards=RewardConfig(code_f=scoring)))
    task = Task("def f(x): return x", tuple("1234"), tuple("1234"), "")
    answers = ["x", "x if x < 4 else next(iter([]))", "min(x, 2)"]
    scores = kind.score(task, [f"def f(x): return {answer}" for answer in answers], sandbox)
    assert [score.credit for score in scores] == credits


def proposed(program, parts=(), **options):
    (kind,) = kinds(["code_o"], **{"remove": [], **options})
    return kind.ask_grounded(Brief(parents=parts)).instruction.read(
        f"```python\n{program}\n```\n```input\n3\n```"
    )


PARTS = [
    Task("def f(n):\n    return f(n - 1) + 2 if n else 0", ("1",), ("2",)),
    Task("import math\ndef f(n):\n    return math.isqrt(n)", ("4",), ("2",)),
]


def test_a_composite_holds_its_parts_and_leaves_them_as_they_were(sandbox):
    own = "def f(x):\n    y = g_0(x)\n    return g_1(abs(y) + 10)"
    task = kinds(["code_o"])[0].verify(proposed(own, PARTS, single_function=True), sandbox)
    assert (task.outputs, task.own_part) == (("4",), own) and "g_0(n - 1)" in task.program
    assert Task.from_row(task.to_row("code_o")) == task and PARTS[0].program.startswith("def f")


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("def f(x):\n    return g_0(x)", "never calls g_1"),
        ("def g_1(x): return x\ndef f(x):\n    return g_0(g_1(x))", "defines g_1 itself"),
        ("def f(x, g_0=abs):\n    return g_0(g_1(x))", "a g_0 of its own"),
        ("K = 1\ndef f(x):\n    return g_0(g_1(K))", "passes on K"),
    ],
)
def test_a_composite_must_build_on_its_parts(program, reason):
    with pytest.raises(RejectedError, match=reason):
        proposed(program, PARTS)


MESSY = '''import math  # é
def f(x):
    """Doc."""

    if x:
        print("é"); print(x)
    return """a

# b"""
LIMIT = 3'''


@pytest.mark.parametrize(
    ("remove", "edits"),
    [
        ("comments", {"  # é": "", '    """Doc."""\n\n': ""}),
        ("top_level", {"\nLIMIT = 3": ""}),
        ("prints", {'print("é"); print(x)': "pass; "}),
    ],
)
def test_removals_leave_the_rest_as_written(remove, edits):
    expected = MESSY
    for old, new in edits.items():
        expected = expected.replace(old, new)
    assert proposed(MESSY, remove=[remove]).program == expected


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("return x + 1, 0", "return x + 1"),
        (
            "if x:\n        return ((x, 'é'),\n 2), 3\n    return x,",
            "if x:\n        return x\n    return x",
        ),
        *[(same, same) for same in ("return ()", "return *x, 1", "return [x,  1]", "return")],
        ("def g(): return 1, 2\n    return g()", "def g(): return 1, 2\n    return g()"),
    ],
)
def test_only_the_first_of_several_results_is_kept(written, kept):
    task = proposed(f"def f(x):\n    {written}", remove=["extra_results"])
    assert task.program == f"def f(x):\n    {kept}"


@pytest.mark.parametrize(
    ("entry", "names"),
    [("f_or_first", "a f b"), ("f_or_last", "a f b"), ("first", "f f_ b"), ("last", "a f_ f")],
)
def test_the_entry_function(entry, names):
    def program(names):
        return "\n".join(f"def {name}(x): return {name}" for name in names.split())

    assert proposed(program("a f b"), entry=entry).program == program(names)
    assert proposed(program("a b"), entry=entry).program == program(
        "a f" if "last" in entry else "f b"
    )


@pytest.mark.parametrize("tail", ["assert f(1)", "result = 2", "# Example usage"])
def test_a_program_that_tests_itself_can_be_refused(tail):
    program = f"def f(x):\n    result = x\n    return result\n{tail}"
    assert proposed(program) and proposed(program.removesuffix(tail), own_tests="reject")
    with pytest.raises(RejectedError, match="a test of itself"):
        proposed(program, own_tests="reject")
