"""The config schema: every key, with its type, its default and its meaning.

`Config` joins the sections, which are defined in the modules of this package and can all be
imported from here. Recipes and experiments override the defaults.
"""

from dataclasses import asdict, dataclass, field

import yaml

from azr.config.schema.cluster import ClusterConfig, SandboxConfig
from azr.config.schema.environments import (
    DatasetConfig,
    HintsConfig,
    MixConfig,
    RowsConfig,
    SearchConfig,
    ShapingConfig,
    SupervisedConfig,
    ToolsConfig,
)
from azr.config.schema.evaluation import EvalCommandConfig, EvalConfig, TrainingEvalConfig
from azr.config.schema.fields import option
from azr.config.schema.model import VLLM_PREFILL_TOKENS, ModelConfig, PromptConfig, SamplerConfig
from azr.config.schema.run import RunConfig, TrackConfig, UploadConfig
from azr.config.schema.selfplay import (
    BufferConfig,
    ColdStartConfig,
    CompositeConfig,
    IntrinsicConfig,
    LabelsConfig,
    ProposerConfig,
    RewardConfig,
    SelfPlayConfig,
    SolverConfig,
)
from azr.config.schema.training import (
    AlgorithmConfig,
    CriticConfig,
    KlConfig,
    LearnerConfig,
    LoraConfig,
    ScheduleConfig,
)

__all__ = [
    "VLLM_PREFILL_TOKENS",
    "AlgorithmConfig",
    "BufferConfig",
    "ClusterConfig",
    "ColdStartConfig",
    "CompositeConfig",
    "Config",
    "CriticConfig",
    "DatasetConfig",
    "EvalCommandConfig",
    "EvalConfig",
    "HintsConfig",
    "IntrinsicConfig",
    "KlConfig",
    "LabelsConfig",
    "LearnerConfig",
    "LoraConfig",
    "MixConfig",
    "ModelConfig",
    "PromptConfig",
    "ProposerConfig",
    "RewardConfig",
    "RowsConfig",
    "RunConfig",
    "SamplerConfig",
    "SandboxConfig",
    "ScheduleConfig",
    "SearchConfig",
    "SeedConfig",
    "SelfPlayConfig",
    "ShapingConfig",
    "SolverConfig",
    "SupervisedConfig",
    "ToolsConfig",
    "TrackConfig",
    "TrainingEvalConfig",
    "UploadConfig",
    "option",
]


@dataclass
class Config:
    """The whole configuration of a training run, with one attribute for each section."""

    experiment: str = option(
        "none",
        "The name of the experiment, a preset that sets the model, the sizes and the prompt "
        "style. Choose it with `experiment=NAME`.",
    )
    recipe: str = option(
        "none",
        "The name of the recipe, a preset that sets the training method. Choose it with "
        "`recipe=NAME`.",
    )
    ablation: str = option(
        "none",
        "The name of the ablation, a preset that makes one change to the method. Choose it with "
        "`ablation=NAME`.",
    )
    model: ModelConfig = field(default_factory=ModelConfig)
    prompt: PromptConfig = field(default_factory=PromptConfig)
    sampler: SamplerConfig = field(default_factory=SamplerConfig)
    mix: MixConfig = field(default_factory=MixConfig)
    selfplay: SelfPlayConfig = field(default_factory=SelfPlayConfig)
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    supervised: SupervisedConfig = field(default_factory=SupervisedConfig)
    tools: ToolsConfig = field(default_factory=ToolsConfig)
    hints: HintsConfig = field(default_factory=HintsConfig)
    algorithm: AlgorithmConfig = field(default_factory=AlgorithmConfig)
    critic: CriticConfig = field(default_factory=CriticConfig)
    learner: LearnerConfig = field(default_factory=LearnerConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    eval: TrainingEvalConfig = field(default_factory=TrainingEvalConfig)
    track: TrackConfig = field(default_factory=TrackConfig)
    upload: UploadConfig = field(default_factory=UploadConfig)
    run: RunConfig = field(default_factory=RunConfig)
    options: dict[str, str] = option(
        {},
        "Free-form settings for an environment of your own to read. Set one with "
        "`options.NAME=VALUE`.",
    )

    @property
    def importance(self) -> str:
        """The kind of importance weighting in use, with `auto` resolved."""
        lags = self.algorithm.staleness and self.algorithm.old_logprobs == "learner"
        usual = "token" if lags else "none"
        return usual if self.algorithm.importance == "auto" else self.algorithm.importance

    @property
    def longest_reply(self) -> int:
        """The most tokens in a sampled reply. `seq-mean-token-sum-norm` divides by it."""
        selfplay = max(self.selfplay.proposer.max_tokens, self.selfplay.solver.max_tokens)
        limits = {"selfplay": selfplay, "supervised": 1}
        dataset = self.dataset.max_tokens
        if self.tools.use:
            dataset *= 1 + self.tools.turns
        return max(limits.get(name, dataset) for name in self.mix.environments)

    @property
    def waves_overlap(self) -> bool:
        """Whether requests may join a batch whenever they come, which makes it depend on timing."""
        return bool(self.algorithm.staleness or self.tools.use)

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True)


@dataclass
class SeedConfig(Config):
    """The configuration of `azr seed`: its own keys, and those that govern proposals."""

    output: str = option(
        "runs/seeds",
        "The folder to which the seed tasks are written, in one file for each task kind.",
    )
    source: str = option(
        "model",
        "What writes the seed programs. `model` samples them from the language model, and "
        "`generator` builds them from a grammar.",
        choices=("model", "generator"),
    )
    count: int = option(256, "The number of seed tasks to write for each task kind.", at_least=1)
    difficulty: int = option(
        3,
        "The maximum number of operations in a program that the generator builds.",
        at_least=1,
        at_most=12,
    )
