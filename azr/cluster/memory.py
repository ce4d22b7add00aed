"""An estimate of the memory that a run needs on each GPU, from the model's config alone."""

from dataclasses import dataclass

from azr.cluster.devices import DevicePlan
from azr.cluster.engines import engine_count, sends_adapter, sleeps
from azr.cluster.shape import ModelShape
from azr.config.schema import VLLM_PREFILL_TOKENS, Config

_GIB = 2**30
_OVERHEAD = 2 * _GIB  # CUDA contexts, NCCL's buffers and fragmentation
_LOGITS = 1.25 * _GIB  # one chunk of logits, and its temporaries
_DRAW_BYTES = 16  # for each logit, in drawing a token
_ASLEEP = 1.5 * _GIB  # what a sleeping vLLM keeps
_BUCKET = 1 * _GIB  # weights on their way to an engine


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
    """Estimate a GPU's memory. `proposer` is the shape of a second model that runs beside it.

    Resolve the config's precision first. `auto` counts as bfloat16.
    """
    plan, has_vllm = DevicePlan.of(config), config.sampler.name == "vllm"
    width = 4 if config.model.precision == "float32" else 2
    engines = engine_count(config, sends_adapter(config, shape.takes_adapter, on_gpus=True))
    granted = config.sampler.memory_share * device_gib * _GIB / engines
    resting, working = _learner(config, shape, len(plan.learners), width)
    engine, idle, least = _engine(config, shape, granted, width)
    if proposer and engines > 1:
        its_engine, its_idle, its_least = _engine(config, proposer, granted, width, True)
        if config.selfplay.proposer.train:  # the two learners take turns
            its_resting, its_working = _learner(config, proposer, len(plan.learners), width)
            resting, working = resting + its_resting, max(working, its_working)
        engine, idle, least = engine + its_engine, idle + its_idle, max(least, its_least)
    needs = {"while learning": resting + working, "while sampling": engine + _BUCKET}
    if plan.is_shared:
        needs = {
            "while learning": resting + working + idle,
            "as the engine wakes": resting + engine + _BUCKET,
        }
    needs = {when: (size + _OVERHEAD) / _GIB for when, size in needs.items()}

    problem = None
    if has_vllm and least > granted:
        halved = ", as two models divide its share" if engines > 1 else ""
        problem = (
            f"vLLM needs {least / _GIB:.0f} GiB for the weights and one sequence, and gets "
            f"{granted / _GIB:.0f}{halved}. Raise sampler.memory_share or "
            "sampler.tensor_parallel, or lower sampler.context_tokens."
        )
    elif max(needs.values()) > device_gib:
        problem = (
            "That does not fit. Try learner.activation_checkpointing=true, a lower "
            "sampler.memory_share, learner.lora.rank=32, learner.cpu_offload=true or more devices."
        )
    if problem and width == 4:
        problem += " It runs in float32, which takes twice the memory of bfloat16."
    return Estimate(needs, device_gib, problem)


def on_one_cpu(config: Config, shape: ModelShape, proposer: ModelShape | None = None) -> float:
    """Estimate the GiB of a float32 CPU run, where frozen weights and activations are doubled."""
    resting, working = _learner(config, shape, 1, 2)
    frozen: float = 2 * shape.stored if config.learner.lora.rank else 0
    if proposer:
        is_trained = config.selfplay.proposer.train
        frozen += _learner(config, proposer, 1, 2)[0] if is_trained else 4 * proposer.stored
    return (resting + frozen + 1.5 * working) / _GIB


def _context(config: Config, shape: ModelShape) -> int:
    limits = filter(None, (shape.context, config.sampler.context_tokens))
    return min(limits, default=config.prompt.max_tokens + config.longest_reply)


def _engine(
    config: Config, shape: ModelShape, granted: float, width: int, is_proposers: bool = False
) -> tuple[float, float, float]:
    """Return the bytes that an engine takes awake and idle, and the least that it could do with.

    vLLM takes all that it is `granted`. `width` is the bytes of a number in the run's precision.
    """
    sampler, context = config.sampler, _context(config, shape)
    cache_per_token = width * shape.weights.cached
    if sampler.name == "vllm":
        engine = granted
        prefill = VLLM_PREFILL_TOKENS * 3 * width * (shape.hidden + shape.active_inner)
        whole = width * shape.parameters + context * cache_per_token + prefill
        least = whole / sampler.tensor_parallel + _GIB
        idle = _ASLEEP if sleeps(config, is_proposers) else engine
    else:
        owns_weights = (
            config.cluster.uses_ray or config.algorithm.staleness or config.learner.cpu_offload
        )
        is_frozen = is_proposers and not config.selfplay.proposer.train
        # In float32, it computes with the learner's weights as they are.
        weights = width * shape.stored if owns_weights or is_frozen or width == 2 else 0
        logits = _DRAW_BYTES * sampler.max_sequences * shape.vocabulary
        # It keeps all this while the learner works, as its graphs know the addresses.
        engine = idle = least = weights + sampler.cache_tokens * cache_per_token + logits
    return engine, idle, least


def _learner(config: Config, shape: ModelShape, ranks: int, width: int) -> tuple[float, float]:
    """Return the bytes that a learner rank holds between steps, and those that an update adds."""
    learner, kl = config.learner, config.algorithm.kl
    adapter = bool(learner.lora.rank)
    trained = shape.trained_under(learner)
    frozen = shape.stored if adapter else shape.stored - trained
    networks = 2 if config.algorithm.estimator == "gae" else 1
    reference = width * shape.stored if kl.loss_coef or kl.reward_coef else 0
    # A trained weight is float32, with two moments. A frozen one has the run's precision.
    held = (networks * (12 * trained + width * frozen) + reference) / ranks
    gradients = 4 * trained / ranks
    if learner.cpu_offload:
        held = gradients = 0
    if ranks > 1 or learner.cpu_offload:  # whole weights of the root and two layers, and gradients
        whole = shape.parameters - shape.weights.in_layers + 2 * shape.per_layer
        copies = whole * (width if adapter else 2 * width + 4)
    else:  # autocast's bfloat16 copies
        copies = 2 * trained if width == 2 else 0
    return held, gradients + copies + _activations(config, shape, width)


def _activations(config: Config, shape: ModelShape, width: int) -> float:
    """The bytes of one forward and backward pass."""
    learner = config.learner
    longest = min(_context(config, shape), config.prompt.max_tokens + config.longest_reply)
    tokens = max(learner.micro_batch_tokens, longest // learner.sequence_parallel)
    logits = _LOGITS
    if not shape.batches:
        # One episode a pass, with its reply's logits at once, their gradient and their temporaries.
        tokens, logits = longest, 14 * min(longest, config.longest_reply) * shape.vocabulary
    in_a_layer = tokens * width * (15 * shape.hidden + 4 * shape.active_inner)
    if learner.activation_checkpointing:
        return shape.layers * tokens * 4 * shape.hidden + 2 * in_a_layer + logits
    return shape.layers * in_a_layer + logits
