"""Train by self-play, on a data set, or both. Running it again on the same run.dir resumes.

examples:
  azr train experiment=smoke
  azr train model.path=HuggingFaceTB/SmolLM2-360M-Instruct run.dir=runs/360m
  azr train experiment=coder3b --dry-run
  azr train --from verl.yaml trainer.n_gpus_per_node=2
  azr train --from runs/first/config.yaml run.dir=runs/again
  azr train -m ablation=none,seeds_only run.seed=0,1,2 run.dir=runs/study
"""

from argparse import ArgumentParser, Namespace
from functools import partial

from azr.api import train
from azr.cli.arguments import add_launch
from azr.data.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    add_launch(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print and check the config; load no model"
    )
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="a sweep: a run for each of key=a,b,..."
    )


def run(options: Namespace) -> None:
    from azr.trainer.launch import checked_config

    if options.multirun:
        _sweep(options)
    elif options.dry_run:
        config = checked_config(
            options.overrides, options.config_dir, options.from_file, dry_run=True
        )
        print(config.to_yaml(), end="")
    else:
        result = train(
            options.overrides, config_dir=options.config_dir, from_file=options.from_file
        )
        print(printable(result.summary))


def _sweep(options: Namespace) -> None:
    from azr.trainer.sweep import plan_sweep, run_sweep

    folder, cells = plan_sweep(options.overrides, options.config_dir, options.from_file)
    if options.dry_run:
        print(*(printable(" ".join(cell.overrides)) for cell in cells), sep="\n")
        return
    flags = {"--config-dir": options.config_dir, "--from": options.from_file}
    given = [f"{flag}={value}" for flag, value in flags.items() if value]
    run_sweep(folder, cells, partial(_train_one, given))


def _train_one(flags: list[str], overrides: list[str]) -> int:
    from azr.cli import main

    return main(["train", *flags, *overrides])
