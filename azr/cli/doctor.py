"""Say within minutes whether this machine, model and config will train, and what to change.

It takes the arguments of `azr train`, runs one small step, and keeps nothing. Its exit status is 2
if a check fails.

examples:
  azr doctor
  azr doctor model.path=HuggingFaceTB/SmolLM2-360M-Instruct prompt.style=think
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from azr.cli.arguments import add_launch
from azr.errors import RunError, UserError
from azr.text import printable

if TYPE_CHECKING:
    from azr.config.schema import Config
    from azr.doctor.finding import Finding


def add_arguments(parser: ArgumentParser) -> None:
    add_launch(parser)


def run(options: Namespace) -> None:
    from azr.launch import named_config

    config = named_config(options.overrides, options.config_dir, options.from_file)
    levels = []
    for finding in _examine(config):
        print(printable(str(finding)), flush=True)
        levels.append(finding.level)
    if "FAIL" in levels:
        raise UserError("This will not train as it is. The lines that start with FAIL say why.")
    print(f"\nThis will train{', but see the warnings' * ('warn' in levels)}.")


def _examine(config: "Config") -> "Iterator[Finding]":
    from azr.doctor.finding import Finding
    from azr.doctor.machine import examine_machine

    yield from (findings := list(examine_machine(config)))
    if any(finding.level == "FAIL" for finding in findings):
        return

    from azr.doctor.tokenizer import examine_tokenizer
    from azr.doctor.trial import try_a_step

    try:
        yield from examine_tokenizer(config)
        yield from try_a_step(config)
    except (UserError, RunError) as error:
        yield Finding("FAIL", "trial", str(error))
