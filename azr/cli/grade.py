"""Give the training verifier's verdict on each row of a file.

A row is {kind, program, input, output, answer}. kind is run, code_i, code_o, code_e or code_f.

example:
  echo '{"kind": "run", "program": "def f(x): return x * 2", "input": "21"}' | azr grade -
"""

import json
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from azr.cli.arguments import add_sandbox_overrides, sandbox_config
from azr.data.records import Record, read_records
from azr_sandbox.rows import Row


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="JSON Lines, CSV, TSV or parquet; - is standard input"
    )
    add_sandbox_overrides(parser)


def run(options: Namespace) -> None:
    from azr.graders.verifier import start_verifier

    config = sandbox_config(options, "azr grade")
    rows = [_row(record) for record in read_records(options.file)]
    with (
        closing(start_verifier(config)) as verifier,
        ThreadPoolExecutor(verifier.workers) as threads,
    ):
        for verdict in threads.map(verifier.grade, rows):
            print(json.dumps(verdict.to_dict()), flush=True)


def _row(record: Record) -> Row:
    try:
        if record.problem:
            raise ValueError(record.problem)
        texts = ("kind", "program", "snippet", "input", "output", "answer")
        return Row.from_mapping(record.select(texts, lists=("inputs", "outputs")))
    except ValueError as error:
        raise record.error(f"{error}. Nothing was graded") from None
