"""Model-labelled responses, made after public bug reports on other graders."""

from pathlib import Path

import pytest

from tests.helpers import problems_in, read_rows, write_rows

CASES = read_rows(Path(__file__).with_name("grading_cases.jsonl"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["problem"]["id"])
def test_the_verdict(case, graders, tmp_path):
    file = write_rows(tmp_path / "rows.jsonl", [case["problem"]])
    (problem,) = problems_in(case["benchmark"], file, case.get("grader", "math"))
    assert bool(problem.score(case["response"], graders)) == case["right"]
