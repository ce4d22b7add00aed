"""Make seed buffers: one file of tasks for each kind.

keys, beside those of `azr train` that decide how tasks are proposed:
  output=DIR               where the files go (runs/seeds)
  source=model|generator   the model, starting from the identity function, or our grammar (model)
  count=N                  rows per kind (256)
  difficulty=N             the most operations in a generator program (3)

examples:
  azr seed source=generator count=512 difficulty=4 output=my-seeds
  azr train selfplay.seeds=my-seeds
"""

from argparse import ArgumentParser, Namespace

from azr.cli.arguments import add_overrides, refuse_unread
from azr.errors import UserError

_READ = (
    "experiment",
    "recipe",
    "output",
    "source",
    "count",
    "run.seed",
    "sandbox.",
    "options.",
    "selfplay.kinds",
    "selfplay.library",
    "selfplay.buffer.max_per_shape",
    "selfplay.proposer.inputs",
    "selfplay.proposer.banned_error_statements",
)
_READ_BY_SOURCE = {
    "generator": ("difficulty",),
    "model": (
        "model.",
        "prompt.",
        "sampler",
        "selfplay.patience",
        *(
            f"selfplay.proposer.{key}"
            for key in (
                "prompts",
                "samples",
                "examples",
                "max_tokens",
                "single_function",
                "banned_imports",
                "choice",
                "entry",
                "remove",
                "own_tests",
                "topics",
                "corpus",
                "targets",
            )
        ),
    ),
}


def add_arguments(parser: ArgumentParser) -> None:
    add_overrides(parser)


def run(options: Namespace) -> None:
    from azr.config.compose import compose, key_of
    from azr.config.schema import SeedConfig
    from azr.config.validate import refuse_unread_options
    from azr.domains.python.kind import PYTHON
    from azr.tasks.registry import make_kinds
    from azr.trainer.seeding import run_seeding

    config = compose(SeedConfig, options.overrides, options.config_dir)
    refuse_unread(
        options.overrides,
        _READ + _READ_BY_SOURCE[config.source],
        f"azr seed source={config.source}",
    )
    given = list(map(key_of, options.overrides))
    refuse_unread_options(config.options, {"selfplay.kinds": config.selfplay.kinds}, given)
    if "difficulty" in given:
        kinds = make_kinds(config.selfplay, config.options)
        if all(kind.domain != PYTHON for kind in kinds):
            raise UserError("difficulty has no effect without a Python kind in selfplay.kinds.")
    print(*run_seeding(config), sep="\n")
