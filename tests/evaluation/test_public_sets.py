"""Agreement with the official scorers, on their own data."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import azr
from azr.evaluation.benchmarks import load_problems
from azr.problems.math_answers import last_boxes
from tests.helpers import read_rows, shared

pytestmark = pytest.mark.slow


def disagreements(tmp_path, name, data, responses):
    data, responses = shared(f"data/{data}"), shared(f"data/verdicts/{responses}")
    result = azr.evaluate(
        [
            f"benchmarks={name}",
            f"data.{name}={data}",
            f"responses={responses}",
            f"output={tmp_path}",
        ]
    )
    published = {row["id"]: row["published"] for row in read_rows(responses)}
    rows = read_rows(tmp_path / f"{name}.jsonl")
    assert len(rows) == len(published)
    return result.results[name], [r["id"] for r in rows if r["correct"] != published[r["id"]]]


def test_cruxeval_output_verdicts_match(tmp_path):
    result, odd = disagreements(
        tmp_path, "cruxeval_o", "benchmarks/cruxeval.jsonl", "cruxeval_o_codellama7b.jsonl"
    )
    assert (odd, round(result["pass@1"], 4), round(result["pass@5"], 4)) == ([], 0.3421, 0.4029)


def test_cruxeval_input_verdicts_match(tmp_path):
    responses = "cruxeval_i_codellama7b_first200.jsonl"
    assert disagreements(tmp_path, "cruxeval_i", "benchmarks/cruxeval.jsonl", responses)[1] == []


def test_math_verdicts_match_but_for_one_that_is_published_wrong(tmp_path):
    _, odd = disagreements(tmp_path, "mine", "verdicts/math_100x8.jsonl", "math_100x8.jsonl")
    assert odd == ["72"]  # 10000 is 10{,}000


def passing(graders, name, file, respond):
    path = shared(f"data/benchmarks/{file}")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        responses = [respond(json.loads(line)) for line in lines]
    problems = load_problems(name, str(path), "")
    with ThreadPoolExecutor(2) as threads:
        scores = list(threads.map(lambda p, r: p.score(r, graders), problems, responses))
    return {problem.id: bool(score) for problem, score in zip(problems, scores, strict=True)}


CODE_SETS = {
    "humaneval": "HumanEval.jsonl.gz",
    "humaneval_plus": "HumanEvalPlus-OriginFmt.jsonl.gz",
    "mbpp_plus": "MbppPlus-OriginFmt.jsonl.gz",
}


def canonical(row):
    return row.get("canonical_solution") or row["code"]


@pytest.mark.parametrize("name", CODE_SETS)
def test_canonical_solutions_pass(graders, name):
    verdicts = passing(graders, name, CODE_SETS[name], canonical)
    assert [id for id, passed in verdicts.items() if not passed] == []


def test_the_mbpp_tests_that_assert_nothing_are_repaired(graders):
    def wrong_where_repaired(row):
        name = row["code"].partition("def ")[2].partition("(")[0]
        return f"def {name}(text):\n    return None" if row["task_id"] in (737, 787, 794) else ""

    verdicts = passing(graders, "mbpp_plus", CODE_SETS["mbpp_plus"], wrong_where_repaired)
    assert not any(verdicts.values())


MATH_SETS = {
    "gsm8k": ("gsm8k_test.jsonl", lambda row: row["answer"].rpartition("#### ")[2]),
    "math500": ("math500.jsonl", lambda row: row["answer"]),
    "aime24": ("aime24_first10.jsonl", lambda row: int(row["answer"])),
    "aime25": ("aime25_first10.jsonl", lambda row: row["answer"]),
    "amc23": ("amc23_first10.jsonl", lambda row: row["answer"]),
    "minerva": ("minerva_math_first40.jsonl", lambda row: last_boxes(row["solution"])),
    "olympiadbench": ("olympiadbench_first40.jsonl", lambda row: row["final_answer"][0]),
}


@pytest.mark.parametrize("name", MATH_SETS)
def test_gold_answers_are_right_and_another_is_wrong(graders, name):
    file, gold = MATH_SETS[name]
    # The space keeps the answer from being the gold's very text, so that math-verify judges it.
    for frame in ("{}", r"So it is $\boxed{{{}\,}}$."):
        verdicts = passing(graders, name, file, lambda row, frame=frame: frame.format(gold(row)))
        assert [id for id, passed in verdicts.items() if not passed] == []
    assert not any(passing(graders, name, file, lambda row: r"\boxed{-987654}").values())
