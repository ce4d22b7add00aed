"""Train by self-play, on a data set, or both. Running it again on the same run.dir resumes.

examples:
  azr train experiment=smoke
  azr train model.path=HuggingFaceTB/SmolLM2-360M-Instruct run.dir=runs/360m
  azr train experiment=coder3b --dry-run
  azr train --from verl.yaml trainer.n_gpus_per_node=2
"""

from argparse import ArgumentParser, Namespace

from azr.api import train
from azr.cli.arguments import add_launch
from azr.data.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    add_launch(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print and check the config; load no model"
    )


def run(options: Namespace) -> None:
    from azr.trainer.launch import checked_config

    if options.dry_run:
        config = checked_config(
            options.overrides, options.config_dir, options.from_file, dry_run=True
        )
        print(config.to_yaml(), end="")
    else:
        result = train(
            options.overrides, config_dir=options.config_dir, from_file=options.from_file
        )
        print(printable(result.summary))
