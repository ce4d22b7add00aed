"""One reader serves training, the reward functions and evaluation. The cases are model-labelled."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.errors import RejectedError
from azr.evaluation.benchmarks.held_out import task_problem
from azr.tasks.task import Task
from azr_sandbox import verl_reward
from azr_sandbox.replies import find_answer
from azr_sandbox.replies.layout import blocks_of
from tests.helpers import kinds, read_rows

CASES = read_rows(Path(__file__).with_name("reply_cases.jsonl"))
PROGRAM = "def f(x):\n    return 2 * x"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_all_three_give_the_reward(case, sandbox, graders):
    row, reply = case["task"], case["reply"]
    assert verl_reward("", reply, row, sandbox=sandbox) == case["reward"]

    (kind,) = kinds([row["kind"]])
    inputs = tuple(row.get("inputs") or [row["input"]])
    outputs = row.get("outputs") or [
        row.get("output") or sandbox.grade(row | {"kind": "run"}).output
    ]
    task = Task(row["program"], inputs, tuple(outputs))
    try:
        ((_, credit),) = kind.score(task, [kind.ask_solver(task).instruction.read(reply)], sandbox)
    except RejectedError:
        credit = 0
    assert credit == case["reward"]
    assert bool(task_problem("", "", kind, task).score(reply, graders)) == case["reward"]


@pytest.mark.parametrize(
    ("output", "answer", "verdict"),
    [
        ("{'a': 1}", "defaultdict(<class 'int'>, {'a': 1})", "correct"),
        ("{'a': [1]}", "defaultdict(list, {'a': [1]})", "correct"),
        ("{'a': 1}", "defaultdict(<function f.<locals>.<lambda> at 0x7f>, {'a': 1})", "correct"),
        ("{'a': 1}", "OrderedDict([('a', 1)])", "correct"),
        ("[(1, 2)]", "[Point(x=1, y=2)]", "correct"),
        ("[True, 'a', 0.5]", "[np.True_, np.str_('a'), np.float64(0.5)]", "correct"),
        ("0.10000000149011612", "np.float32(0.1)", "correct"),
        ("{'a': 2}", "Counter('aa')", "wrong"),
        ("3", "np.int64(1 + 2)", "wrong"),
        ("(7,)", "f(x=7)", "wrong"),
    ],
)
def test_a_true_repr_is_right_but_nothing_is_computed(sandbox, output, answer, verdict):
    reply = find_answer(f"So:\n```output\n{answer}\n```", "code_o")
    assert sandbox.grade({"kind": "code_o", "output": output, "answer": reply}).verdict == verdict


@pytest.mark.parametrize(
    "reply",
    [
        "```output\n7\n```\nor\n```output\n8\n```",
        "```output\n7\n8\n```",
        "```output\n7 or 8\n```",
        "The output is 7.\nOr the output is 8.",
        "<answer>7</answer> <answer>8</answer>",
        "assert f(1) == 7\nassert f(1) == 8",
    ],
)
def test_two_answers_are_not_two_chances(sandbox, reply):
    assert sum(verl_reward("code_o", reply, output, sandbox=sandbox) for output in "78") <= 1


other_fences = st.lists(
    st.builds(
        "{0}{1}{2}\n{3}\n{1}\n".format,
        st.sampled_from(["", "Then:\n", "1. ", "It's so: \n"]),
        st.sampled_from(["```", "````", "~~~"]),
        st.sampled_from(
            ["", "plaintext", "python", "json", "c++", "Text", " bash", 'py title="a"']
        ),
        st.sampled_from(
            ["x = 1", "9", "print(f(3))", "import os", "raise Error", "", "it's\n  a 'b", "'```'"]
        ),
    ).filter(lambda block: not block.startswith("1. ~")),
    max_size=3,
).map("".join)


@pytest.mark.parametrize(
    ("kind", "block", "answer"),
    [
        ("code_o", "```output\n[1, 2]\n```", "[1, 2]"),
        ("code_i", "```input\nf('a', 2)\n```", "'a', 2"),
        ("code_e", "```output\nKeyError\n```", "KeyError"),
        ("code_f", f"```python\n{PROGRAM}\n```", PROGRAM),
    ],
)
@given(before=other_fences, after=other_fences)
def test_no_other_fence_changes_the_answer(kind, block, answer, before, after):
    assert find_answer(f"{before}{block}\n{after}", kind) == answer


@given(st.lists(st.sampled_from([*"`'\n ~>a1", "```", "output", "f(", ")", " is "])).map("".join))
def test_any_text_is_read_without_an_error(text):
    ends = [place for block in blocks_of(text) for place in (block.start, block.end)]
    assert ends == sorted(ends)
    for kind in ("code_i", "code_o", "code_e", "code_f"):
        assert isinstance(find_answer(text, kind), str | None)
