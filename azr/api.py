"""The public functions. Each imports what it needs when called, so that `import azr` is quick."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from azr.errors import UserError
from azr.types import EvalResult, StepResult, TrainResult

if TYPE_CHECKING:
    from azr.trainer.session import Session

Overrides = Sequence[str] | Mapping[str, Any]


def train(
    overrides: Overrides = (),
    *,
    config_dir: str | None = None,
    from_file: str | None = None,
    callbacks: Sequence[Callable[[StepResult], object]] = (),
) -> TrainResult:
    """Train a model as `azr train` does. Calling it again with the same `run.dir` resumes.

        result = azr.train({"experiment": "smoke", "run.steps": 2})

    `overrides` are a dict, or `key=value` strings. `config_dir` is a folder of your own presets.
    `from_file` is a run's `config.yaml`, or a verl-style YAML file, to start from. Each callback
    gets each step's `StepResult`, and ends the run early by returning True.

    Raises UserError for a mistake in the config or an input, and RunError if the run cannot go on.
    """
    from azr.config.overrides import listed
    from azr.trainer.launch import checked_config

    if not (isinstance(callbacks, Sequence) and all(map(callable, callbacks))):
        raise UserError("callbacks must be a list of functions, each of which takes a StepResult.")
    config = checked_config(listed(overrides), config_dir, from_file)

    from azr.trainer.session import run_training

    return run_training(config, callbacks)


class Trainer:
    """Trains one step at a time. It takes the arguments of `train`, and keeps the same run folder.

        with azr.Trainer({"experiment": "smoke"}) as trainer:
            for step in trainer:  # or call trainer.step()
                print(step.step, step.metrics["learner/loss"])
        print(trainer.result.summary)

    Leaving the block saves the last step and exports the model, however many steps were taken.
    Without a block, call `close`.
    """

    def __init__(
        self,
        overrides: Overrides = (),
        *,
        config_dir: str | None = None,
        from_file: str | None = None,
    ) -> None:
        from azr.config.overrides import listed
        from azr.runs.display import Display
        from azr.trainer.launch import checked_config

        config = checked_config(listed(overrides), config_dir, from_file)

        from azr.trainer.session import Session

        with ExitStack() as stack:
            self._session: Session | None = Session(config, Display(config.run.steps), stack)
            self._stack = stack.pop_all()
        self._result: TrainResult | None = None

    def step(self) -> StepResult:
        """Take one step: sample, score and update."""
        session = self._open()
        if not session.steps_left:
            raise UserError(f"The run has taken all of its {session.step} steps. Raise run.steps.")
        return session.take_step()

    def __iter__(self) -> Iterator[StepResult]:
        """Take the remaining steps, and yield each."""
        while self._open().steps_left:
            yield self.step()

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of an episode's `prompt` or `tokens`."""
        return self._open().decode(tokens)

    @property
    def result(self) -> TrainResult:
        """What the run came to, once the trainer is closed."""
        if self._result is None:
            raise UserError("There is a result only after the trainer has closed without an error.")
        return self._result

    def close(self) -> None:
        """Save the last step, export the model, and end the workers."""
        session, self._session = self._session, None
        with self._stack:
            if session and not session.has_failed:
                self._result = session.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> "Session":
        if self._session is None or self._session.has_failed:
            raise UserError(
                "This trainer has ended. A new one with the same run.dir resumes the run."
            )
        return self._session


def evaluate(overrides: Overrides) -> EvalResult:
    """Score a model, a run, a checkpoint or an endpoint on benchmarks, as `azr eval` does.

        result = azr.evaluate(["model.path=runs/quick-default", "benchmarks=[heldout]"])
        print(result.results["heldout"]["pass@1"])

    `overrides` are as in `train`. Raises UserError for a mistake in them or in an input.
    """
    from azr.config.compose import compose, key_of
    from azr.config.overrides import listed
    from azr.config.schema import EvalCommandConfig
    from azr.eval_command.run import run_evaluation
    from azr.trainer.preflight import check_evaluation

    config = compose(EvalCommandConfig, listed(overrides))
    given = [key_of(override) for override in listed(overrides)]
    check_evaluation(config, given)
    return run_evaluation(config, given)
