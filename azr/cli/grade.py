"""Give the training verifier's verdict on each row of a JSON Lines file.

A row is {kind, program, input, output, answer}. kind is run, code_i, code_o, code_e or code_f.

example:
  echo '{"kind": "run", "program": "def f(x): return x * 2", "input": "21"}' | azr grade -
"""

import json
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from azr.cli.arguments import add_sandbox_overrides, sandbox_config
from azr.errors import UserError
from azr.jsonl import Line, read_lines
from azr_sandbox.rows import Row


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="JSON Lines; - is standard input")
    add_sandbox_overrides(parser)


def run(options: Namespace) -> None:
    from azr.assembly import start_verifier

    config = sandbox_config(options, "azr grade")
    rows = [_row(line, options.file) for line in read_lines(options.file)]
    with (
        closing(start_verifier(config)) as verifier,
        ThreadPoolExecutor(verifier.workers) as threads,
    ):
        for verdict in threads.map(verifier.grade, rows):
            print(json.dumps(verdict.to_dict()), flush=True)


def _row(line: Line, file: str) -> Row:
    try:
        if line.problem:
            raise ValueError(line.problem)
        return Row.from_mapping(line.fields)
    except ValueError as error:
        source = "standard input" if file == "-" else file
        raise UserError(f"{source}, line {line.number}: {error}. Nothing was graded.") from None
