"""Checks that need no model, so that a mistake shows in a second rather than after the loading."""

from collections.abc import Collection
from pathlib import Path

from azr.cluster.layout import Layout
from azr.config.checks import nearest
from azr.config.schema import Config, EvalCommandConfig
from azr.config.unused import refuse_unused
from azr.envs.mix import find_environment
from azr.envs.rows import is_on_hub
from azr.errors import UserError
from azr.evaluation.benchmarks import expand
from azr.problems.questions import find_grader
from azr.selfplay.intrinsic import Intrinsic
from azr.selfplay.seeds import read_sound_seeds, seed_files
from azr.tasks.registry import make_kinds
from azr.tasks.styles import read_template

_READ_WITH_RESPONSES = ("responses", "benchmarks", "data", "grader", "limit", "output", "sandbox")
_TRAINING_ONLY = {
    "sampler.temperature": "Set temperature= instead.",
    "sampler.top_p": "Set top_p= instead.",
    "prompt.max_tokens": "No problem is left out for its length.",
}


def check_names(config: Config, given: Collection[str] = ()) -> None:
    """`given` are the keys that the user set."""
    refuse_unused(config, given)
    Layout.of(config)
    make_kinds(config.selfplay)
    Intrinsic(config.selfplay.intrinsic)
    find_grader(config.dataset.grader, "dataset.grader")
    find_grader(config.eval.grader, "eval.grader")
    for name in config.mix.in_use:
        find_environment(name)
    benchmarks = expand(config.eval.benchmarks, config.eval.data, "eval.")
    if config.eval.best and config.eval.best not in benchmarks:
        raise UserError(
            f"eval.best={config.eval.best} is not one of eval.benchmarks. "
            f"{nearest(config.eval.best, benchmarks)}"
        )


def check_files(config: Config) -> None:
    read_template(config.prompt)
    used = config.mix.in_use
    for path in seed_files(config.selfplay.seeds) if "selfplay" in used else ():
        read_sound_seeds(path)
    for name, rows in (("dataset", config.dataset), ("supervised", config.supervised)):
        for source in rows.path if name in used else ():
            is_on_hub(source, name)
    for name, file in config.eval.data.items():
        if not Path(file).expanduser().is_file():
            raise UserError(f"eval.data.{name}: there is no file {file}.")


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
