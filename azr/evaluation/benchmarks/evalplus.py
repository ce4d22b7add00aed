"""HumanEval, and EvalPlus's HumanEval+ and MBPP+: write a function that passes hidden tests."""

import re

from azr.data.records import Record
from azr.evaluation.benchmarks.evalplus_inputs import has_inputs, tests_from_inputs
from azr.graders.code import Tests
from azr.graders.problem import Problem
from azr.graders.questions import tests_judge
from azr.prompts.question import NEXT_STATEMENT, Completion, Instruction, Question, fence

# Faults of the published test files that EvalPlus's own runner does not have.
_REPAIRS = {
    # HumanEval/32 unpacks the root in place of the coefficients, so that nothing passes.
    "assert _poly(*candidate(*inp), inp) <=": "assert abs(_poly(*inp, candidate(*inp))) <=",
    # Mbpp/737, 787 and 794 assert nothing, so that everything passes.
    "        exact_match = exp == (out is not None)\n": (
        "        exact_match = exp == (out is not None)\n    assert exact_match\n"
    ),
}
_TRIAL_CALLS = ("\nassert", "\nprint(", "\nif __name__", '\n"""', "\n```")


def humaneval_problem(record: Record, plus: bool = False) -> Problem:
    stub, function = record.text("prompt"), record.text("entry_point")
    reference = stub + record.text("canonical_solution")
    if plus and has_inputs(record):  # its `test` is then only HumanEval's own
        tests = tests_from_inputs(record, reference)
    else:
        tests = Tests(f"{_repaired(record.text('test'))}\ncheck({function})", function, reference)
    instruction = (
        f"Complete this function.\n\n{fence('python', stub.strip())}\n\n"
        "Give the whole function in a `python` block."
    )
    question = Question(
        Instruction(instruction, str), Completion(stub.strip(), NEXT_STATEMENT, str)
    )
    return Problem(record.id, record.place, question, tests_judge(tests, stub))


def mbpp_problem(record: Record) -> Problem:
    if has_inputs(record):
        task, _, example = record.text("prompt").strip().strip('"').strip().partition("\nassert")
        tests = tests_from_inputs(record, record.text("canonical_solution"))
        return _mbpp_problem(record, task, f"assert{example}", tests)
    reference, (example, *_) = record.text("code"), record.texts("test_list")
    defined = re.findall(r"^def (\w+)", reference, re.MULTILINE)
    function = next((name for name in re.findall(r"\w+", example) if name in defined), None)
    if function is None:
        raise record.error("its first test calls no function of its code")
    tests = Tests(_repaired(record.text("test")), function, reference)
    return _mbpp_problem(record, record.text("prompt"), example, tests)


def _mbpp_problem(record: Record, task: str, example: str, tests: Tests) -> Problem:
    instruction = (
        f"{task}\n\nIt must pass tests like this one:\n\n{fence('python', example)}\n\n"
        "Give the whole solution in a `python` block."
    )
    question = Question(
        Instruction(instruction, str),
        Completion(f'"""\n{task}\n{example}\n"""\n', _TRIAL_CALLS, str),
    )
    number = record.id.removeprefix("Mbpp/")
    alias = f"Mbpp/{number}" if number == record.id else number
    return Problem(record.id, record.place, question, tests_judge(tests), alias=alias)


def _repaired(tests: str) -> str:
    for fault, repair in _REPAIRS.items():
        tests = tests.replace(fault, repair)
    return tests
