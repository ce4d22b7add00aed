"""Train by self-play, on a data set, or both. Running it again on the same run.dir resumes.

examples:
  azr train experiment=smoke
  azr train model.path=HuggingFaceTB/SmolLM2-360M-Instruct run.dir=runs/360m
  azr train experiment=scale run.minutes=60 --dry-run --card h100
  azr train --from verl.yaml trainer.n_gpus_per_node=2
  azr train --from runs/first/config.yaml run.dir=runs/again
  azr train -m ablation=none,seeds_only run.seed=0,1,2 run.dir=runs/study
"""

from argparse import ArgumentParser, Namespace
from functools import partial

from azr.api import train
from azr.cli.arguments import add_launch
from azr.data.text import printable
from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_launch(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and the config; load no model"
    )
    parser.add_argument("--card", metavar="NAME", help="plan a dry run for this GPU, such as h100")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="a sweep: a run for each of key=a,b,..."
    )


def run(options: Namespace) -> None:
    if options.card and (options.multirun or not options.dry_run):
        raise UserError("--card only plans one run, so it needs --dry-run, and no -m.")
    if options.multirun:
        _sweep(options)
    elif options.dry_run:
        _dry_run(options)
    else:
        result = train(
            options.overrides, config_dir=options.config_dir, from_file=options.from_file
        )
        print(printable(result.summary))


def _dry_run(options: Namespace) -> None:
    from azr.config.compose import key_of
    from azr.trainer.launch import GPU_PRESET, checked_config
    from azr.trainer.plan import find_card, plan_of

    card, overrides = options.card and find_card(options.card), list(options.overrides)
    given = list(map(key_of, overrides))
    if card:  # the run is planned as it would be composed there
        has_preset = "experiment" in given or options.from_file
        overrides[:0] = [] if has_preset else [f"experiment={GPU_PRESET}"]
        overrides[:0] = ["model.device=cuda", f"cluster.device_gib={card.gib}"]
    config = checked_config(overrides, options.config_dir, options.from_file, dry_run=True)
    if card and config.model.device != "cuda":
        raise UserError(f"--card has no effect with model.device={config.model.device}.")
    print(plan_of(config, given, card) + config.to_yaml(), end="")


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
