"""The keys for the update: the RL algorithm, the critic and the optimiser."""

from dataclasses import dataclass, field

from azr.config.schema.fields import option


@dataclass
class KlConfig:
    """The `algorithm.kl` section: penalties that keep the policy near a reference model."""

    loss_coef: float = option(
        0.0,
        "The weight of a term in the loss for the KL divergence from the reference model. 0 turns "
        "the term off.",
        at_least=0,
    )
    loss_estimator: str = option(
        "k3",
        "The per-token estimator of the KL divergence that is used in the loss.",
        choices=("k1", "k2", "k3", "abs"),
    )
    reward_coef: float = option(
        0.0,
        "The weight of a penalty on each token's reward for the KL divergence from the reference "
        "model. 0 turns the penalty off.",
        at_least=0,
    )
    reward_estimator: str = option(
        "k1",
        "The per-token estimator of the KL divergence that is used in the reward.",
        choices=("k1", "k2", "k3", "abs"),
    )
    target: float | None = option(
        None,
        "Adapt `algorithm.kl.reward_coef` during the run, so that the mean KL divergence per "
        "token approaches this value. null keeps the coefficient fixed.",
        above=0,
    )
    horizon: int = option(
        10_000,
        "The number of episodes over which the adaptive KL coefficient changes by up to about "
        "20%. A larger value adapts more slowly.",
        at_least=1,
    )
    reference: str | None = option(
        None,
        "The reference model for the KL divergence, as a Hub id or a folder. null uses the model "
        "that the run started from.",
    )
    revision: str | None = option(
        None,
        "The branch, tag or commit of the reference model on the Hub. null takes the default "
        "branch if `algorithm.kl.reference` is set, and otherwise `model.revision`.",
    )


@dataclass
class AlgorithmConfig:
    """The `algorithm` section: how rewards become advantages, and advantages a loss."""

    estimator: str = option(
        "grpo",
        "The method that turns rewards into advantages. `gae` is PPO with a critic, and the "
        "others need no critic. It may also be the import path of your own function.",
        or_plugin=True,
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
        1.0,
        "The discount factor per token. Only the `reinforce_plus_plus` and `gae` estimators use "
        "it. 1 means no discount.",
        at_least=0,
        at_most=1,
    )
    lam: float = option(
        1.0,
        "The lambda of generalised advantage estimation. Lower values rely more on the critic. "
        "Only the `gae` estimator uses it.",
        at_least=0,
        at_most=1,
    )
    mean_penalty: float = option(
        0.001,
        "The amount that the `grpo_neg` estimator subtracts from every advantage in a prompt's "
        "group if none of its answers has a positive reward.",
        at_least=0,
    )
    clip: float = option(
        0.2,
        "PPO's clip range: the ratio of a token's new probability to its old one is clipped at "
        "this distance from 1. It has an effect only from the second optimiser update of a step.",
        above=0,
    )
    clip_high: float | None = option(
        None,
        "A separate clip range for probability ratios above 1. null uses `algorithm.clip` on both "
        "sides.",
        above=0,
    )
    dual_clip: float | None = option(
        None,
        "The cap on the probability ratio of a token whose advantage is negative (dual-clip PPO). "
        "null sets no cap.",
        above=1,
    )
    aggregation: str = option(
        "token-mean",
        "How the losses of the tokens are combined. `token-mean` averages over all tokens. "
        "`seq-mean-token-sum` and `seq-mean-token-mean` take the sum or the mean within each "
        "reply, and then average over replies. `seq-mean-token-sum-norm` also divides that sum by "
        "the maximum reply length.",
        choices=(
            "token-mean",
            "seq-mean-token-sum",
            "seq-mean-token-mean",
            "seq-mean-token-sum-norm",
        ),
    )
    entropy_bonus: float = option(
        0.0,
        "The weight of the entropy bonus in the loss, which encourages varied replies. 0 turns "
        "the bonus off.",
        at_least=0,
    )
    epochs: int = option(
        1, "The number of passes that the learner makes over each step's episodes.", at_least=1
    )
    mini_batches: int = option(
        1,
        "The number of mini-batches into which each pass over a step's episodes is split. Each "
        "mini-batch is one optimiser update.",
        at_least=1,
    )
    min_success: float = option(
        0.0,
        "Drop a prompt's group from the update if less than this share of its answers is correct. "
        "0 keeps every group.",
        at_least=0,
        at_most=1,
    )
    max_success: float = option(
        1.0,
        "Drop a prompt's group from the update if more than this share of its answers is correct. "
        "1 keeps every group.",
        at_least=0,
        at_most=1,
    )
    mask_cut_off: bool = option(
        False,
        "Leave a reply that was cut off at the token limit out of the loss. Its reward still "
        "counts in the baseline for the other replies.",
    )
    staleness: int = option(
        0,
        "The number of steps by which the sampler's weights may lag behind the learner's, so that "
        "sampling overlaps training. 0 makes the run synchronous.",
        at_least=0,
    )
    importance: str = option(
        "auto",
        "Correct for a sampler that differs from the learner, by weighting the loss with the "
        "learner's probability over the sampler's. `token` takes that ratio for each token, and "
        "`sequence` for the whole reply. `auto` is `token` if `algorithm.staleness` is above 0 "
        "and the old log-probs are the learner's, and otherwise `none`.",
        choices=("auto", "none", "token", "sequence"),
    )
    importance_cap: float | None = option(
        2.0,
        "The highest importance weight that a token or a reply may have. null sets no cap.",
        above=0,
    )
    importance_overflow: str = option(
        "truncate",
        "How to treat an importance weight above `algorithm.importance_cap`. `truncate` lowers it "
        "to the cap, and `drop` sets it to zero.",
        choices=("truncate", "drop"),
    )
    kl: KlConfig = field(default_factory=KlConfig)
    loss: str = option(
        "ppo",
        "The loss of each sampled token. `ppo` is PPO's clipped loss. It may also be the import "
        "path of your own function.",
        or_plugin=True,
        choices=("ppo",),
    )
    old_logprobs: str = option(
        "learner",
        "Where PPO's old log-probs come from when a step has several updates. `learner` computes "
        "them in a forward pass of its own. `sampler` saves that pass by taking the sampler's, so "
        "that the clip also covers any difference between the two.",
        choices=("learner", "sampler"),
    )


@dataclass
class CriticConfig:
    """The `critic` section: the value model that the `gae` estimator trains."""

    path: str | None = option(
        None,
        "The model on which the critic's value head is built, as a Hub id or a folder. null uses "
        "`model.path`.",
    )
    revision: str | None = option(
        None,
        "The branch, tag or commit of the critic's model on the Hub. null takes the default "
        "branch if `critic.path` is set, and otherwise `model.revision`.",
    )
    lr: float = option(
        1e-5,
        "The critic's learning rate. Its other optimiser settings come from the `learner` section.",
        at_least=0,
    )
    clip: float = option(
        0.5,
        "The clip range of the value loss: how far the critic's prediction for a token may move "
        "during one step's updates.",
        above=0,
    )
    warmup_steps: int = option(
        0,
        "The number of steps after `mix.warmup_steps` in which the critic trains but the policy "
        "gets no RL update. Supervised losses still apply.",
        at_least=0,
    )


@dataclass
class ScheduleConfig:
    """The `learner.schedule` section: how the learning rate changes during a run."""

    shape: str = option(
        "constant",
        "How the learning rate changes after its warm-up. It stays constant, or it decays along a "
        "line or a cosine.",
        choices=("constant", "linear", "cosine"),
    )
    warmup_steps: int = option(
        0,
        "The number of steps over which the learning rate rises linearly from zero. 0 starts at "
        "the full rate.",
        at_least=0,
    )
    floor: float = option(
        0.0,
        "The share of the full learning rate that is left at the end of the decay.",
        at_least=0,
        at_most=1,
    )
    steps: int | None = option(
        None, "The step at which the learning rate's decay ends. null uses `run.steps`.", at_least=1
    )


@dataclass
class LoraConfig:
    """The `learner.lora` section: training a low-rank adapter in place of all the weights."""

    rank: int = option(
        0,
        "Train a LoRA adapter of this rank, and freeze the model's own weights. 0 trains all the "
        "weights, with no adapter.",
        at_least=0,
    )
    alpha: int = option(
        32, "LoRA's scaling factor. The adapter's output is multiplied by alpha / rank.", at_least=1
    )
    targets: list[str] = option(
        [],
        "The names of the modules that get a LoRA adapter, such as `q_proj`. An empty list means "
        "all linear layers.",
    )


@dataclass
class LearnerConfig:
    """The `learner` section: the optimiser, and the memory that an update takes."""

    lr: float = option(
        1e-6,
        "The learning rate of the AdamW optimiser. `learner.schedule` scales it during the run.",
        at_least=0,
    )
    betas: list[float] = option(
        [0.9, 0.99],
        "AdamW's two decay rates, for the running means of the gradient and of its square.",
    )
    weight_decay: float = option(
        0.0, "The weight decay of the AdamW optimiser. 0 turns it off.", at_least=0
    )
    max_grad_norm: float = option(
        1.0,
        "Clip the gradient: if its norm is above this value, it is scaled down to this norm.",
        above=0,
    )
    freeze_embeddings: bool = option(
        False,
        "Leave the token embeddings and the output head as they are. In a small model they are a "
        "fifth of the weights, so this saves time and memory.",
    )
    max_skipped_steps: int = option(
        3,
        "An update whose loss or gradient is not finite is skipped. Stop the run after this many "
        "steps in a row with such an update.",
        at_least=1,
    )
    micro_batch_tokens: int = option(
        2048,
        "The number of tokens that each device takes in one forward and backward pass. A lower "
        "value saves memory, and does not change the gradient.",
        at_least=1,
    )
    activation_checkpointing: bool = option(
        False,
        "Recompute activations in the backward pass instead of storing them. This saves memory "
        "and costs time.",
    )
    cpu_offload: bool = option(
        False,
        "Keep the weights, the gradients and the optimiser's state in main memory, to save GPU "
        "memory.",
    )
    sequence_parallel: int = option(
        1,
        "The number of devices over which each training sequence is split, by Ulysses sequence "
        "parallelism. 1 turns that off.",
        at_least=1,
    )
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    lora: LoraConfig = field(default_factory=LoraConfig)
