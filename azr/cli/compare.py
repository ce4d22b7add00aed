"""Compare two evaluations problem by problem, to tell a gain from noise.

example:
  azr compare runs/quick-default/eval/step-000000 runs/quick-default/eval/step-000024
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.data.text import printable
from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("before", "after"):
        parser.add_argument(
            name, metavar=name.upper(), type=Path, help="an evaluation's folder, or a run"
        )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> None:
    from azr.evaluation.comparison import compare, differences
    from azr.evaluation.folder import EvalFolder
    from azr.evaluation.summary import comparison_table

    before, after = EvalFolder(_evaluation(options.before)), EvalFolder(_evaluation(options.after))
    changes = compare(before, after)
    if differing := differences(before, after):
        warning = f"Warning: not only the models differ: {'; '.join(differing)}."
        print(printable(warning), file=sys.stderr)
    print(json.dumps(changes) if options.json else printable(comparison_table(changes)))


def _evaluation(folder: Path) -> Path:
    """Return the evaluation's folder. For a run, that is its last evaluation."""
    folder = folder.expanduser()
    if not (folder / "run.json").exists():
        return folder
    results = sorted(folder.glob("eval/step-*/results.json"))
    if not results:
        raise UserError(f"{folder} is a run that has no evaluation. Make one with `azr eval`.")
    print(printable(f"{folder} stands for {results[-1].parent}."), file=sys.stderr)
    return results[-1].parent
