"""What a run will cost, as `azr train --dry-run` says before the config."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from azr.cluster.shape import ModelShape
from azr.config.compose import as_override
from azr.config.gpus import local_gpus, torch_build
from azr.config.presets import NAMED_GROUPS
from azr.config.schema import Config
from azr.config.validate import nearest, options
from azr.data.hub import read_architecture
from azr.data.text import duration, printable
from azr.errors import UserError
from azr.runs.stored import StoredRun, seconds_of
from azr.trainer import workload
from azr.trainer.preflight import describe_disk
from azr.trainer.workload import Workload
from azr_sandbox.pool import available_cores


class Machine(NamedTuple):
    """A device's peak speed."""

    name: str
    teraflops: float  # in dense bfloat16, or in float32 if it lacks that
    terabytes: float  # a second, from its memory
    gib: int = 0


# From the makers' data sheets.
CARDS = {
    card.name.replace(" ", "").lower(): card
    for card in (
        Machine("T4", 8, 0.32, 15),
        Machine("L4", 121, 0.3, 22),
        Machine("A10", 125, 0.6, 22),
        Machine("RTX 3090", 71, 0.94, 23),
        Machine("RTX 4090", 165, 1.0, 23),
        Machine("L40S", 362, 0.86, 44),
        Machine("A100", 312, 2.0, 79),
        Machine("H100", 989, 3.35, 79),
        Machine("H200", 989, 4.8, 140),
    )
}
# The shares of the peak that learning and decoding reach. A CPU's were measured, and a GPU's not.
_ON_A_CPU, _ON_A_GPU = (0.55, 0.3), (0.3, 0.15)
_LAYER_SECONDS = 1e-4  # the least that a layer takes for each decoded token, on a GPU
_PROGRAM_SECONDS, _CORES_BESIDE_A_GPU = 0.1, 16  # of the sandbox
_START_SECONDS, _BYTES_A_SECOND = 15, 5e8  # of a disk


def find_card(name: str) -> Machine:
    key = "".join(filter(str.isalnum, name)).lower()
    if key not in CARDS:
        raise UserError(f"--card: azr does not know {name!r}. {nearest(key, CARDS)}")
    return CARDS[key]


def plan_of(config: Config, given: Sequence[str], card: Machine | None) -> str:
    """Return the plan as comments, so that it may stand above the config in a YAML file."""
    try:
        costs = list(_costs(config, card))
    except UserError as error:
        costs = [f"Tokens, disk and time are unknown. {error}"]
    lines = [*costs, "", *_differences(config, given), ""]
    return "".join(f"# {printable(' '.join(line.splitlines()))}".rstrip() + "\n" for line in lines)


def _differences(config: Config, given: Sequence[str]) -> Iterator[str]:
    defaults = {key: value for key, _, value in options(Config())}
    changed = {k: v for k, _, v in options(config) if v != defaults[k] and k not in NAMED_GROUPS}
    unresolved = {key for key, value in defaults.items() if "${" in str(value)}
    presets = (f"{g}={name}" for g in NAMED_GROUPS if (name := getattr(config, g)) != "none")
    own, others = [k for k in changed if k in given], changed.keys() - {*given, *unresolved}
    for heading, keys in (("your keys", own), (" ".join(presets), sorted(others))):
        if keys:
            yield f"What differs from the defaults, by {heading or 'the stored config'}:"
            yield from (f"  {as_override(key, changed[key])}" for key in keys)


def _costs(config: Config, card: Machine | None) -> Iterator[str]:
    run = StoredRun(config.run.path)
    rows = [row for row in run.metrics() if "perf/step_seconds" in row] if run.exists else []
    shape = ModelShape.of(read_architecture(config.model.path, config.model.revision))
    step, steps = workload.of_step(config), float(config.run.steps)
    if rows and not card:
        each, done = fmean(map(seconds_of, rows)), int(rows[-1]["step"])
        spent, steps = sum(map(seconds_of, run.metrics())), max(0, config.run.steps - done)
        if config.run.minutes:
            steps = min(steps, max(0, 60 * config.run.minutes - spent) / each)
        how = f"measured on the run's {len(rows)} steps"
        yield f"Time: about {duration(steps * each)} for {steps:.0f} more steps ({how})."
        generated = fmean(row["sampler/generated_tokens"] for row in rows)
        yield _tokens(
            steps * generated, steps * fmean(r.get("learner/trained_tokens", 0) for r in rows), how
        )
    elif step is None or shape is None:
        yield "Time and tokens: unknown for this model or environment. `azr doctor` times a step."
    else:
        if machine := card or _this_machine(config):
            each, fixed = _step_and_rest(config, shape, step, machine)
            if config.run.minutes:
                steps = min(steps, max(1, (60 * config.run.minutes - fixed) / each))
            basis = "its data sheet" if card else "a measured matrix product"
            yield (
                f"Time: about {duration(fixed + steps * each)} on {machine.name}, for {steps:.0f} "
                f"steps of {duration(each)} (estimated from {basis})."
            )
        else:
            yield "Time: unknown, since the run needs a GPU. Name one, such as --card h100."
        if machine or not config.run.minutes:
            yield _tokens(steps * step.generated, steps * step.trained, "estimated from the sizes")
    try:
        yield f"Disk: {describe_disk(config) or 'unknown for this model.'}"
    except UserError as error:
        yield f"Disk: {error}"


def _tokens(generated: float, trained: float, how: str) -> str:
    counts = (f"{float(f'{count:.2g}'):,.0f}" for count in (generated, trained))
    return "Tokens: about {} sampled, and {} trained on ({}).".format(*counts, how)


def _this_machine(config: Config) -> Machine | None:
    """Time a matrix product on the run's device. Return None if that device is not here."""
    needs_gpu = config.model.device == "cuda" or config.sampler.name == "vllm"
    if torch_build() is None or (needs_gpu and config.model.device != "cpu" and not local_gpus()):
        return None
    from azr.model import hardware  # it imports torch

    device = hardware.choose_device(config.model.device)
    teraflops = hardware.teraflops(
        hardware.choose_precision(config.model.precision, device), device
    )
    name = f"this machine's {'CPU' if device.type == 'cpu' else 'GPU'}"
    return Machine(name, teraflops, 0 if device.type == "cpu" else max(0.1, teraflops / 200))


def _step_and_rest(
    config: Config, shape: ModelShape, step: Workload, machine: Machine
) -> tuple[float, float]:
    """Return the seconds of a step, and those of starting, the two main evaluations and ending."""
    layers, head = shape.weights.in_layers, shape.vocabulary * shape.hidden
    on_gpu, learner = bool(machine.terabytes), config.learner
    flops = 1e12 * machine.teraflops * (config.cluster.devices if on_gpu else 1)
    learning, decoding = (share * flops for share in (_ON_A_GPU if on_gpu else _ON_A_CPU))
    passes = (4 if learner.lora.rank else 6) + 2 * learner.activation_checkpointing
    passes = passes * config.algorithm.epochs + 2 * (config.algorithm.old_logprobs == "learner")

    def seconds(work: Workload) -> float:
        learned = passes * (layers * (work.trained + work.context) + head * work.trained)
        whole = (learned + 2 * layers * work.read) / learning
        whole += 2 * (layers + head) * work.generated / decoding
        if on_gpu:  # each decoded token waits for all the weights
            reading = 2 * shape.parameters / (1e12 * machine.terabytes)
            whole += work.waves * max(reading, shape.layers * _LAYER_SECONDS)
        cores = max(available_cores(), _CORES_BESIDE_A_GPU * on_gpu)
        return whole + work.programs * _PROGRAM_SECONDS / cores

    scoring, every = seconds(workload.of_evaluation(config)), config.eval.every
    saving = 12 * shape.trained_under(learner) / _BYTES_A_SECOND
    each = seconds(step) + (scoring / every if every else 0)
    each += saving / config.run.checkpoint_every if config.run.checkpoint_every else 0
    moving = 4 * shape.stored / _BYTES_A_SECOND
    return each, _START_SECONDS + moving + scoring * (1 + config.eval.at_start)
