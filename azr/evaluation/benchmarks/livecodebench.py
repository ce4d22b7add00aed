"""LiveCodeBench: contest problems, and predicting what their solutions return."""

import base64
import json
import pickletools
import re
import zlib
from decimal import Decimal, InvalidOperation
from typing import Any

from azr.data.records import Record
from azr.domains.python.code_o import ask_for_output
from azr.evaluation.benchmarks.cruxeval import PLAIN_TOKENS, assertion_holds, without_functions
from azr.graders.code import BrokenTestsError, FailedError
from azr.graders.problem import Graders, Problem
from azr.prompts.question import Completion, Instruction, Question, fence
from azr_sandbox.replies.programs import read_function, read_script
from azr_sandbox.replies.values import read_output

_SECONDS = 60.0  # the paper's
# The official runner lets solutions use these modules, and their names, without importing them.
_MODULES = """
    string re datetime collections heapq bisect copy math random statistics itertools functools
    operator io sys json builtins typing
""".split()  # noqa: SIM905
_PRELUDE = (
    "".join(f"from {module} import *\n" for module in _MODULES)
    + f"import {', '.join(_MODULES)}\nsys.setrecursionlimit(50_000)\n"
    + "sys.set_int_max_str_digits(50_000)\n"
)
# Contest programs often raise their stack limit, which the sandbox does not let them do.
_NO_LIMITS = (
    "try:\n    import resource\n    resource.setrlimit = lambda *_: None\n"
    "except ImportError:\n    pass\n"
)


def generation_problem(record: Record) -> Problem:
    task, starter = record.text("question_content"), record.get("starter_code") or ""
    record.require("public_test_cases")
    try:
        method = _json(record.get("metadata") or {}).get("func_name")
    except (ValueError, AttributeError):
        raise record.error("the field metadata is not a JSON object") from None

    def judge(response: str, graders: Graders) -> bool | None:
        tests, prelude = _tests(record), _PRELUDE + _NO_LIMITS
        if method:
            names = ("Solution", method)
            program = next(filter(None, (read_function(response, n, prelude) for n in names)), None)
        else:
            program = read_script(response, prelude)
        if program is None:
            return None
        try:
            if method:
                return _returns_right(program, method, tests, graders)
            return all(
                _same_lines(graders.code.output(program, given, _SECONDS), expected)
                for given, expected in tests
            )
        except FailedError:
            return False

    form = "The program reads standard input and prints its answer."
    form = f"Start from this code:\n\n{fence('python', starter)}" if starter else form
    opening = f"```python\n{starter.rstrip()}"
    question = Question(
        Instruction(f"{task}\n\n{form}\n\nGive the whole program in a `python` block.", str),
        Completion(f"{task}\n\nA solution in Python:\n{opening}", ("\n```",), str, opening),
    )
    alias = record.text("question_id")
    return Problem(record.id, record.place, question, judge, alias=alias, plain_tokens=1024)


def execution_problem(record: Record) -> Problem:
    program, call, output = (record.text(name) for name in ("code", "input", "output"))
    name = re.compile(rf"(?<![\w.]){re.escape(record.text('function_name'))}(?=\()")
    renamed, arguments = name.sub("f", program), call.strip().partition("(")[2][:-1]

    def judge(response: str, graders: Graders) -> bool | None:
        if (answer := read_output(response)) is None:
            return None
        return assertion_holds(_PRELUDE + without_functions(program), output, answer, graders)

    question, task = ask_for_output(renamed, arguments), (program, call)
    return Problem(record.id, record.place, question, judge, plain_tokens=PLAIN_TOKENS, task=task)


def _tests(record: Record) -> list[tuple[str, str]]:
    try:
        private = record.get("private_test_cases") or []
        if isinstance(private, str) and not private.lstrip().startswith("["):
            private = _unpickled_text(zlib.decompress(base64.b64decode(private)))
        tests = _json(record.get("public_test_cases")) + _json(private)
        pairs = [(test["input"], test["output"]) for test in tests]
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise BrokenTestsError(f"its tests cannot be read ({error})") from None
    if not pairs:
        raise BrokenTestsError("it has no tests")
    return pairs


def _unpickled_text(pickled: bytes) -> str:
    """The one string that the pickle holds, read from its opcodes. Nothing is run."""
    (text,) = (
        argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)
    )
    return text


def _json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _returns_right(
    program: str, method: str, tests: list[tuple[str, str]], graders: Graders
) -> bool:
    function = f"Solution().{method}" if "class Solution" in program else method
    for given, expected in tests:
        arguments = [json.loads(line) for line in given.split("\n")]
        (value,) = graders.code.call(program, function, [arguments], _SECONDS)
        if (list(value) if isinstance(value, tuple) else value) != json.loads(expected):
            return False
    return True


def _same_lines(printed: str, expected: str) -> bool:
    ours, theirs = (text.strip().split("\n") for text in (printed, expected))
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(printed: str, expected: str) -> bool:
    try:
        return list(map(Decimal, printed.split())) == list(map(Decimal, expected.split())) or (
            printed.strip() == expected.strip()
        )
    except InvalidOperation:
        return printed.strip() == expected.strip()
