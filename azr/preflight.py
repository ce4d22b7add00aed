"""Checks that need no model, so that a mistake shows in a second rather than after the loading."""

from collections.abc import Collection

from azr.config.checks import nearest
from azr.config.schema import Config, EvalCommandConfig
from azr.errors import UserError
from azr.evaluation.benchmarks import expand
from azr.selfplay.seeds import read_sound_seeds, seed_files
from azr.tasks.registry import make_kinds
from azr.tasks.styles import read_template

_READ_WITH_RESPONSES = ("responses", "benchmarks", "data", "limit", "output", "sandbox")
_TRAINING_ONLY = {
    "sampler.temperature": "Set temperature= instead.",
    "sampler.top_p": "Set top_p= instead.",
    "prompt.max_tokens": "No problem is left out for its length.",
}


def check_names(config: Config) -> None:
    make_kinds(config.selfplay.kinds, config.selfplay.proposer)
    benchmarks = expand(config.eval.benchmarks, config.eval.data, "eval.")
    if config.eval.best and config.eval.best not in benchmarks:
        raise UserError(
            f"eval.best={config.eval.best} is not one of eval.benchmarks. "
            f"{nearest(config.eval.best, benchmarks)}"
        )


def check_files(config: Config) -> None:
    read_template(config.prompt)
    for path in seed_files(config.selfplay.seeds):
        read_sound_seeds(path)


def check_evaluation(config: EvalCommandConfig, given: Collection[str]) -> None:
    """`given` are the keys that the user set."""
    if not config.responses and "model.path" not in given:
        raise UserError("Name what to score: model.path=MODEL or responses=FILE.")
    if not config.benchmarks or (config.responses and "benchmarks" not in given):
        raise UserError("Name a benchmark, such as benchmarks=[gsm8k].")
    for key in given:
        if config.responses and key.partition(".")[0] not in _READ_WITH_RESPONSES:
            raise UserError(f"{key} has no effect on saved responses. Leave out one of the two.")
        if key in _TRAINING_ONLY:
            raise UserError(f"{key} has no effect on `azr eval`. {_TRAINING_ONLY[key]}")
    expand(config.benchmarks, config.data, "")
