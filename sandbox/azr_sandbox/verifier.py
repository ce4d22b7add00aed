"""The rules that turn runs into verdicts. Every reward comes from here.

Expected outputs stay in this process: a worker gets a program and an input, and its result is
compared here, as plain data.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from azr_sandbox.execution import Failed, Limits, Returned
from azr_sandbox.literals import read_arguments, read_result, read_value
from azr_sandbox.pool import Pool, SandboxError
from azr_sandbox.programs import forbidden_use, import_statements, without_idle_imports
from azr_sandbox.rows import Row
from azr_sandbox.study import Findings, Study, run_study
from azr_sandbox.syntax import ParseError, parse_program
from azr_sandbox.validation import Program
from azr_sandbox.values import same, same_but_for_rounding
from azr_sandbox.verdict import Verdict

# Answers get more time than tasks, so that the true answer to a slow task is never too slow.
ANSWER_TIME_FACTOR = 2

_CLASS_NAME = re.compile(r"""\A\s*(?:<class )?['"`]?([\w.]+)""")
_CORRECT = Verdict("correct", "matches the expected result")


class _UnlabelledError(Exception):
    """The row gives no readable output, and its program yields none."""


class Rules:
    """Judges rows, with one rule for each kind."""

    def __init__(self, pool: Pool, limits: Limits) -> None:
        self._pool = pool
        self._task_limits = limits
        self._answer_limits = replace(limits, cpu_seconds=limits.cpu_seconds * ANSWER_TIME_FACTOR)

    def judge(self, row: Row) -> Verdict:
        rule = {
            "run": self._validate,
            "run_e": self._label_error,
            "code_i": self._grade_input,
            "code_o": self._grade_output,
            "code_e": self._grade_error,
            "code_f": self._grade_function,
        }[row.kind]
        try:
            return rule(row)
        except SandboxError as error:
            return Verdict("error", str(error), "sandbox")
        except _UnlabelledError as error:
            return Verdict("error", f"the task has no usable output: {error}", "unlabelled")

    def validate(self, program: str, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        try:
            return Program(self._pool, [program], self._task_limits).validate(inputs, enough)
        except SandboxError as error:
            return dict.fromkeys(inputs, Verdict("error", str(error), "sandbox"))

    def study(self, study: Study) -> Findings:
        return run_study(self._pool, study, self._task_limits)

    def _validate(self, row: Row) -> Verdict:
        return self.validate(row.program, row.inputs[:1], 1)[row.inputs[0]]

    def _label_error(self, row: Row) -> Verdict:
        return Program(self._pool, [row.program], self._task_limits).label_error(row.inputs[0])

    def _grade_output(self, row: Row) -> Verdict:
        expected = self._expected(row, 0)
        try:
            answer = read_result(row.answer)
        except ParseError as error:
            return Verdict("wrong", f"the answer is not a literal value: {error}", "not_literal")
        return (
            _CORRECT
            if same(answer, expected)
            else Verdict("wrong", "the value differs", "mismatch")
        )

    def _grade_input(self, row: Row) -> Verdict:
        expected = self._expected(row, 0)
        try:
            read_arguments(row.answer)
        except ParseError as error:
            return Verdict(
                "wrong", f"the answer is not a list of literal arguments: {error}", "not_literal"
            )
        (result,) = Program(self._pool, [row.program], self._answer_limits).run([row.answer])
        return _compare(result, expected)

    def _grade_function(self, row: Row) -> Verdict:
        sources = [row.answer]
        with suppress(ParseError):
            sources = [without_idle_imports(row.answer)]
        with suppress(ParseError):  # the solver never saw the program's imports
            imports = import_statements(parse_program(row.program))
            sources[:0] = (line for line in imports if not forbidden_use(parse_program(line)))
        expected = [self._expected(row, index) for index in range(len(row.inputs))]
        results = Program(self._pool, sources, self._answer_limits).run(row.inputs)
        for number, (result, output) in enumerate(zip(results, expected, strict=True), 1):
            # The pairs cannot show whether the rule is `x / 10 * 3` or `3 * x / 10`.
            verdict = _compare(result, output, same_but_for_rounding)
            if verdict.verdict == "wrong":
                return replace(
                    verdict, reason=f"pair {number} of {len(expected)}: {verdict.reason}"
                )
        return _CORRECT

    def _grade_error(self, row: Row) -> Verdict:
        if row.outputs:
            expected = row.outputs[0]
        elif (labelled := self._label_error(row)).output:
            expected = labelled.output
        else:
            raise _UnlabelledError(labelled.reason)
        if not _class_name(expected):
            raise _UnlabelledError("it names no exception")
        if _class_name(row.answer) == _class_name(expected) and not _is_hedged(row.answer):
            return _CORRECT
        return Verdict("wrong", "the exception differs", "mismatch")

    def _expected(self, row: Row, index: int) -> object:
        """Return the row's output. If that is a repr that cannot be read, run the program."""
        with suppress(ParseError, IndexError):
            return read_value(row.outputs[index])
        if not row.inputs:
            raise _UnlabelledError("it is not a literal")
        given = row.inputs[index]
        verdict = Program(self._pool, [row.program], self._task_limits).validate([given], 1)[given]
        if verdict.output is None:
            raise _UnlabelledError(verdict.reason)
        return read_value(verdict.output)


def _compare(
    result: Returned | Failed, expected: object, equal: Callable[[object, object], bool] = same
) -> Verdict:
    if isinstance(result, Failed):
        return Verdict("wrong", result.reason, result.cause)
    return (
        _CORRECT
        if equal(result.value, expected)
        else Verdict("wrong", "the result differs", "mismatch")
    )


def _class_name(text: str) -> str:
    """Normalise an exception's name.

    `json.decoder.JSONDecodeError: bad` and `'jsondecodeerror'` name the same class.
    """
    name = _CLASS_NAME.match(text)
    return name[1].strip(".").rpartition(".")[2].lower() if name else ""


def _is_hedged(answer: str) -> bool:
    """Whether what follows the class, unless it is a message, denies it or names another."""
    rest = _CLASS_NAME.sub("", answer)
    return not rest.startswith((":", "(")) and bool(re.search(r"Error|Exception|\bnot\b|n't", rest))
