"""What a step's figures say about the run."""

from dataclasses import dataclass

from azr.config.schema import Config
from azr.episode import Metrics
from azr.errors import RunError


@dataclass(frozen=True)
class StepTimes:
    whole: float
    learning: float  # publishing too
    sampling: float  # of the average engine


class Health:
    """Stops a run that would only waste its time."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._skipped_steps = 0  # in a row

    def check(self, metrics: Metrics) -> None:
        skipped = any(metrics.get(f"{name}/skipped_updates") for name in ("learner", "critic"))
        self._skipped_steps = (self._skipped_steps + 1) * skipped
        if self._skipped_steps >= self._config.learner.max_skipped_steps:
            raise RunError(
                f"The loss or its gradient was not finite in {self._skipped_steps} steps in a row. "
                "Lower learner.lr or set model.precision=float32, and resume."
            )
        # Stale samples may differ by more, since the weights have moved on.
        gap, limit = metrics.get("learner/logprob_gap", 0), self._config.sampler.max_logprob_gap
        if limit and gap > limit * (1 + metrics.get("sampler/max_lag", 0)):
            raise RunError(
                f"The sampler's log-probs are {gap:.2f} from the learner's, so it is not running "
                "the learner's weights. Try cluster.transfer=files. If the gap is expected, as "
                "with a high learner.lr and staleness, raise sampler.max_logprob_gap."
            )

    def state_dict(self) -> dict[str, int]:
        return {"skipped_steps": self._skipped_steps}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._skipped_steps = state["skipped_steps"]


def throughput(metrics: Metrics, times: StepTimes) -> Metrics:
    generated = metrics["sampler/generated_tokens"]
    figures = {
        "perf/step_seconds": times.whole,
        "perf/sampler_idle_seconds": max(0.0, times.whole - times.sampling),
        "perf/learner_idle_seconds": times.whole - times.learning,
        "perf/learned_tokens_per_second": metrics["learner/computed_tokens"] / times.learning,
    }
    if generated and times.sampling:
        figures["perf/generated_tokens_per_second"] = generated / times.sampling
        figures["learner/trained_share"] = metrics["learner/sampled_tokens"] / generated
    return {name: round(value, 3) for name, value in figures.items()}
