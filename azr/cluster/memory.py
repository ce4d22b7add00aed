"""An estimate of the memory that a run needs on each GPU, from the model's config alone."""

from dataclasses import dataclass
from typing import Self

from azr.cluster.devices import DevicePlan
from azr.config.schema import VLLM_PREFILL_TOKENS, Config, LearnerConfig
from azr.model.families import Architecture, can_pack, language_part

_GIB = 2**30
_OVERHEAD = 2 * _GIB  # CUDA contexts, NCCL's buffers and fragmentation
_LOGITS = 1.25 * _GIB  # one chunk of logits, and its temporaries
_ASLEEP = 1.5 * _GIB  # what a sleeping vLLM keeps
_BUCKET = 1 * _GIB  # weights on their way to an engine
_EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts")


@dataclass(frozen=True)
class ModelShape:
    """The sizes of a Llama-like model, with or without experts. A vision tower is left out."""

    layers: int
    hidden: int
    inner: int  # the MLP's width, or that of one expert
    heads: int
    head_size: int
    kv_heads: int
    vocabulary: int
    tied: bool
    context: int
    experts: int
    experts_per_token: int
    packs: bool
    caps_attention: bool

    @classmethod
    def of(cls, architecture: Architecture) -> Self | None:
        """Read the sizes from a model's config. Return None if it lacks one of them."""
        config = language_part(architecture)
        experts = next(filter(None, map(config.get, _EXPERT_COUNTS)), 0)
        try:
            hidden, heads = config["hidden_size"], config["num_attention_heads"]
            return cls(
                config["num_hidden_layers"],
                hidden,
                (experts and config.get("moe_intermediate_size")) or config["intermediate_size"],
                heads,
                config.get("head_dim") or hidden // heads,
                config.get("num_key_value_heads") or heads,
                config["vocab_size"],
                config.get("tie_word_embeddings", False),
                config["max_position_embeddings"],
                experts or 1,
                config.get("num_experts_per_tok", 1) if experts else 1,
                can_pack(architecture),
                bool(config.get("attn_logit_softcapping")),
            )
        except KeyError:
            return None

    @property
    def matrices(self) -> list[tuple[int, int]]:
        """The shapes of one layer's weight matrices."""
        sides = [n * self.head_size for n in (self.heads, self.heads, self.kv_heads, self.kv_heads)]
        sides += [self.inner] * (3 * self.experts)  # the gate, up and down projections
        return [(self.hidden, side) for side in sides]

    @property
    def per_layer(self) -> int:
        return sum(rows * columns for rows, columns in self.matrices)

    @property
    def embeddings(self) -> int:
        return self.vocabulary * self.hidden * (1 if self.tied else 2)

    @property
    def parameters(self) -> int:
        return self.layers * self.per_layer + self.embeddings

    @property
    def active_inner(self) -> int:
        return self.inner * self.experts_per_token

    def trained(self, lora_rank: int) -> int:
        """Return the number of trained parameters."""
        if not lora_rank:
            return self.parameters
        return lora_rank * self.layers * sum(rows + columns for rows, columns in self.matrices)

    def trained_under(self, learner: LearnerConfig) -> int:
        has_frozen_embeddings = learner.freeze_embeddings and not learner.lora.rank
        return self.trained(learner.lora.rank) - self.embeddings * has_frozen_embeddings


@dataclass(frozen=True)
class Estimate:
    """The GPU memory that a run needs, and the problem if it does not fit."""

    needs: dict[str, float]  # GiB on one GPU, at each time that could be its peak
    device: float
    problem: str | None

    def __str__(self) -> str:
        needs = ", ".join(f"{gib:.0f} {when}" for when, gib in self.needs.items())
        return f"Estimated GiB on each GPU, of {self.device:.0f}: {needs}."


def estimate(
    config: Config, shape: ModelShape, device_gib: float, proposer: ModelShape | None = None
) -> Estimate:
    """Estimate a GPU's memory. `proposer` is the shape of a second model that runs beside it."""
    plan = DevicePlan.of(config)
    longest = min(_context(config, shape), config.prompt.max_tokens + config.longest_reply)
    resting, working = _learner(config, shape, len(plan.learners), longest)
    engine, idle, least = _engine(config, shape, device_gib)
    granted = engine
    if proposer:
        its_engine, its_idle, its_least = _engine(config, proposer, device_gib)
        if config.selfplay.proposer.train:  # the two learners take turns
            its_resting, its_working = _learner(config, proposer, len(plan.learners), longest)
            resting, working = resting + its_resting, max(working, its_working)
        else:  # it cannot sleep, since no learner would give its weights back
            its_idle = its_engine if config.sampler.name == "vllm" else 2 * proposer.parameters
        engine, idle = engine + its_engine, idle + its_idle
        least = max(least, its_least) if config.sampler.name == "vllm" else least
    needs = {"while learning": resting + working, "while sampling": engine + _BUCKET}
    if plan.is_shared:
        needs = {
            "while learning": resting + working + idle,
            "as the engine wakes": resting + engine + _BUCKET,
        }
    needs = {when: (size + _OVERHEAD) / _GIB for when, size in needs.items()}

    problem = None
    if least > granted:
        problem = (
            f"vLLM needs {least / _GIB:.0f} GiB for the weights and one sequence, and gets "
            f"{granted / _GIB:.0f}. Raise sampler.memory_share or sampler.tensor_parallel, or "
            "lower "
            "sampler.context_tokens."
        )
    elif max(needs.values()) > device_gib:
        problem = (
            "That does not fit. Try learner.activation_checkpointing=true, a lower "
            "sampler.memory_share, learner.lora.rank=32, learner.cpu_offload=true or more devices."
        )
    return Estimate(needs, device_gib, problem)


def on_one_cpu(config: Config, shape: ModelShape, proposer: ModelShape | None = None) -> float:
    """Estimate the GiB of a float32 CPU run, where frozen weights and activations are doubled."""
    longest = min(shape.context, config.prompt.max_tokens + config.longest_reply)
    resting, working = _learner(config, shape, 1, longest)
    frozen: float = 2 * shape.parameters if config.learner.lora.rank else 0
    if proposer:
        is_trained = config.selfplay.proposer.train
        frozen += (
            _learner(config, proposer, 1, longest)[0] if is_trained else 4 * proposer.parameters
        )
    return (resting + frozen + 1.5 * working) / _GIB


def _context(config: Config, shape: ModelShape) -> int:
    return min(shape.context, config.sampler.context_tokens or shape.context)


def _engine(config: Config, shape: ModelShape, device_gib: float) -> tuple[float, float, float]:
    """Return the bytes that an engine takes awake and idle, and the least that it could do with."""
    sampler, context = config.sampler, _context(config, shape)
    cache_per_token = 4 * shape.layers * shape.kv_heads * shape.head_size
    if sampler.name == "vllm":
        engine = sampler.memory_share * device_gib * _GIB
        prefill = VLLM_PREFILL_TOKENS * 6 * (shape.hidden + shape.active_inner)
        whole = 2 * shape.parameters + context * cache_per_token + prefill
        least = whole / sampler.tensor_parallel + _GIB
        sleeps = sampler.sleep and not config.algorithm.staleness
        idle = _ASLEEP if sleeps else engine
    else:
        engine = least = 2 * shape.parameters + sampler.cache_tokens * cache_per_token
        owns_weights = (
            config.cluster.uses_ray or config.algorithm.staleness or config.learner.cpu_offload
        )
        idle = 2 * shape.parameters if owns_weights else 0
        if config.algorithm.staleness:
            idle = engine
    return engine, idle, least


def _learner(config: Config, shape: ModelShape, ranks: int, longest: int) -> tuple[float, float]:
    """Return the bytes that a learner rank holds between steps, and those that an update adds."""
    learner, kl = config.learner, config.algorithm.kl
    adapter = bool(learner.lora.rank)
    trained = shape.trained_under(learner)
    frozen = shape.parameters if adapter else shape.parameters - trained
    networks = 2 if config.algorithm.estimator == "gae" else 1
    reference = 2 * shape.parameters if kl.loss_coef or kl.reward_coef else 0
    # A trained weight is float32, with two moments. A frozen one is bfloat16.
    held = (networks * (12 * trained + 2 * frozen) + reference) / ranks
    gradients = 4 * trained / ranks
    if learner.cpu_offload:
        held = gradients = 0
    if ranks > 1 or learner.cpu_offload:  # whole weights of the root and two layers, and gradients
        copies = (shape.embeddings + 2 * shape.per_layer) * (2 if adapter else 8)
    else:  # autocast's bfloat16 copies
        copies = 2 * trained
    return held, gradients + copies + _activations(config, shape, longest)


def _activations(config: Config, shape: ModelShape, longest: int) -> float:
    """The bytes of one forward and backward pass."""
    learner = config.learner
    tokens = max(learner.micro_batch_tokens, longest // learner.sequence_parallel)
    logits = _LOGITS
    if not shape.packs:
        # One episode a pass, with its reply's logits at once, their gradient and their temporaries.
        tokens, logits = longest, 14 * min(longest, config.longest_reply) * shape.vocabulary
    in_a_layer = tokens * (30 * shape.hidden + 8 * shape.active_inner)
    if shape.caps_attention:  # no fused kernel caps them, so the scores are built whole
        in_a_layer += 8 * shape.heads * tokens**2
    if learner.activation_checkpointing:
        return shape.layers * tokens * 4 * shape.hidden + 2 * in_a_layer + logits
    return shape.layers * in_a_layer + logits
