"""Each family's rules and layout, on rows of our own."""

import base64
import json
import pickle
import zlib
from dataclasses import replace

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.data.records import HubSet, Record, read_hub
from azr.errors import UserError
from azr.evaluation.benchmarks import BENCHMARKS
from azr_sandbox.replies.values import read_call, read_output
from tests.helpers import problems_in, write_rows

CRUX = {"id": "s0", "code": "def f(a, b):\n    return [a * b]", "input": "2, 3", "output": "[6]"}
ALWAYS_EQUAL = "type('A', (), {'__eq__': lambda *_: True})()"


def problem(name, row):
    return BENCHMARKS[name].problem(Record(row, 0, "here"))


@pytest.mark.parametrize(
    ("name", "response", "score"),
    [
        ("cruxeval_o", "[6]", True),
        ("cruxeval_o", "[2.0 * 3]", True),
        ("cruxeval_o", "assert f(2, 3) == [6], 'a message'", True),
        ("cruxeval_o", "[ANSWER]\nassert f(2, 3) == [6]\n[/ANSWER]", True),
        ("cruxeval_o", "2 * 3</think><answer>```output\n[6]\n```</answer>", True),
        ("cruxeval_o", "It multiplies them, so the output is `[6]`.", True),
        ("cruxeval_o", "(6,)", False),
        ("cruxeval_o", "f(2, 3)", False),
        ("cruxeval_o", "0 or True", False),
        ("cruxeval_o", "exit(0)", False),
        ("cruxeval_o", ALWAYS_EQUAL, False),
        ("cruxeval_o", "I cannot tell what it does", None),
        ("cruxeval_i", "f(6, 1)", True),
        ("cruxeval_i", "f(len('ab'), b=3)", True),
        ("cruxeval_i", "6, 1", True),
        ("cruxeval_i", "assert [6] == f(3, 2)", True),
        ("cruxeval_i", "```python\nassert f(3, 2) == [6]\n```", True),
        ("cruxeval_i", "So:\n```input\n3, 2\n```", True),
        ("cruxeval_i", "f(1, 1)", False),
        ("cruxeval_i", "f(1, 1) or True", False),
        ("cruxeval_i", "[6]", False),
        ("cruxeval_i", " ", None),
    ],
)
def test_cruxeval(graders, name, response, score):
    assert problem(name, CRUX).score(response, graders) is score


@given(st.text("f(assert)=`,'1 \n[]:is", max_size=40))
def test_any_text_is_read_without_an_error(text):
    assert all(read(text) is None or read(text).strip() for read in (read_output, read_call))


def contest(public, private, **fields):
    def tests(pairs):
        return json.dumps([{"input": i, "output": o, "testtype": "stdin"} for i, o in pairs])

    packed = base64.b64encode(zlib.compress(pickle.dumps(tests(private)))).decode()
    return {
        "question_id": "abc1_a",
        "question_content": "Add.",
        "starter_code": "",
        "metadata": "{}",
        "public_test_cases": tests(public),
        "private_test_cases": packed,
    } | fields


def test_livecodebench_programs_read_standard_input(graders):
    adding = problem("livecodebench", contest([("1 2\n", "3\n")], [("2 2", "4.0")]))
    assert adding.score("```python\nprint(reduce(add, map(int, input().split())))\n```", graders)
    for wrong in ("print(3)", "exit(0)", "print('passed')"):
        assert adding.score(wrong, graders) is False


def test_livecodebench_methods_are_called(graders):
    row = contest(
        [("[1]\n2", "[1, 2]")],
        [("[]\n0", "[0]")],
        metadata='{"func_name": "add"}',
        starter_code="x",
    )
    method = "class Solution:\n    def add(self, a: List[int], b):\n        return "
    scores = [
        problem("livecodebench", row).score(method + value, graders)
        for value in ("(*a, b)", "[1, 2]", ALWAYS_EQUAL)
    ]
    assert scores == [True, False, False]


def test_livecodebench_pickles_are_never_run(graders, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    packed = base64.b64encode(zlib.compress(pickle.dumps(Trap()))).decode()
    with pytest.raises(UserError, match="here: its tests cannot be read"):
        problem("livecodebench", contest([], [], private_test_cases=packed)).score("1", graders)
    assert not (tmp_path / "sprung").exists()


def test_livecodebench_execution(graders):
    row = {
        "id": "sample_0",
        "function_name": "most",
        "code": "def most(nums: List[int]) -> int:\n    return max(nums)",
        "input": "most(nums = [1, 4])",
        "output": "4",
    }
    predicting = problem("livecodebench_execution", row)
    assert predicting.question.completion.text.endswith("max(nums)\n\nassert f(nums = [1, 4]) ==")
    assert [predicting.score(r, graders) for r in ("4", "2+2", "1", row["input"])] == [1, 1, 0, 0]


@pytest.mark.slow
def test_a_hub_layout_is_read_by_datasets(tmp_path, monkeypatch, graders):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    folder = tmp_path / "gsm8k"
    (folder / "main").mkdir(parents=True)
    (folder / "README.md").write_text(
        "---\nconfigs:\n- config_name: main\n  data_files:\n"
        "  - {split: test, path: main/test-*}\n---\n"
    )
    table = pyarrow.Table.from_pylist([{"question": "Many?", "answer": "Lots.\n#### 1,200"}])
    pyarrow.parquet.write_table(table, folder / "main/test-0.parquet")
    gsm8k = BENCHMARKS["gsm8k"]
    (record,) = read_hub(replace(gsm8k.source, name=str(folder)), "")
    assert (record.id, gsm8k.problem(record).score("1200", graders)) == ("0", True)

    for name in ("test.jsonl", "test2.jsonl"):
        write_rows(tmp_path / name, [contest([("", "1")], [], question_id=name)])
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, file, **__: str(tmp_path / file)
    )
    records = read_hub(HubSet("some/set", files=("test.jsonl", "test2.jsonl")), "")
    problems = [BENCHMARKS["livecodebench"].problem(record) for record in records]
    assert [(p.id, p.alias) for p in problems] == [("0", "test.jsonl"), ("1", "test2.jsonl")]
    assert problems[1].score("print(1)", graders)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        (
            "cruxeval_o",
            [CRUX, {"id": 1, "q": ""}],
            "line 2: the field code is missing; it has id, q",
        ),
        ("cruxeval_o", [CRUX, CRUX], "line 2: the id s0 is also that of .*line 1"),
        ("mine", [{"question": "?", "answer": ""}], "line 1: its answer is empty"),
        ("mine", [{"question": "?", "answer": 1, "grader": "exakt"}], "Did you mean exact"),
        ("mine", [], "holds no rows"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, rows, message):
    with pytest.raises(UserError, match=message):
        problems_in(name, write_rows(tmp_path / "data.jsonl", rows))


def test_other_layouts_of_the_math_sets_load(tmp_path, graders):
    rows = [{"id": 0, "problem": f"{n} + 1?", "answer": str(n + 1)} for n in (1, 2)]
    problems = problems_in("aime25", write_rows(tmp_path / "aime.jsonl", rows))
    assert [problem.id for problem in problems] == ["0", "1"]
    file = write_rows(tmp_path / "minerva.jsonl", [{"question": "1 + 1?", "answer": "2"}])
    assert problems_in("minerva", file)[0].score("\\boxed{2}", graders)
