"""A user's own file of questions and answers."""

from azr.problems.problem import Problem
from azr.problems.questions import question_problem
from azr.problems.records import Record


def problem(record: Record) -> Problem:
    return question_problem(record, "math")
