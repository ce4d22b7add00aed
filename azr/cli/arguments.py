"""Arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from azr.errors import UserError

if TYPE_CHECKING:
    from azr.config.schema import SandboxConfig
    from azr.runs.arms import Study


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
        "--csv", metavar="FILE", type=Path, help="write the arms' scores as a table"
    )
    parser.add_argument(
        "--svg", metavar="FILE", type=Path, help="draw the arms' scores as a figure"
    )


def write_exports(options: Namespace, study: "Study") -> None:
    from azr.runs.report.study import write_csv, write_svg

    for file, write in ((options.csv, write_csv), (options.svg, write_svg)):
        try:
            if file:
                write(study, file.expanduser())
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
