"""No field that a question or a worked answer needs is dropped."""

import pytest

from azr.data.records import Record
from azr.errors import UserError
from azr.graders.exact import exact_key
from azr.graders.questions import demonstration, question_problems

CITIES = ["Rome", "Oslo", "Bern"]


def problems(*rows, grader="math", field=None):
    records = [Record(row, number, f"row {number}") for number, row in enumerate(rows)]
    return question_problems(records, grader, "", field)


def test_a_body_comes_before_its_question_unless_the_prompts_field_is_named():
    row = {"Body": "Ann has 3 pears.", "Question": "How many has she?", "Answer": 3}
    assert problems(row)[0].question.instruction.text.startswith("Ann has 3 pears.\nHow many")
    assert problems(row, field="question")[0].question.instruction.text.startswith("How many")


@pytest.mark.parametrize("grader", ["math", "exact"])
@pytest.mark.parametrize(
    "fields",
    [
        {"choices": CITIES, "answer": 1},
        {"choices": CITIES, "answer": "Oslo"},
        {"options": ["A)Rome", "B)Oslo", "C)Bern"], "answer": "B"},
        {"options": dict(zip("ABC", CITIES, strict=True)), "answer": "(b)"},
        {"choices": {"label": list("ABC"), "text": CITIES}, "answer": "B"},
    ],
)
def test_options_are_shown_and_the_right_one_may_be_named_either_way(graders, fields, grader):
    (problem,) = problems({"question": "Norway's capital?"} | fields, grader=grader)
    assert "capital?\nA. Rome\nB. Oslo\nC. Bern" in problem.question.instruction.text
    answers = ["B", "Oslo", "(B) Oslo", "A", "Rome", "1"]
    scores = [bool(problem.score(rf"\boxed{{{answer}}}", graders)) for answer in answers]
    assert scores == [True] * 3 + [False] * 3


def test_options_that_the_question_lists_are_not_repeated():
    row = {"question": "Which? (A) Rome (B) Oslo (C) Bern", "options": CITIES, "answer": "B"}
    assert problems(row)[0].question.instruction.text.count("Oslo") == 1


def test_all_rows_decide_whether_an_answer_is_an_index():
    rows = [{"question": "?", "choices": ["1", "2", "9"], "answer": gold} for gold in "210"]
    assert problems(*rows, grader="exact")[0].answers[0] == "C"
    assert problems(*rows[:2], rows[0] | {"answer": "9"}, grader="exact")[0].answers[0] == "B"
    with pytest.raises(UserError, match="row 3: its answer '9' names none of its options"):
        problems(*rows, rows[0] | {"answer": "9"})


@pytest.mark.parametrize(
    "row",
    [
        {"question": "2 + 2?", "response": "4", "reasoning_content": "Add."},
        {
            "messages": [
                {"role": "user", "content": "2 + 2?"},
                {"role": "assistant", "content": "4", "reasoning_content": "Add."},
            ]
        },
    ],
)
def test_a_worked_answer_keeps_its_reasoning(row):
    solution = demonstration(Record(row, 0, "row 0"), None, None).solution
    assert solution == "<think>\nAdd.\n</think>\n\n4"


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("x/y", "xy", False),
        ("(a+b)*c", "a+b*c", False),
        ("vitamin A pill", "vitamin pill", False),
        ("x - y", "**$x-y$**.", True),
        ("an X-ray", "x ray", True),
        ("the Netherlands", "Netherlands", True),
    ],
)
def test_an_exact_answer_keeps_what_changes_its_meaning(one, other, is_same):
    assert (exact_key(one) == exact_key(other)) == is_same
