"""Every option, with its default and its meaning. Recipes and experiments override the defaults."""

from dataclasses import asdict, dataclass, field
from typing import Any

import yaml


def option(default: Any, doc: str, **rules: Any) -> Any:
    """A config key. `rules` are `choices`, `at_least`, `above` and `at_most`; see `checks.py`."""
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata={"doc": doc, **rules})
    return field(default=default, metadata={"doc": doc, **rules})


@dataclass
class ModelConfig:
    path: str = option("HuggingFaceTB/SmolLM2-135M-Instruct", "A Hub id or a folder.")
    revision: str | None = option(None, "A branch, tag or commit on the Hub.")
    device: str = option(
        "auto", "Where the model computes.", choices=("auto", "cpu", "cuda", "mps")
    )
    precision: str = option(
        "auto",
        "The type of matrix products; `auto` measures which is faster. "
        "Master weights are always float32.",
        choices=("auto", "float32", "bfloat16"),
    )


@dataclass
class PromptConfig:
    style: str = option(
        "think",
        "`think` is the paper's think/answer frame; `direct` is an ordinary request; `plain` is "
        "text to be continued; `auto` is `direct` for a chat model, else `plain`.",
        choices=("think", "direct", "plain", "auto"),
    )
    chat: bool | None = option(
        None,
        "Whether `think` and `direct` use the chat template; null: if the model is a chat model.",
    )
    template: str | None = option(None, "A file with your own frame, holding `{task}` once.")
    max_tokens: int = option(6144, "The longest prompt.", at_least=1)


@dataclass
class SamplerConfig:
    name: str = option("torch", "Set by `sampler=`.", choices=("torch",))
    temperature: float = option(1.0, "For every sample in training and seeding.", above=0)
    top_p: float = option(1.0, "Nucleus sampling; 1 is off.", above=0, at_most=1)
    cache_tokens: int = option(
        65_536, "Prompt and reply tokens that one batch may hold in the KV cache.", at_least=1
    )


@dataclass
class ProposerConfig:
    prompts: int = option(64, "Prompts per step and kind.", at_least=1)
    samples: int = option(1, "Proposals per prompt.", at_least=1)
    examples: int = option(6, "Buffer tasks shown in a prompt for a new program.", at_least=0)
    inputs: int = option(
        10, "Inputs of a `code_f` task; the solver sees the first half.", at_least=2
    )
    max_tokens: int = option(8096, "The longest proposal.", at_least=1)
    weight: float = option(1.0, "Scales the proposer's advantages.", at_least=0)
    single_function: bool = option(False, "Refuse programs with more than one `def`.")
    banned_imports: list[str] = option([], "Modules refused in proposals, beyond the sandbox's.")


@dataclass
class SolverConfig:
    tasks: int = option(
        64,
        "Tasks per step and kind: all new ones, topped up from the buffer to this many.",
        at_least=1,
    )
    samples: int = option(1, "Answers per task that are trained on.", at_least=1)
    estimates: int = option(
        8,
        "Further answers per new task that only measure its solve rate; "
        "0 measures it on the trained ones.",
        at_least=0,
    )
    max_tokens: int = option(8096, "The longest answer.", at_least=1)


@dataclass
class BufferConfig:
    size: int = option(16_384, "Tasks kept per kind; the oldest go first.", at_least=1)
    max_per_shape: int | None = option(
        None,
        "Refuse a program whose structure the buffer holds this many times; null never does.",
        at_least=1,
    )


@dataclass
class RewardConfig:
    malformed: float = option(
        -1.0, "A reply that is cut off or badly formatted, or an invalid task."
    )
    wrong: float = option(-0.5, "A well-formed wrong answer. A right one gets 1.")
    unlearnable: float = option(-0.5, "A task always or never solved. Others get 1 - solve rate.")
    repeat: float | None = option(
        None, "A task that the buffer refuses; null scores it by its solve rate like any other."
    )


@dataclass
class SelfPlayConfig:
    kinds: list[str] = option(["code_i", "code_o", "code_f"], "The task kinds in play.")
    seeds: list[str] = option(["${bundled:seeds/generator}"], "Seed files, or folders of them.")
    patience: int = option(
        5,
        "Stop after this many steps, or seeding rounds, in a row with no valid proposal.",
        at_least=1,
    )
    proposer: ProposerConfig = field(default_factory=ProposerConfig)
    solver: SolverConfig = field(default_factory=SolverConfig)
    buffer: BufferConfig = field(default_factory=BufferConfig)
    rewards: RewardConfig = field(default_factory=RewardConfig)


@dataclass
class AlgorithmConfig:
    estimator: str = option(
        "reinforce_plus_plus",
        "`reinforce_plus_plus` whitens rewards over the tokens of each kind and role; "
        "`grpo` standardises them within each prompt's group.",
        choices=("reinforce_plus_plus", "grpo"),
    )
    clip: float = option(0.2, "The ratio's clip range. It acts from the second epoch.", above=0)
    entropy_bonus: float = option(0.001, "The weight of the entropy term.", at_least=0)
    epochs: int = option(1, "Optimiser steps on each step's episodes.", at_least=1)


@dataclass
class LearnerConfig:
    lr: float = option(1e-6, "AdamW's learning rate.", at_least=0)
    betas: list[float] = option([0.9, 0.999], "AdamW's two betas.")
    weight_decay: float = option(0.01, "AdamW's weight decay.", at_least=0)
    max_grad_norm: float = option(1.0, "The gradient is scaled down to this norm.", above=0)
    micro_batch_tokens: int = option(
        2048, "Tokens per forward pass. Changes memory, not the gradient.", at_least=1
    )
    activation_checkpointing: bool = option(False, "Recompute activations, to save memory.")


@dataclass
class SandboxConfig:
    workers: int | None = option(None, "Programs run at once; null is one per core.", at_least=1)
    cpu_seconds: float = option(
        2.0, "CPU time for one run of a task. An answer gets twice this.", above=0, at_most=3600
    )
    memory_mb: int = option(1024, "Address space for one run.", at_least=256, at_most=1 << 20)
    strict: bool = option(
        False, "Refuse to run, rather than warn, if a layer of confinement is missing."
    )
    kernel: bool = option(
        True, "Use the kernel's layers; false leaves the portable floor, to test it."
    )
    urls: list[str] = option([], "Sandbox services to use in place of local workers.")
    outage_seconds: float = option(300.0, "How long to retry when no service answers.", at_least=0)


@dataclass
class EvalConfig:
    benchmarks: list[str] = option(["heldout"], "Benchmarks or suites. Tune on `validation`.")
    data: dict[str, str] = option(
        {}, "By benchmark: a file in place of the Hub, or your own questions."
    )
    limit: int | None = option(
        None, "Score only the first problems; of our own sets, of each kind.", at_least=1
    )
    samples: int = option(1, "Responses per problem.", at_least=1)
    temperature: float | None = option(
        None, "0 is greedy; null is 0 for one sample, else 0.8.", at_least=0
    )
    top_p: float = option(1.0, "Nucleus sampling; 1 is off.", above=0, at_most=1)
    max_tokens: int | None = option(
        None, "The longest response; null is each benchmark's own.", at_least=1
    )
    seed: int = option(0, "For sampled responses.")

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
    every: int = option(0, "Steps between evaluations; 0 scores only after the last.", at_least=0)
    at_start: bool = option(True, "Score the model before the first step.")
    best: str | None = option(
        None, "Keep the checkpoint with the highest pass@1 on this benchmark."
    )


@dataclass
class RunConfig:
    dir: str = option(
        "runs/${experiment}-${recipe}", "The run folder. One that holds a run resumes."
    )
    steps: int = option(500, "The step at which the run ends.", at_least=1)
    seed: int = option(0, "Every random choice derives from it.")
    checkpoint_every: int = option(
        10, "Steps between checkpoints; 0 saves only after the last.", at_least=0
    )
    keep_checkpoints: int = option(2, "How many of the newest are kept.", at_least=1)


@dataclass
class Config:
    experiment: str = option(
        "none", "Set by `experiment=`: the model, the sizes and the prompt style."
    )
    recipe: str = option("none", "Set by `recipe=`: the method.")
    model: ModelConfig = field(default_factory=ModelConfig)
    prompt: PromptConfig = field(default_factory=PromptConfig)
    sampler: SamplerConfig = field(default_factory=SamplerConfig)
    selfplay: SelfPlayConfig = field(default_factory=SelfPlayConfig)
    algorithm: AlgorithmConfig = field(default_factory=AlgorithmConfig)
    learner: LearnerConfig = field(default_factory=LearnerConfig)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    eval: TrainingEvalConfig = field(default_factory=TrainingEvalConfig)
    run: RunConfig = field(default_factory=RunConfig)

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True)


@dataclass
class SeedConfig(Config):
    """`azr seed` takes these beside the keys that decide how tasks are proposed."""

    output: str = option("runs/seeds", "The folder that gets one file per kind.")
    source: str = option("model", "Who writes the programs.", choices=("model", "generator"))
    count: int = option(256, "Rows per kind.", at_least=1)
    difficulty: int = option(
        3, "The most operations in a program from the generator.", at_least=1, at_most=12
    )


@dataclass
class EvalCommandConfig(EvalConfig):
    """The keys of `azr eval`."""

    responses: str | None = option(
        None, "Saved responses to score: a file, or an evaluation's folder."
    )
    output: str | None = option(None, "The folder for the results; null is one under `runs/eval`.")
    model: ModelConfig = field(default_factory=ModelConfig)
    prompt: PromptConfig = field(default_factory=PromptConfig)
    sampler: SamplerConfig = field(default_factory=SamplerConfig)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
