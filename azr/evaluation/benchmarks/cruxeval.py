"""CRUXEval, by its own rule: `assert output == answer`, where the answer is any expression.

The answer is evaluated apart from the output, so only its value can make the assertion hold.
"""

import ast
from contextlib import suppress
from itertools import pairwise

from azr.data.records import Record
from azr.domains.python.code_i import ask_for_input
from azr.domains.python.code_o import ask_for_output
from azr.graders.code import BrokenTestsError, FailedError
from azr.graders.problem import Graders, Problem
from azr_sandbox.literals import read_result
from azr_sandbox.replies.values import read_call, read_output
from azr_sandbox.syntax import ParseError, parse_program

_SECONDS = 3.0
PLAIN_TOKENS = 128


def input_problem(record: Record) -> Problem:
    program, output = record.text("code"), record.text("output")

    def judge(response: str, graders: Graders) -> bool | None:
        call = read_call(response)
        return None if call is None else assertion_holds(program, output, call, graders)

    question, task = ask_for_input(program, output), (program, output)
    return Problem(record.id, record.place, question, judge, plain_tokens=PLAIN_TOKENS, task=task)


def output_problem(record: Record) -> Problem:
    program, given, output = (record.text(name) for name in ("code", "input", "output"))

    def judge(response: str, graders: Graders) -> bool | None:
        if (answer := read_output(response)) is None:
            return None
        return assertion_holds(without_functions(program), output, answer, graders)

    question, task = ask_for_output(program, given), (program, given)
    return Problem(record.id, record.place, question, judge, plain_tokens=PLAIN_TOKENS, task=task)


def assertion_holds(program: str, output: str, answer: str, graders: Graders) -> bool:
    try:
        expected = _values(program, [output], graders)
    except FailedError:
        raise BrokenTestsError("its output is not a Python value") from None
    try:
        values = expected + _values(program, _compared(answer), graders)
    except (FailedError, ParseError):
        return False
    return all(left == right for left, right in pairwise(values))


def without_functions(program: str) -> str:
    """Return the program with its functions set to None, as the scope of a predicted output.

    With the functions in scope, the call itself would be a correct answer.
    """
    try:
        statements = parse_program(program).body
    except ParseError as error:
        raise BrokenTestsError(f"its program does not parse: {error}") from None
    functions = [s.name for s in statements if isinstance(s, ast.FunctionDef | ast.ClassDef)]
    names = dict.fromkeys(["f", *functions])
    return "\n".join([program, *(f"{name} = None" for name in names)])


def _compared(answer: str) -> list[str]:
    """Return the expressions that `assert output == answer` compares with the output.

    In an assertion, what follows a bare comma is the message, and `==` chains.
    """
    line = f"assert _ == {answer}"
    match parse_program(line).body:
        case [ast.Assert(ast.Compare(ast.Name("_"), operators, parts))] if all(
            isinstance(operator, ast.Eq) for operator in operators
        ):
            return [f"({ast.get_source_segment(line, part)})" for part in parts]
    return [answer]


def _values(program: str, expressions: list[str], graders: Graders) -> list[object]:
    with suppress(ParseError):
        return [read_result(expression) for expression in expressions]
    function = f"lambda: [{', '.join(f'({part}{chr(10)})' for part in expressions)}]"
    (values,) = graders.code.call(program, function, [()], _SECONDS)
    if not (isinstance(values, list) and len(values) == len(expressions)):
        raise FailedError
    return values
