"""For `scripts/selfplay.sh`: prints the extras that a command's arguments call for.

It runs before torch is installed, and refuses a run that this machine cannot do, so that no
gigabytes are downloaded for it.
"""

import sys
from itertools import pairwise, product

from azr.cluster.toolchain import check_compiler, check_driver_for_vllm
from azr.config.overrides import grid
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
        is_sweep = {"-m", "--multirun"} & set(arguments)
        runs = [chosen for chosen, _ in grid(overrides)] if is_sweep else [overrides]
        configs = [resolve(run, flag("--config-dir"), flag("--from"))[0] for run in runs]
    except UserError:  # the command itself will explain it
        return 0
    will_train = not {"--dry-run", "--help", "-h"} & set(arguments)
    try:
        if will_train:
            for check, config in product(_CHECKS, configs):
                check(config)
    except UserError as error:
        print(f"azr: {printable(str(error))}", file=sys.stderr)
        return 2
    extras = (extra for config in configs for extra in (*needed_extras(config), *config.track.to))
    print(",".join(dict.fromkeys(extras)))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
