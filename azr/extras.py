"""Prints the extras that a command's arguments call for, so that a script can install them."""

import sys
from contextlib import suppress
from itertools import pairwise

from azr.errors import UserError
from azr.launch import resolve
from azr.preflight import needed_extras


def main(arguments: list[str]) -> None:
    def flag(name: str) -> str | None:
        given = [a.partition("=")[2] for a in arguments if a.startswith(f"{name}=")]
        given += [value for key, value in pairwise(arguments) if key == name]
        return given[-1] if given else None

    overrides = [a for a in arguments if "=" in a and not a.startswith("-")]
    with suppress(UserError):  # the command itself will explain it
        config, _ = resolve(overrides, flag("--config-dir"), flag("--from"))
        print(",".join([*needed_extras(config), *config.track.to]))


if __name__ == "__main__":
    main(sys.argv[1:])
