"""The public functions. Each imports what it needs when called, so that `import azr` is quick."""

from collections.abc import Sequence

from azr.results import TrainResult


def train(overrides: Sequence[str] = (), *, config_dir: str | None = None) -> TrainResult:
    """Do what `azr train` does with these `key=value` overrides. Raises UserError on a mistake."""
    from azr.config.compose import compose
    from azr.config.schema import Config
    from azr.preflight import check_files, check_names

    config = compose(Config, [overrides] if isinstance(overrides, str) else overrides, config_dir)
    check_names(config)
    check_files(config)

    from azr.training import run_training

    return run_training(config)
