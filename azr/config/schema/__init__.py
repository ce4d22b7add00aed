"""The config schema: every key, with its type, its default and its meaning.

`Config` joins the sections, which are defined in the modules of this package and can all be
imported from here. Recipes and experiments override the defaults.
"""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace

import yaml

from azr.config.migration import CONFIG_FORMAT, FORMAT_KEY
from azr.config.schema.cluster import ClusterConfig, SandboxConfig
from azr.config.schema.composite import CompositeConfig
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
from azr.config.schema.model import (
    VLLM_PREFILL_TOKENS,
    EndpointConfig,
    ModelConfig,
    PromptConfig,
    SamplerConfig,
    is_url,
)
from azr.config.schema.proposer import ProposerConfig
from azr.config.schema.rewards import IntrinsicConfig, RewardConfig
from azr.config.schema.run import RunConfig, TrackConfig, UploadConfig
from azr.config.schema.selfplay import (
    BufferConfig,
    ColdStartConfig,
    LabelsConfig,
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
from azr.plugins import is_import_path

PROPOSER_SCRATCH = ".proposer"  # in the run folder, for its weights on their way to an engine
_SOLVER_UPDATES_FOR_EACH = 8  # update of a proposer that likelihoods reward
# Room for a proposal that reasons, where the experiment's limit was chosen for another proposer.
_ENDPOINT_PROPOSAL_TOKENS, _LOCAL_PROPOSAL_TOKENS = 4096, 1024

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
    "EndpointConfig",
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
    "is_url",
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
        "`ablation=NAME`, or several with `ablation=[NAME,NAME]`.",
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
    endpoint: EndpointConfig = field(default_factory=EndpointConfig)
    eval: TrainingEvalConfig = field(default_factory=TrainingEvalConfig)
    track: TrackConfig = field(default_factory=TrackConfig)
    upload: UploadConfig = field(default_factory=UploadConfig)
    run: RunConfig = field(default_factory=RunConfig)
    options: dict[str, str] = option(
        {},
        "Free-form settings for a task kind or an environment of your own to read. Set one "
        "with `options.NAME=VALUE`.",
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
        proposer, selfplay = self.selfplay.proposer, self.selfplay.solver.max_tokens
        if self.prompt.style == "trace":
            selfplay = max(self.selfplay.solver.trace_tokens, selfplay)
        if not is_url(proposer.model):
            selfplay = max(proposer.max_tokens, selfplay)
        limits = {"selfplay": selfplay, "supervised": 1}
        dataset = self.dataset.max_tokens
        if self.tools.use:
            dataset *= 1 + self.tools.turns
        return max(limits.get(name, dataset) for name in self.mix.environments)

    @property
    def waves_overlap(self) -> bool:
        """Whether requests may join a batch whenever they come, which makes it depend on timing."""
        return bool(self.algorithm.staleness or self.tools.use)

    @property
    def for_proposer(self) -> "Config | None":
        """This config as a proposer that is not the policy has it, or None if there is none."""
        proposer = self.selfplay.proposer
        if proposer.is_shared or "selfplay" not in self.mix.in_use:
            return None
        model, algorithm = self.model, self.algorithm
        prompt = replace(self.prompt, style=proposer.style or self.prompt.style)
        if proposer.model not in (
            "shared",
            "frozen",
        ):  # what names the policy's parts does not fit it
            model = replace(model, path=proposer.model, name=proposer.model_name)
            model = replace(model, revision=None, end_tokens=[])
            prompt = replace(prompt, chat=None, template_args={})
            algorithm = replace(algorithm, kl=replace(algorithm.kl, reference=None, revision=None))
        if is_url(proposer.model) and prompt.style == "think" and not proposer.style:
            prompt = replace(prompt, style="direct", template=None)
        if self.selfplay.solve_rate == "likelihood":  # it imitates only a few short proposals
            updates = math.ceil(algorithm.mini_batches / _SOLVER_UPDATES_FOR_EACH)
            algorithm = replace(algorithm, mini_batches=updates)
        critic = replace(self.critic, path=None, revision=None)
        run = replace(self.run, dir=str(self.run.path / PROPOSER_SCRATCH))
        learner = self.learner if proposer.lr is None else replace(self.learner, lr=proposer.lr)
        return replace(
            self,
            model=model,
            prompt=prompt,
            algorithm=algorithm,
            learner=learner,
            critic=critic,
            run=run,
        )

    @property
    def plugins(self) -> list[str]:
        """The import paths of the user's own functions and classes."""
        names = [self.algorithm.estimator, self.algorithm.loss, self.eval.grader, *self.tools.use]
        names += self.mix.in_use
        if "dataset" in self.mix.in_use:
            names.append(self.dataset.grader)
        if "selfplay" in self.mix.in_use:
            rules = self.selfplay
            names += [rules.rewards.proposer or "", *rules.kinds, *rules.intrinsic.terms]
        return list(dict.fromkeys(filter(is_import_path, names)))

    def fit_proposal_length(self, given: Collection[str], base: "Config | None" = None) -> None:
        """Make room for a proposer that the user chose and that reasons, unless they set its limit.

        `given` are the keys that the user set. An experiment's limit suits its own model and style.
        So does that of `base`, the stored config that this one starts from.
        """
        proposer, own = self.selfplay.proposer, self.for_proposer
        is_chosen = {"selfplay.proposer.model", "selfplay.proposer.style"} & set(given)
        if not (own and is_chosen) or "selfplay.proposer.max_tokens" in given:
            return
        before = base.selfplay.proposer if base else None
        if before and (before.model, before.style) == (proposer.model, proposer.style):
            return
        if not own.prompt.is_plain and is_url(proposer.model):
            proposer.max_tokens = max(proposer.max_tokens, _ENDPOINT_PROPOSAL_TOKENS)
        elif own.prompt.style in ("think", "direct") and self.prompt.is_plain:
            proposer.max_tokens = max(proposer.max_tokens, _LOCAL_PROPOSAL_TOKENS)

    def to_yaml(self) -> str:
        stored = {FORMAT_KEY: CONFIG_FORMAT, **asdict(self)}
        return yaml.safe_dump(stored, sort_keys=False, allow_unicode=True)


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
