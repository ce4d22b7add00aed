"""For `scripts/selfplay.sh`: prints the extras that a command's arguments call for.

It runs before torch is installed, and refuses a run that this machine cannot do, so that no
gigabytes are downloaded for it.
"""

import sys
from itertools import pairwise

from azr.cluster.toolchain import check_compiler, check_driver_for_vllm
from azr.data.text import printable
from azr.errors import UserError
from azr.trainer.launch import resolve
from azr.trainer.preflight import check_disk, check_gpus, check_model, needed_extras

_CHECKS = (check_gpus, check_driver_for_vllm, check_compiler, check_model, check_disk)


def main(arguments: list[str]) -> int:
    def flag(name: str) -> str | None:
        given = [a.partition("=")[2] for a in arguments if a.startswith(f"{name}=")]
        given += [value for key, value in pairwise(arguments) if key == name]
        return given[-1] if given else None

    overrides = [a for a in arguments if "=" in a and not a.startswith("-")]
    try:
        config, _ = resolve(overrides, flag("--config-dir"), flag("--from"))
    except UserError:  # the command itself will explain it
        return 0
    will_train = not {"--dry-run", "--help", "-h"} & set(arguments)
    try:
        if will_train:
            for check in _CHECKS:
                check(config)
    except UserError as error:
        print(f"azr: {printable(str(error))}", file=sys.stderr)
        return 2
    print(",".join([*needed_extras(config), *config.track.to]))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
