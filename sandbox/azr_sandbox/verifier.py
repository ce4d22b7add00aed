"""The rules that turn runs into verdicts. Every reward comes from here.

Expected outputs stay in this process: a worker gets a program and an input, and its result is
compared here, as plain data.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from azr_sandbox import addresses
from azr_sandbox.execution import Call, Failed, Limits, Returned, execute
from azr_sandbox.literals import are_literal_arguments, read_arguments, read_result, read_value
from azr_sandbox.pool import Pool, SandboxError
from azr_sandbox.programs import (
    forbidden_use,
    import_statements,
    may_depend_on_hashing,
    without_idle_imports,
)
from azr_sandbox.rows import Row, Verdict
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_program
from azr_sandbox.values import same, same_but_for_rounding

# Each further seed halves the chance of missing the order of a two-element set.
HASH_SEEDS = 16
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

    def _validate(self, row: Row) -> Verdict:
        program, given = row.program, row.inputs[0]
        first = self._run([program], given, self._task_limits)
        if isinstance(first, Failed):
            return Verdict("invalid", first.reason, first.cause)
        if self._shows_an_address(program, given):
            reason = "it turns an address into text, and that differs between runs"
            return Verdict("invalid", reason, "nondeterministic")
        for again in self._reruns(program, given):
            if isinstance(again, Failed) and again.cause == "timeout":
                return Verdict("invalid", again.reason, again.cause)
            if not _returns(again, first.value):
                return Verdict("invalid", "the result differs between runs", "nondeterministic")
        literal_input = (
            given if are_literal_arguments(given) else self._literal_stand_in(program, first)
        )
        return Verdict(
            "valid", "runs, and gives the same result each time", None, first.text, literal_input
        )

    def _label_error(self, row: Row) -> Verdict:
        program, given = row.program, row.inputs[0]
        first = self._run([program], given, self._task_limits)
        if isinstance(first, Failed) and not first.exception:
            return Verdict("invalid", first.reason, first.cause)
        if not _error_label(first).isidentifier():
            return Verdict("invalid", "the exception's class has no plain name", "not_plain")
        if any(_error_label(r) != _error_label(first) for r in self._reruns(program, given)):
            return Verdict("invalid", "the outcome differs between runs", "nondeterministic")
        return Verdict("valid", "ends in the same way each time", None, _error_label(first))

    def _shows_an_address(self, program: str, given: str) -> bool:
        if (sources := addresses.watched(program, given)) is None:
            return False
        call = Call(sources, given, are_literal_arguments(given))
        result = execute(self._pool, call, self._task_limits)
        return isinstance(result, Failed) and result.exception == addresses.EXCEPTION

    def _reruns(self, program: str, given: str) -> Iterator[Returned | Failed]:
        hashing_matters = may_depend_on_hashing(parse_program(program), parse_argument_list(given))
        call = Call((program,), given, are_literal_arguments(given))
        for hash_seed in range(1, HASH_SEEDS if hashing_matters else 2):
            yield execute(self._pool, call, self._task_limits, hash_seed)

    def _literal_stand_in(self, program: str, result: Returned) -> str | None:
        """Return the input as a literal, if the program gives the same result for it.

        It may not, because a literal loses aliasing and subclasses.
        """
        literal = result.literal_input
        if not (literal and are_literal_arguments(literal)):
            return None
        again = self._run([program], literal, self._task_limits)
        return literal if _returns(again, result.value) else None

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
        return _compare(self._run([row.program], row.answer, self._answer_limits), expected)

    def _grade_function(self, row: Row) -> Verdict:
        sources = [row.answer]
        with suppress(ParseError):
            sources = [without_idle_imports(row.answer)]
        with suppress(ParseError):  # the solver never saw the program's imports
            imports = import_statements(parse_program(row.program))
            sources[:0] = (line for line in imports if not forbidden_use(parse_program(line)))
        expected = [self._expected(row, index) for index in range(len(row.inputs))]
        for number, (given, output) in enumerate(zip(row.inputs, expected, strict=True), 1):
            # The pairs cannot show whether the rule is `x / 10 * 3` or `3 * x / 10`.
            result = self._run(sources, given, self._answer_limits)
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
        verdict = self._validate(Row("run", row.program, (row.inputs[index],)))
        if verdict.output is None:
            raise _UnlabelledError(verdict.reason)
        return read_value(verdict.output)

    def _run(self, sources: list[str], given: str, limits: Limits) -> Returned | Failed:
        try:
            trees = [parse_program(source) for source in sources]
        except ParseError as error:
            return Failed("syntax", f"the program does not parse: {error}")
        try:
            arguments = parse_argument_list(given)
        except ParseError as error:
            return Failed("syntax", f"the input does not parse: {error}")
        if reason := forbidden_use(*trees, arguments):
            return Failed("forbidden", reason)
        return execute(
            self._pool, Call(tuple(sources), given, are_literal_arguments(given)), limits
        )


def _error_label(result: Returned | Failed) -> str:
    return "NoError" if isinstance(result, Returned) else result.exception or ""


def _returns(result: Returned | Failed, expected: object) -> bool:
    return isinstance(result, Returned) and same(result.value, expected)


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
