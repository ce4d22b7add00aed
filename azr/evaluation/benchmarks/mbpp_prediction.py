"""`mbpp_o` and `mbpp_i`: CRUXEval's two questions, asked about MBPP+'s solutions.

People wrote these programs, so the set shows whether training carries over. It is meant for tuning.
"""

import ast
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from azr.config.schema import SandboxConfig
from azr.data.records import Record
from azr.domains.python.source import renamed, top_level_names
from azr.graders.verifier import start_verifier
from azr_sandbox import SandboxError
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import ParseError, parse_program

_LONGEST_PROGRAM, _LONGEST_INPUT, _LONGEST_OUTPUT = 300, 60, 50  # characters
_MOST_CALLS = 3
_LONG_FLOAT = re.compile(r"\.\d{5}")


def prediction_records(records: list[Record], config: SandboxConfig) -> list[Record]:
    """Turn MBPP+'s rows into rows with CRUXEval's fields. Rows that have those already stay."""
    if records[0].get("output") is not None:
        return records
    with closing(start_verifier(config)) as verifier, ThreadPoolExecutor(verifier.workers) as pool:
        found = pool.map(
            lambda record: list(islice(_calls(record, verifier), _MOST_CALLS)), records
        )
        return [
            replace(record, fields={"id": f"mbpp{record.id.removeprefix('Mbpp/')}_{n}", **fields})
            for record, calls in zip(records, found, strict=True)
            for n, fields in enumerate(calls)
        ]


def _calls(record: Record, verifier: Verifier) -> Iterator[dict[str, str]]:
    """Yield the solution with each test's call that is short, and gives a new output."""
    try:
        code = _bare(record.text("code"))
        tests = [parse_program(test) for test in record.texts("test_list")]
    except ParseError as error:
        raise record.error(f"its code or a test is not Python: {error}") from None
    outputs = {"None"}  # which also stands for a call that fails
    for name, given in filter(None, (_literal_call(test, top_level_names(code)) for test in tests)):
        program = renamed(code, name, "f")
        if len(program) > _LONGEST_PROGRAM or len(given) > _LONGEST_INPUT:
            continue
        verdict = verifier.grade(Row("run", program, (given,)))
        if verdict.verdict == "error":
            raise SandboxError(verdict.reason)
        output = str(verdict.output)
        if (
            output not in outputs
            and len(output) <= _LONGEST_OUTPUT
            and not _LONG_FLOAT.search(output)
        ):
            outputs.add(output)
            yield {"code": program, "input": given, "output": output}


def _literal_call(test: ast.Module, names: set[str]) -> tuple[str, str] | None:
    """Find the test's call of one of these functions, if all its arguments are literals."""
    for node in ast.walk(test):
        match node:
            case ast.Call(ast.Name(name), arguments, []) if name in names:
                with suppress(ValueError, TypeError):
                    return name, ", ".join(repr(ast.literal_eval(part)) for part in arguments)
    return None


def _bare(code: str) -> str:
    """Rewrite the code without its comments, docstrings and annotations."""
    tree = parse_program(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.FunctionDef | ast.Module) and ast.get_docstring(node):
            node.body = node.body[1:]
    return ast.unparse(tree)
