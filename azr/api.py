"""The public functions. Each imports what it needs when called, so that `import azr` is quick."""

from collections.abc import Sequence

from azr.types import EvalResult, TrainResult


def train(
    overrides: Sequence[str] = (), *, config_dir: str | None = None, from_file: str | None = None
) -> TrainResult:
    """Train a model as `azr train` does. Calling it again with the same `run.dir` resumes.

        result = azr.train(["experiment=smoke", "run.steps=2"])

    `overrides` are `key=value` strings. `config_dir` is a folder of your own presets, and
    `from_file` is a verl-style YAML file to start from.

    Raises UserError for a mistake in the config or an input, and RunError if the run cannot go on.
    """
    from azr.trainer.launch import checked_config

    config = checked_config(_listed(overrides), config_dir, from_file)

    from azr.trainer.build import run_training

    return run_training(config)


def evaluate(overrides: Sequence[str]) -> EvalResult:
    """Score a model, a run or a checkpoint on benchmarks, as `azr eval` does.

        result = azr.evaluate(["model.path=runs/quick-default", "benchmarks=[heldout]"])
        print(result.results["heldout"]["pass@1"])

    `overrides` are `key=value` strings. Raises UserError for a mistake in them or in an input.
    """
    from azr.config.compose import compose, key_of
    from azr.config.schema import EvalCommandConfig
    from azr.evaluation.run import run_evaluation
    from azr.trainer.preflight import check_evaluation

    config = compose(EvalCommandConfig, _listed(overrides))
    given = [key_of(override) for override in _listed(overrides)]
    check_evaluation(config, given)
    return run_evaluation(config, given)


def _listed(overrides: Sequence[str]) -> Sequence[str]:
    return [overrides] if isinstance(overrides, str) else overrides
