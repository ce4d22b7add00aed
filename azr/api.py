"""The public functions. Each imports what it needs when called, so that `import azr` is quick."""

from collections.abc import Sequence

from azr.types import EvalResult, TrainResult


def train(
    overrides: Sequence[str] = (), *, config_dir: str | None = None, from_file: str | None = None
) -> TrainResult:
    """Do what `azr train` does with these `key=value` overrides. Raises UserError on a mistake."""
    from azr.trainer.launch import checked_config

    config = checked_config(_listed(overrides), config_dir, from_file)

    from azr.trainer.build import run_training

    return run_training(config)


def evaluate(overrides: Sequence[str]) -> EvalResult:
    """Do what `azr eval` does with these `key=value` overrides. Raises UserError on a mistake."""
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
