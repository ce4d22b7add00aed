"""The math sets. They differ in where a row keeps its answer."""

from azr.data.records import Record
from azr.graders.math_answers import has_box, last_boxes
from azr.graders.problem import Problem
from azr.graders.questions import answers_of, final_math, math_judge, worded

_REASONING_TOKENS = 16_000  # the paper's


def problem(record: Record, field: str = "problem") -> Problem:
    question = record.text(*dict.fromkeys([field, "problem", "question"]))
    return _problem(record, question, final_math(answers_of(record)[0]))


def minerva_problem(record: Record) -> Problem:
    if record.get("solution") is None:
        return problem(record)
    if (gold := last_boxes(record.text("solution"))) is None:
        raise record.error("its solution has no boxed answer")
    return _problem(record, record.text("problem", "question"), gold)


def olympiad_problem(record: Record) -> Problem:
    question = f"{record.get('context') or ''}\n{record.text('question')}".strip()
    try:  # one for each part, or none
        tolerance = min(float(part or 0) for part in str(record.get("error") or "").split(","))
    except ValueError:
        raise record.error("the field error must be a number") from None
    return _problem(record, question, ", ".join(record.texts("final_answer")), tolerance)


def _problem(record: Record, question: str, gold: str, tolerance: float = 0.0) -> Problem:
    return Problem(
        record.id,
        record.place,
        worded(question, "math"),
        math_judge([gold], tolerance),
        reasoning_tokens=_REASONING_TOKENS,
        survives_cut=has_box,
        math_golds=(gold,),
    )
