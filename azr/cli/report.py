"""Write one offline HTML page on a run, or on several laid over each other.

examples:
  azr report runs/quick-default
  azr report runs/ours runs/paper --output compared.html
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.data.text import printable
from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", type=Path, help="a run folder")
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=Path,
        help="report.html by default: in the run's folder, or for several in this one",
    )


def run(options: Namespace) -> None:
    from azr.runs.report.page import write_report
    from azr.runs.stored import StoredRun

    runs = [StoredRun(path.expanduser()) for path in options.runs]
    output = options.output or (runs[0].path if len(runs) == 1 else Path()) / "report.html"
    try:
        write_report(runs, output.expanduser())
    except OSError as error:
        raise UserError(f"{output} cannot be written: {error.strerror}.") from None
    print(printable(str(output)))
