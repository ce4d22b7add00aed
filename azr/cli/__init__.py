"""The `azr` command. Each subcommand is a thin module that imports its work when it runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from azr.cli import (
    check,
    compare,
    curriculum,
    doctor,
    eval,
    grade,
    prompts,
    report,
    retriever,
    seed,
    share,
    train,
)
from azr.data.text import printable
from azr.errors import SAMPLER_REMEDY, RunError, UserError, explained_shortages
from azr_sandbox import SandboxError

COMMANDS = {
    "train": train,
    "doctor": doctor,
    "prompts": prompts,
    "report": report,
    "eval": eval,
    "compare": compare,
    "curriculum": curriculum,
    "share": share,
    "seed": seed,
    "check": check,
    "grade": grade,
    "retriever": retriever,
}
_DESCRIPTION = """Train a language model to reason with no human data.

examples:
  azr train experiment=smoke     a whole run in seconds, with no download
  azr doctor model.path=MODEL    will this model train here?
  azr train model.path=MODEL
  azr COMMAND --help"""


class _Parser(argparse.ArgumentParser):
    """An argument parser that raises UserError instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a path's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explained_shortages(SAMPLER_REMEDY):
            return _run(sys.argv[1:] if arguments is None else list(arguments))
    except UserError as error:
        return _fail(str(error), 2)
    except RunError as error:
        return _fail(str(error), 1)
    except SandboxError as error:
        return _fail(f"The sandbox failed: {error}. A run resumes from its last checkpoint.", 1)
    except KeyboardInterrupt as stop:
        parts = ("Interrupted.", *stop.args, "The same command resumes a run or an evaluation.")
        return _fail(" ".join(parts), 1)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _run(arguments: list[str]) -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(prog="azr", description=_DESCRIPTION, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"azr {version('azr')}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(
            subparsers.add_parser(
                name, help=summary, description=module.__doc__, formatter_class=layout
            )
        )
    if not arguments or arguments[0] not in COMMANDS:
        parser.parse_args(arguments[:1])  # prints help, the version or the mistake
    # Intermixed, so that flags may stand between overrides.
    options = subparsers.choices[arguments[0]].parse_intermixed_args(arguments[1:])
    COMMANDS[arguments[0]].run(options)
    return 0


def _fail(message: str, status: int) -> int:
    print(f"azr: {printable(message)}", file=sys.stderr)
    return status
