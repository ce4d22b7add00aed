"""Train by self-play, on a data set, or both. Running it again on the same run.dir resumes.

examples:
  azr train experiment=smoke
  azr train model.path=HuggingFaceTB/SmolLM2-360M-Instruct run.dir=runs/360m
  azr train recipe=paper --dry-run
"""

import sys
from argparse import ArgumentParser, Namespace

from azr.api import train
from azr.cli.arguments import add_overrides
from azr.errors import UserError
from azr.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    add_overrides(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print and check the config; load no model"
    )


def run(options: Namespace) -> None:
    from azr.config.compose import compose, key_of
    from azr.config.schema import Config
    from azr.preflight import check_files, check_names

    config = compose(Config, options.overrides, options.config_dir)
    if "experiment" not in map(key_of, options.overrides):
        print(
            f"Using experiment={config.experiment}, which fits a laptop's CPU and any GPU.",
            file=sys.stderr,
        )
    if not options.dry_run:
        print(train(options.overrides, config_dir=options.config_dir).summary)
        return
    check_names(config, list(map(key_of, options.overrides)))
    try:
        check_files(config)
    except UserError as error:  # the files may be on the machine that will train
        print(f"Warning: {printable(str(error))}", file=sys.stderr)
    print(config.to_yaml(), end="")
