"""Arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from azr.errors import UserError

if TYPE_CHECKING:
    from azr.config.schema import SandboxConfig
    from azr.runs.arms import Study

_FORMATS = ("csv", "svg", "pdf")


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="config overrides")
    parser.add_argument(
        "--config-dir", metavar="DIR", help="a folder with your own experiment/ or recipe/ files"
    )


def add_launch(parser: ArgumentParser) -> None:
    add_overrides(parser)
    parser.add_argument(
        "--from", dest="from_file", metavar="FILE", help="a run's config.yaml, or a verl-style YAML"
    )


def add_sandbox_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="sandbox.key=value", help="such as sandbox.cpu_seconds=10"
    )


def add_exports(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--names",
        metavar="A,B",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=[],
        help="names for the arms, in the order of the table",
    )
    for format in _FORMATS:
        what = "write a table" if format == "csv" else "draw a figure"
        parser.add_argument(
            f"--{format}", metavar="FILE", type=Path, help=f"{what} of the scores, or of --metric"
        )
    parser.add_argument("--metric", help="export the curve of this key of metrics.jsonl")
    parser.add_argument(
        "--against",
        choices=("steps", "tokens", "minutes"),
        help="the curves' axis (default: steps)",
    )


def exports(options: Namespace) -> dict[str, Path]:
    """Return the files that were asked for, by format."""
    files = {format: file for format in _FORMATS if (file := getattr(options, format))}
    if options.metric and not files:
        raise UserError("--metric needs a file to write: --svg, --pdf or --csv.")
    if options.against and not (options.metric or files.keys() - {"csv"}):
        raise UserError("--against needs a curve: add --metric, --svg or --pdf.")
    return files


def write_exports(options: Namespace, study: "Study") -> None:
    from azr.runs.report.figures import write_curves, write_scores
    from azr.runs.report.study import write_csv

    axis = options.against or "steps"
    for format, file in exports(options).items():
        try:
            if options.metric:
                write_curves(study, file.expanduser(), format, options.metric, axis)
            elif format == "csv":
                write_csv(study, file.expanduser())
            else:
                write_scores(study, file.expanduser(), format, axis)
        except OSError as error:
            raise UserError(f"{file} cannot be written: {error.strerror}.") from None


def refuse_unread(overrides: list[str], read: tuple[str, ...], command: str) -> None:
    """Raise UserError for an override that the command would not read, rather than ignore it."""
    from azr.config.compose import key_of

    for key in map(key_of, overrides):
        if not key.startswith(read):
            raise UserError(f"{key} has no effect on `{command}`. Leave it out.")


def sandbox_config(options: Namespace, command: str, also: tuple[str, ...] = ()) -> "SandboxConfig":
    """Apply the overrides to the schema's sandbox limits, not to a preset's faster ones.

    `also` are other keys that the command reads.
    """
    from azr.config.compose import compose, key_of
    from azr.config.schema import Config, SandboxConfig

    if not options.overrides:
        return SandboxConfig()
    given = compose(Config, options.overrides).sandbox
    refuse_unread(options.overrides, ("sandbox.", *also), command)
    keys = map(key_of, options.overrides)
    names = (key.removeprefix("sandbox.") for key in keys if key.startswith("sandbox."))
    return SandboxConfig(**{name: getattr(given, name) for name in names})
