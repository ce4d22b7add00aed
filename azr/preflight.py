"""Checks that need no model, so that a mistake shows in a second rather than after the loading."""

from azr.config.schema import Config
from azr.selfplay.seeds import read_sound_seeds, seed_files
from azr.tasks.registry import make_kinds
from azr.tasks.styles import read_template


def check_names(config: Config) -> None:
    make_kinds(config.selfplay.kinds, config.selfplay.proposer)


def check_files(config: Config) -> None:
    read_template(config.prompt)
    for path in seed_files(config.selfplay.seeds):
        read_sound_seeds(path)
