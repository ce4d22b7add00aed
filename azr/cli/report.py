"""Write one offline HTML page on a run, or on several grouped into arms by their configs.

examples:
  azr report runs/quick-default
  azr report runs/ours runs/paper --output compared.html
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.cli.arguments import add_exports, exports, write_exports
from azr.data.text import printable
from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", type=Path, help="a run's folder, or a sweep's"
    )
    add_exports(parser)
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=Path,
        help="report.html by default: in the run's folder, or for several in this one",
    )


def run(options: Namespace) -> None:
    from azr.runs.arms import runs_in, study_of
    from azr.runs.report.page import write_report

    runs = runs_in(options.runs)
    output = (
        options.output or (options.runs[0] if len(options.runs) == 1 else Path()) / "report.html"
    )
    if exports(options):
        write_exports(options, study_of(runs, options.names))
    try:
        write_report(runs, output.expanduser(), options.names)
    except OSError as error:
        raise UserError(f"{output} cannot be written: {error.strerror}.") from None
    print(printable(str(output)))
