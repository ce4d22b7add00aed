"""Every option, with its default and its meaning. Recipes and experiments override the defaults."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

VLLM_PREFILL_TOKENS = 16_384  # in one pass, unless `sampler.vllm.max_num_batched_tokens` is set


def option(default: Any, doc: str, **rules: Any) -> Any:
    """A config key. `rules` are `choices`, `at_least`, `above` and `at_most`; see `checks.py`."""
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata={"doc": doc, **rules})
    return field(default=default, metadata={"doc": doc, **rules})


@dataclass
class ModelConfig:
    path: str = option("HuggingFaceTB/SmolLM2-135M-Instruct", "A Hub id or a folder.")
    revision: str | None = option(None, "A branch, tag or commit on the Hub.")
    end_tokens: list[str] = option([], "Tokens that end a reply, beside the model's own.")
    trust_remote_code: bool = option(False, "Run the Python that comes with the model.")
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
    template_args: dict[str, str] = option(
        {}, "Arguments of the chat template, as in `prompt.template_args.enable_thinking=false`."
    )
    max_tokens: int = option(6144, "The longest prompt.", at_least=1)


@dataclass
class SamplerConfig:
    name: str = option("torch", "Set by `sampler=`.", choices=("torch", "vllm"))
    temperature: float = option(1.0, "For every sample in training and seeding.", above=0)
    top_p: float = option(1.0, "Nucleus sampling; 1 is off.", above=0, at_most=1)
    context_tokens: int | None = option(
        None, "The longest prompt and reply together; null is the model's.", at_least=2
    )
    max_sequences: int = option(256, "Samples that one engine generates at once.", at_least=1)
    cache_tokens: int = option(
        65_536, "torch: prompt and reply tokens that the KV cache may hold.", at_least=1
    )
    tensor_parallel: int = option(1, "vllm: devices per replica.", at_least=1)
    memory_share: float = option(
        0.4, "vllm: the share of a GPU that it takes while awake.", above=0, at_most=1
    )
    sleep: bool = option(True, "vllm: free a GPU that it shares while the learner works.")
    vllm: dict[str, str] = option(
        {}, "vllm: further engine arguments, as in `sampler.vllm.enforce_eager=true`."
    )
    max_logprob_gap: float | None = option(
        0.25,
        "Stop if its log-probs are this far from the learner's, times one plus the lag.",
        above=0,
    )


@dataclass
class ProposerConfig:
    kinds: list[str] = option(
        [], "With `share_programs`: of the kinds in play, it proposes only for these, if any."
    )
    prompts: int = option(64, "Prompts per step and kind.", at_least=1)
    samples: int = option(1, "Proposals per prompt.", at_least=1)
    examples: int = option(6, "Buffer tasks shown in a prompt for a new program.", at_least=0)
    inputs: int = option(
        10, "Inputs of a `code_f` task; the solver sees the first half.", at_least=2
    )
    max_tokens: int = option(8096, "The longest proposal.", at_least=1)
    weight: float = option(
        1.0, "Scales the proposer's advantages; at 0 it is not trained.", at_least=0
    )
    choice: str = option(
        "uniform",
        "How examples are drawn; `recent` weighs each by its step plus one.",
        choices=("uniform", "recent"),
    )
    entry: str = option(
        "f_or_first",
        "Which function becomes `f`.",
        choices=("f_or_first", "f_or_last", "first", "last"),
    )
    remove: list[str] = option(
        [],
        "What is cut from a program before it runs.",
        choices=("comments", "top_level", "prints"),
    )
    own_tests: str = option(
        "allow",
        "A program that holds a test of itself; `discourage` only asks for none.",
        choices=("allow", "discourage", "reject"),
    )
    banned_error_statements: list[str] = option(
        ["raise"],
        "Statements refused in `code_e` tasks.",
        choices=("raise", "assert", "try", "except"),
    )
    single_function: bool = option(False, "Refuse programs with more than one `def`.")
    banned_imports: list[str] = option([], "Modules refused in proposals, beyond the sandbox's.")


@dataclass
class SolverConfig:
    tasks: int = option(
        64,
        "Tasks per step and kind. With `new_first`, more if more are new.",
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
    choice: str = option(
        "new_first",
        "Which tasks it trains on; `half_new` takes at most half new ones, "
        "and `recent` weighs each by its step plus one.",
        choices=("new_first", "half_new", "uniform", "recent"),
    )
    same_step: bool = option(True, "Whether it trains on tasks in the step that proposes them.")
    new_steps: int = option(0, "Tasks from this many earlier steps count as new too.", at_least=0)
    warmup_steps: int = option(0, "First steps in which nothing is proposed.", at_least=0)


@dataclass
class LabelsConfig:
    weight: float = option(
        0.0,
        "Imitate the sandbox's answer to a task that the solver got wrong, with this weight.",
        at_least=0,
    )
    variants: int = option(0, "Also its answers for this many other inputs.", at_least=0)
    warmup_steps: int = option(
        0, "Think and direct styles: first steps in which solved tasks get labels too.", at_least=0
    )
    fade_at: float = option(
        0.6,
        "Think and direct styles: the labels' weight falls to zero as the solver's share of right "
        "answers rises to this, and does not come back.",
        at_least=0,
        at_most=1,
    )


@dataclass
class ColdStartConfig:
    enabled: bool = option(
        False, "Think style: write the frame for a reply that breaks it, and let the reply finish."
    )
    proposer_budget: int | None = option(
        None,
        "Tokens of reasoning after which a proposal's answer is opened for it; null is three "
        "quarters of `selfplay.proposer.max_tokens`.",
        at_least=1,
    )
    solver_budget: int | None = option(
        None,
        "Tokens of reasoning after which the solver's answer is opened for it; null is three "
        "quarters of `selfplay.solver.max_tokens`.",
        at_least=1,
    )
    penalty: float = option(0.25, "Taken from the reward of a reply that was helped.", at_least=0)


@dataclass
class BufferConfig:
    size: int = option(16_384, "Tasks kept per kind; the oldest go first.", at_least=1)
    max_per_shape: int | None = option(
        None,
        "Refuse a program whose structure the buffer has ever held this many times; null never "
        "does.",
        at_least=1,
    )
    by_behaviour: bool = option(
        False,
        "Also refuse a program that does what one in the buffer does, and count shapes without "
        "the parts of a program that change no output.",
    )
    keep: str = option(
        "all",
        "Which valid proposals stay, by their solve rate.",
        choices=("all", "not_always_solved", "sometimes_solved"),
    )
    refresh_every: int = option(1, "Steps that draw from one snapshot of the buffers.", at_least=1)


@dataclass
class CompositeConfig:
    chance: float = option(
        0.0, "That a prompt asks to build on earlier programs.", at_least=0, at_most=1
    )
    start_step: int = option(1, "The first step with such prompts.", at_least=1)
    min_parts: int = option(1, "The fewest programs to build on.", at_least=0)
    max_parts: int = option(3, "The most.", at_least=1)
    grows: bool = option(
        False, "Every 50 steps from step 101, add a part (up to 3) and 0.01 of chance (up to 0.8)."
    )


@dataclass
class IntrinsicConfig:
    terms: list[str] = option(
        [],
        "`complexity`, `halstead`, `edit_distance`, `diversity`, `input_diversity`, "
        "`output_diversity`, or an import path.",
    )
    coefs: list[float] = option([], "One for each term; empty is 1.")
    caps: list[float] = option([], "The most that each term adds; empty is 0.5.")
    combine: str = option(
        "sum",
        "How the terms join the learnability.",
        choices=("sum", "multiply", "sum_multiply", "multiply_sum"),
    )
    hierarchical: bool = option(False, "Diversity counts an answer's type too.")
    own_part: bool = option(True, "Measure a composite without the programs that it builds on.")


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
    trivial: float | None = option(
        None,
        "A task that a trivial rule solves, which is then refused; null treats it like any other.",
    )
    against_chance: bool = option(
        False, "A task that a blind guess solves as often as the solver counts as `unlearnable`."
    )
    learnability: str = option(
        "one_minus",
        "`inverse` gives a task that is never solved 1 rather than `unlearnable`.",
        choices=("one_minus", "inverse"),
    )
    code_f: str = option(
        "binary",
        "All pairs must pass, or the share of hidden ones counts, or one is enough.",
        choices=("binary", "accuracy", "if_one_correct"),
    )


@dataclass
class SelfPlayConfig:
    kinds: list[str] = option(
        ["code_i", "code_o", "code_f"], "The task kinds in play: these, `code_e`, or import paths."
    )
    seeds: list[str] = option(["${bundled:seeds/generator}"], "Seed files, or folders of them.")
    max_seeds: int | None = option(None, "Take only the first rows of each seed file.", at_least=1)
    model_seeds: int = option(
        0, "Seeds that the model writes for a kind that the files hold none of.", at_least=0
    )
    patience: int = option(
        5,
        "Stop after this many steps, or seeding rounds, in a row with no valid proposal.",
        at_least=1,
    )
    share_programs: bool = option(False, "Pose each new program as a task of every kind.")
    proposer: ProposerConfig = field(default_factory=ProposerConfig)
    solver: SolverConfig = field(default_factory=SolverConfig)
    labels: LabelsConfig = field(default_factory=LabelsConfig)
    cold_start: ColdStartConfig = field(default_factory=ColdStartConfig)
    buffer: BufferConfig = field(default_factory=BufferConfig)
    rewards: RewardConfig = field(default_factory=RewardConfig)
    intrinsic: IntrinsicConfig = field(default_factory=IntrinsicConfig)
    composite: CompositeConfig = field(default_factory=CompositeConfig)

    @property
    def proposed_kinds(self) -> list[str]:
        chosen = [kind for kind in self.kinds if kind in self.proposer.kinds]
        return chosen if chosen and self.share_programs else self.kinds


@dataclass
class RowsConfig:
    path: list[str] = option(
        [],
        "Parquet, JSON Lines, CSV or TSV files, Hub ids, or our generated `arithmetic`, "
        "`large_arithmetic` and `facts`.",
    )
    split: str = option("train", "Of a set on the Hub.")
    subset: str | None = option(None, "Of a set on the Hub.")
    prompt_field: str | None = option(None, "null: `question`, `problem`, `prompt` or `messages`.")
    limit: int | None = option(None, "Use only the first rows.", at_least=1)
    prompts: int = option(64, "Rows per step.", at_least=1)
    shuffle: bool = option(True, "Take the rows in a new order in each pass.")
    overlong: str = option("error", "What a row that is too long does.", choices=("error", "drop"))


@dataclass
class DatasetConfig(RowsConfig):
    grader: str = option(
        "math", "`math`, `exact`, `squad`, `code`, or the import path of your own function."
    )
    samples: int = option(8, "Responses per row.", at_least=1)
    max_tokens: int = option(1024, "The longest response.", at_least=1)
    right: float = option(1.0, "The reward for a score of 1.")
    wrong: float = option(0.0, "The reward for a score of 0. Other scores are on the same line.")


@dataclass
class SupervisedConfig(RowsConfig):
    response_field: str | None = option(
        None, "null: `solution`, `response`, `completion`, `extra_info.answer` or `answer`."
    )
    max_tokens: int = option(2048, "The longest prompt and response together.", at_least=2)


@dataclass
class SearchConfig:
    url: str = option("http://127.0.0.1:8000/retrieve", "A retriever on Search-R1's protocol.")
    corpus: str | None = option(None, "In its place: a file to search here, or our `facts`.")
    topk: int = option(3, "Passages per query.", at_least=1)
    timeout_seconds: float = option(60.0, "For one request.", above=0)


@dataclass
class ShapingConfig:
    structure: float = option(0.0, "What well-formed turns are worth.", at_least=0)
    final: float = option(0.0, "For a wrong answer in turns that are not.", at_least=0)
    retrieval: float = option(0.0, "More for well-formed ones that saw the answer.", at_least=0)


@dataclass
class ToolsConfig:
    use: list[str] = option([], "For data sets: `search`, `python`, or import paths.")
    turns: int = option(2, "Turns that may call a tool. One more may answer.", at_least=1)
    reply_tokens: int = option(500, "The longest reply of a tool, with its tags.", at_least=16)
    context_tokens: int | None = option(
        None, "An episode ends at this length, with its prompt; null is the model's.", at_least=2
    )
    retries: int = option(6, "Of a call that failed, with pauses that double.", at_least=0)
    concurrency: int = option(32, "Calls at once.", at_least=1)
    search: SearchConfig = field(default_factory=SearchConfig)
    shaping: ShapingConfig = field(default_factory=ShapingConfig)


@dataclass
class HintsConfig:
    schedule: str = option(
        "none",
        "How the revealed portion of a rationale is drawn.",
        choices=("none", "beta", "uniform", "adaback"),
    )
    start: list[float] = option(
        [],
        "Its two parameters at first; empty is [5,5] for `beta`, [0,1] for `uniform`.",
        at_least=0,
    )
    end: list[float] = option([], "And at last; empty is [0.05,10] and [0,0].", at_least=0)
    hold_steps: int = option(0, "Steps after the warm-up before they start to move.", at_least=0)
    steps: int | None = option(
        None, "Steps after the warm-up until they arrive; null is the rest of the run.", at_least=1
    )
    threshold: float = option(0.5, "AdaBack reveals more below this mean score.", at_least=0)
    no_hint_chance: float = option(0.1, "That AdaBack reveals nothing.", at_least=0, at_most=1)
    rationale_field: str | None = option(
        None, "Of a data set; null is as for `supervised.response_field`."
    )
    cut_at: str = option("words", "The pieces of that.", choices=("words", "lines", "tokens"))


@dataclass
class MixConfig:
    environments: list[str] = option(
        ["selfplay"], "`selfplay`, `dataset`, `supervised`, or import paths."
    )
    weights: list[float] = option([], "What each one's loss counts; empty is 1.", above=0)
    warmup: str = option("supervised", "The environment of the warm-up.")
    warmup_steps: int = option(0, "First steps in which it runs alone.", at_least=0)

    @property
    def in_use(self) -> list[str]:
        return list(dict.fromkeys([self.warmup] * bool(self.warmup_steps) + self.environments))

    def shares_at(self, step: int) -> dict[str, float]:
        if step <= self.warmup_steps:
            return {self.warmup: 1.0}
        weights = self.weights or [1.0] * len(self.environments)
        return dict(zip(self.environments, weights, strict=True))


@dataclass
class KlConfig:
    loss_coef: float = option(
        0.0, "The weight of the KL to the reference, in the loss.", at_least=0
    )
    loss_estimator: str = option("k3", "Its estimator there.", choices=("k1", "k2", "k3", "abs"))
    reward_coef: float = option(0.0, "Its weight in the reward.", at_least=0)
    reward_estimator: str = option("k1", "Its estimator there.", choices=("k1", "k2", "k3", "abs"))
    target: float | None = option(
        None, "Adapt `reward_coef` toward this KL; null keeps it fixed.", above=0
    )
    horizon: int = option(10_000, "Episodes over which it adapts.", at_least=1)
    reference: str | None = option(None, "The reference model; null is `model.path`.")
    revision: str | None = option(None, "Its revision on the Hub.")


@dataclass
class AlgorithmConfig:
    estimator: str = option(
        "reinforce_plus_plus",
        "How rewards become advantages. `gae` is PPO with a critic.",
        choices=(
            "reinforce_plus_plus",
            "reinforce_plus_plus_baseline",
            "grpo",
            "dr_grpo",
            "rloo",
            "grpo_neg",
            "gae",
        ),
    )
    gamma: float = option(
        1.0, "The discount, in `reinforce_plus_plus` and `gae`.", at_least=0, at_most=1
    )
    lam: float = option(1.0, "GAE's lambda.", at_least=0, at_most=1)
    mean_penalty: float = option(
        0.001, "`grpo_neg`'s push on a group without a success.", at_least=0
    )
    clip: float = option(
        0.2, "The ratio's clip range. It acts from a step's second update.", above=0
    )
    clip_high: float | None = option(None, "The range above 1; null is `clip`.", above=0)
    dual_clip: float | None = option(
        None, "The most that the ratio counts where the advantage is negative.", above=1
    )
    aggregation: str = option(
        "token-mean",
        "How token losses are summed.",
        choices=(
            "token-mean",
            "seq-mean-token-sum",
            "seq-mean-token-mean",
            "seq-mean-token-sum-norm",
        ),
    )
    entropy_bonus: float = option(0.001, "The weight of the entropy term.", at_least=0)
    epochs: int = option(1, "Passes over each step's episodes.", at_least=1)
    mini_batches: int = option(1, "Optimiser steps in each pass.", at_least=1)
    min_success: float = option(
        0.0, "Leave out a group with a lower share of right answers.", at_least=0, at_most=1
    )
    max_success: float = option(1.0, "Or with a higher one.", at_least=0, at_most=1)
    mask_cut_off: bool = option(
        False, "A reply that is cut off counts in the baseline, but has no loss."
    )
    staleness: int = option(0, "Updates by which sampling may lag; 0 is synchronous.", at_least=0)
    importance: str = option(
        "auto",
        "Weigh by the learner's probability over the sampler's; `auto` is `token` with staleness, "
        "else `none`.",
        choices=("auto", "none", "token", "sequence"),
    )
    importance_cap: float | None = option(2.0, "The highest such weight.", above=0)
    importance_overflow: str = option(
        "truncate", "A higher one becomes the cap, or zero.", choices=("truncate", "drop")
    )
    kl: KlConfig = field(default_factory=KlConfig)


@dataclass
class CriticConfig:
    path: str | None = option(None, "The model under the value head; null is `model.path`.")
    revision: str | None = option(None, "Its revision on the Hub.")
    lr: float = option(1e-5, "Its learning rate. Its other settings are the learner's.", at_least=0)
    clip: float = option(0.5, "How far a value may move in one step's updates.", above=0)
    warmup_steps: int = option(
        0,
        "First steps, after `mix.warmup_steps`, in which only the critic learns by RL.",
        at_least=0,
    )


@dataclass
class ScheduleConfig:
    shape: str = option(
        "constant", "The learning rate after the warm-up.", choices=("constant", "linear", "cosine")
    )
    warmup_steps: int = option(0, "Steps over which it rises from zero.", at_least=0)
    floor: float = option(0.0, "The share of it that is left at the end.", at_least=0, at_most=1)
    steps: int | None = option(None, "Where the decay ends; null is `run.steps`.", at_least=1)


@dataclass
class LoraConfig:
    rank: int = option(0, "Train an adapter of this rank; 0 trains all weights.", at_least=0)
    alpha: int = option(32, "The adapter counts alpha / rank.", at_least=1)
    targets: list[str] = option([], "Module names, such as `q_proj`; empty is all linear layers.")


@dataclass
class LearnerConfig:
    lr: float = option(1e-6, "AdamW's learning rate.", at_least=0)
    betas: list[float] = option([0.9, 0.999], "AdamW's two betas.")
    weight_decay: float = option(0.01, "AdamW's weight decay.", at_least=0)
    max_grad_norm: float = option(1.0, "The gradient is scaled down to this norm.", above=0)
    max_skipped_steps: int = option(
        3, "Stop after this many steps in a row whose loss or gradient is not finite.", at_least=1
    )
    micro_batch_tokens: int = option(
        2048, "Tokens per forward pass. Changes memory, not the gradient.", at_least=1
    )
    activation_checkpointing: bool = option(False, "Recompute activations, to save memory.")
    cpu_offload: bool = option(False, "Keep weights, gradients and the optimiser in main memory.")
    sequence_parallel: int = option(1, "Devices that share each row, by Ulysses.", at_least=1)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    lora: LoraConfig = field(default_factory=LoraConfig)


@dataclass
class ClusterConfig:
    address: str | None = option(None, "An existing Ray cluster, as `auto` or `HOST:PORT`.")
    nodes: int = option(1, "Machines to use. More than one needs `address`.", at_least=1)
    devices_per_node: int = option(1, "GPUs on each, or processes on a CPU.", at_least=1)
    sampler_devices: int = option(
        0, "The last so many only sample; at 0, all sample and learn.", at_least=0
    )
    transfer: str = option(
        "auto",
        "How weights reach the engines: the fastest way, or through the run folder.",
        choices=("auto", "files"),
    )
    check_memory: bool = option(True, "Refuse a run that the memory estimate says cannot fit.")
    device_gib: float = option(
        79.0, "A GPU's memory for the estimate, where this machine has no GPU to ask.", above=0
    )
    timeout_seconds: float = option(
        3600.0, "A worker that is silent for this long is lost.", above=0
    )
    rejoin_seconds: float = option(600.0, "How long a restart waits for a lost node.", at_least=0)

    @property
    def devices(self) -> int:
        return self.nodes * self.devices_per_node

    @property
    def uses_ray(self) -> bool:
        return self.devices > 1 or self.address is not None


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
    grader: str = option(
        "math", "For your own questions: `math`, `exact`, `squad`, `code`, or an import path."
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
class TrackConfig:
    to: list[str] = option(
        [], "Services that get the metrics.", choices=("wandb", "tensorboard", "swanlab")
    )
    project: str = option("azr", "The project there.")
    name: str | None = option(None, "The run's name there; null is its folder's.")
    id: str | None = option(None, "A run there to continue; null is this folder's own.")


@dataclass
class UploadConfig:
    repo: str | None = option(None, "A Hub repository that gets the trained model.")
    checkpoints: bool = option(False, "It also gets each checkpoint, on a branch of its own.")
    public: bool = option(False, "Whether a repository that this makes is public.")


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
    checkpoint_minutes: float | None = option(
        30.0, "Also save after a step that ends this long after the last save.", above=0
    )
    restarts: int = option(3, "How often it starts its workers again after losing one.", at_least=0)
    resume_step: int | None = option(
        None, "Go back to this kept step, once; null is the newest whole one.", at_least=1
    )
    resume: bool = option(True, "false refuses a folder that holds a checkpoint.")
    keep_checkpoints: int = option(2, "How many of the newest are kept.", at_least=1)
    check_disk: bool = option(True, "Refuse a run whose checkpoints will not fit on the disk.")

    @property
    def path(self) -> Path:
        return Path(self.dir).expanduser().resolve()

    def is_due(self, step: int, every: int) -> bool:
        return step == self.steps or (every > 0 and step % every == 0)


@dataclass
class Config:
    experiment: str = option(
        "none", "Set by `experiment=`: the model, the sizes and the prompt style."
    )
    recipe: str = option("none", "Set by `recipe=`: the method.")
    ablation: str = option("none", "Set by `ablation=`: one change to the method.")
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
        {}, "Settings for your own environment, as `options.NAME=VALUE`."
    )

    @property
    def importance(self) -> str:
        usual = "token" if self.algorithm.staleness else "none"
        return usual if self.algorithm.importance == "auto" else self.algorithm.importance

    @property
    def longest_reply(self) -> int:
        """The constant by which `seq-mean-token-sum-norm` divides."""
        selfplay = max(self.selfplay.proposer.max_tokens, self.selfplay.solver.max_tokens)
        limits = {"selfplay": selfplay, "supervised": 1}
        dataset = self.dataset.max_tokens * (1 + self.tools.turns * bool(self.tools.use))
        return max(limits.get(name, dataset) for name in self.mix.environments)

    @property
    def waves_overlap(self) -> bool:
        """Whether requests may join a batch whenever they come, which makes it depend on timing."""
        return bool(self.algorithm.staleness or self.tools.use)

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
    tools: ToolsConfig = field(default_factory=ToolsConfig)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
