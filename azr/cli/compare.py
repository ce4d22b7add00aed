"""Compare two evaluations problem by problem, to tell a gain from noise.

example:
  azr compare runs/quick-default/eval/step-000000 runs/quick-default/eval/step-000024
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("before", "after"):
        parser.add_argument(name, metavar=name.upper(), type=Path, help="an evaluation's folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> None:
    from azr.evaluation.comparison import compare
    from azr.evaluation.store import Store
    from azr.evaluation.summary import comparison_table

    changes = compare(Store(options.before), Store(options.after))
    print(json.dumps(changes) if options.json else printable(comparison_table(changes)))
