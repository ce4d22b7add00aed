"""The keys for evaluation, both during training and by `azr eval`."""

from dataclasses import dataclass, field
from typing import Any

from azr.config.schema.cluster import SandboxConfig
from azr.config.schema.environments import ToolsConfig
from azr.config.schema.fields import option
from azr.config.schema.model import EndpointConfig, ModelConfig, PromptConfig, SamplerConfig


@dataclass
class EvalConfig:
    """The keys that `azr eval` and the `eval` section share: what is scored, and how."""

    benchmarks: list[str] = option(
        ["heldout"],
        "The benchmarks, or suites of benchmarks, to score. Tune settings on `mbpp_o` and "
        "`mbpp_i`, and keep `heldout` and CRUXEval for the final score.",
    )
    data: dict[str, str] = option(
        {},
        "A map from a benchmark's name to a local file. For a known benchmark, the file is read "
        "in place of the Hub. Under a new name, it holds questions of your own, or tasks "
        "such as a run's buffers.",
    )
    grader: str = option(
        "math",
        "How responses to your own questions are scored. This is `math`, `exact`, `squad`, "
        "`code`, `reasoning_gym`, or the import path of your own function.",
    )
    gym: dict[str, Any] = option(
        {}, "The settings of the reasoning-gym generators among the benchmarks, by generator."
    )
    limit: int | None = option(
        None,
        "Score only this many problems from the start of each benchmark. For `heldout` and "
        "`validation`, the limit applies to each task kind. null scores every problem.",
        at_least=1,
    )
    samples: int = option(
        1,
        "The number of responses that are sampled for each problem. More than one also gives "
        "pass@k.",
        at_least=1,
    )
    temperature: float | None = option(
        None,
        "The sampling temperature in evaluation, where 0 is greedy decoding. null uses 0 for one "
        "sample per problem, and 0.8 for several.",
        at_least=0,
    )
    top_p: float = option(
        1.0,
        "In evaluation, sample only from the likeliest tokens whose probabilities add up to this "
        "share (nucleus sampling). 1 turns that off.",
        above=0,
        at_most=1,
    )
    max_tokens: int | None = option(
        None,
        "The maximum length of a response in evaluation, in tokens. null uses each benchmark's "
        "own limit.",
        at_least=1,
    )
    seed: int = option(0, "The random seed for the responses that are sampled in evaluation.")

    @property
    def sampling_temperature(self) -> float:
        usual = 0.0 if self.samples == 1 else 0.8
        return usual if self.temperature is None else self.temperature

    def sampling(self) -> dict[str, Any]:
        """The settings that decide the responses."""
        own = {name: getattr(self, name) for name in ("samples", "top_p", "max_tokens", "seed")}
        return {"temperature": self.sampling_temperature, **own}


@dataclass
class TrainingEvalConfig(EvalConfig):
    """The `eval` section: the evaluations that take place during a training run."""

    every: int = option(
        0,
        "The number of steps between evaluations. The last step is always evaluated, and at 0 no "
        "other step is.",
        at_least=0,
    )
    at_start: bool = option(
        True, "Evaluate the model before the first step, to have a score to compare with."
    )
    best: str | None = option(
        None,
        "Save and keep the checkpoint with the highest pass@1 on this benchmark, which must be "
        "one of `eval.benchmarks`. null keeps no best checkpoint.",
    )


@dataclass
class EvalCommandConfig(EvalConfig):
    """The configuration of `azr eval`, which scores a model or saved responses."""

    responses: str | None = option(
        None,
        "Score saved responses instead of running a model. This is a file of responses, or the "
        "folder of an earlier evaluation. null samples new responses.",
    )
    output: str | None = option(
        None, "The folder to which the results are written. null uses a folder under `runs/eval`."
    )
    kinds: list[str] = option(
        [],
        "The task kinds that `heldout` and `validation` are made of, named as in `selfplay.kinds`. "
        "An empty list takes those of the run in `model.path`, or else the Python kinds.",
    )
    options: dict[str, str] = option({}, "Free-form settings for the task kinds in `kinds`.")
    start: str | None = option(
        None,
        "The model that `retention` compares with. null takes the one that the run in `model.path` "
        "started from.",
    )
    library: str | None = option(
        None,
        "The installed package that `doctests`, `heldout` and `validation` ask about. null takes "
        "that of the run in `model.path`, if it has one.",
    )
    model: ModelConfig = field(default_factory=ModelConfig)
    prompt: PromptConfig = field(default_factory=PromptConfig)
    sampler: SamplerConfig = field(default_factory=SamplerConfig)
    tools: ToolsConfig = field(default_factory=ToolsConfig)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    endpoint: EndpointConfig = field(default_factory=EndpointConfig)
