"""Checks that need no model, so that a mistake shows in a second rather than after the loading."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from azr.cluster.devices import DevicePlan
from azr.cluster.memory import estimate
from azr.cluster.shape import ModelShape
from azr.cluster.toolchain import check_compiler, check_torch
from azr.config.gpus import gpu_precision, local_gpus, shares_host_memory
from azr.config.schema import Config, EvalCommandConfig, is_url
from azr.config.validate import nearest, refuse_unused
from azr.data import gym
from azr.data.hub import read_architecture
from azr.data.sources import is_on_hub
from azr.domains.library.kinds import LibraryKind
from azr.domains.python.kind import PYTHON
from azr.envs.mix import find_environment
from azr.envs.tools.toolbox import find_tool
from azr.errors import UserError
from azr.evaluation.benchmarks import expand
from azr.evaluation.benchmarks.retention import RETENTION
from azr.graders.questions import find_grader
from azr.graders.verifier import start_verifier
from azr.model.families import can_pack, refuse_sequence_parallel, refuse_untrainable
from azr.plugins import is_import_path, load_plugin, require_extras
from azr.prompts.styles import read_template
from azr.prompts.wording import read_wording
from azr.runs.disk import require_disk
from azr.selfplay.archive import Archive
from azr.selfplay.grounding import Grounding
from azr.selfplay.rewards import ProposerRewards
from azr.tasks.kind import DomainKind
from azr.tasks.registry import KINDS, make_kinds
from azr.tasks.seeds import read_sound_seeds, seed_files

_READ_WITH_RESPONSES = (
    *("responses", "benchmarks", "data", "grader", "limit", "output", "sandbox"),
    *("kinds", "options", "gym", "library"),
)
_PYTHON_ONLY = (
    *("proposer.inputs", "proposer.entry", "proposer.remove", "proposer.own_tests"),
    *("proposer.banned", "proposer.single_function", "rewards.code_f", "labels.input_variants"),
)
_TRAINING_ONLY = {
    "sampler.temperature": "Set temperature= instead.",
    "sampler.top_p": "Set top_p= instead.",
    "prompt.max_tokens": "No problem is left out for its length.",
}


def check_names(config: Config, given: Collection[str] = ()) -> None:
    """Check the config's keys and the names in it. `given` are the keys that the user set."""
    refuse_unused(config, given)
    DevicePlan.of(config)
    kinds = make_kinds(config.selfplay, config.options, config.run.seed)
    _check_wording(config, [kind.name for kind in kinds])
    _refuse_python_options(config, kinds, given)
    if config.selfplay.library and not any(isinstance(kind, LibraryKind) for kind in kinds):
        raise UserError("selfplay.library has no effect without experiment=library, or its kinds.")
    if "selfplay.proposer.skip" in given:
        _check_skipped(config.selfplay.proposer.skip, [kind.name for kind in kinds])
    for section in ("dataset", "supervised"):
        _refuse_unused_generators(getattr(config, section).path, given, f"{section}.gym.")
    _refuse_unused_generators(config.eval.benchmarks, given, "eval.gym.")
    ProposerRewards(config.selfplay, Archive(kinds, config.selfplay.buffer.size))
    for key in ("estimator", "loss"):
        if is_import_path(path := getattr(config.algorithm, key)):
            load_plugin(path, f"algorithm.{key}")
    find_grader(config.dataset.grader, "dataset.grader")
    find_grader(config.eval.grader, "eval.grader")
    for name in config.mix.in_use:
        find_environment(name)
    for name in config.tools.use:
        find_tool(name)
    benchmarks = expand(config.eval.benchmarks, config.eval.data, "eval.")
    if config.eval.best and config.eval.best not in benchmarks:
        raise UserError(
            f"eval.best={config.eval.best} is not one of eval.benchmarks. "
            f"{nearest(config.eval.best, benchmarks)}"
        )


def _check_skipped(skipped: list[str], kinds: list[str]) -> None:
    for name in skipped:
        if name not in kinds:
            raise UserError(
                f"selfplay.proposer.skip: no kind of this run is named {name!r}. "
                f"{nearest(name, kinds)}"
            )


def _refuse_python_options(config: Config, kinds: list[DomainKind], given: Collection[str]) -> None:
    if any(kind.domain == PYTHON for kind in kinds):
        return
    terms = {"complexity", "halstead", "edit_distance"} & set(config.selfplay.intrinsic.terms)
    keys = [key for key in given if key.removeprefix("selfplay.").startswith(_PYTHON_ONLY)]
    composite = ["composite"] if config.selfplay.composite.chance else []
    if unused := [*keys, *sorted(terms), *composite]:
        raise UserError(f"{unused[0]} has no effect without a Python kind in selfplay.kinds.")


def _refuse_unused_generators(names: list[str], given: Collection[str], prefix: str) -> None:
    for key in given:
        name = gym.PREFIX + key.removeprefix(prefix).partition(".")[0]
        if key.startswith(prefix) and name not in names:
            raise UserError(f"{key} has no effect, because {name} is not in use.")


def _check_wording(config: Config, kinds: list[str]) -> None:
    known = [
        f"{role}/{kind}"
        for role in ("propose", "solve")
        for kind in dict.fromkeys([*kinds, *KINDS])
    ]
    for name in read_wording(config.prompt.wording):
        if name not in known:
            raise UserError(f"prompt.wording: there is no {name}. {nearest(name, known)}")


@contextmanager
def as_the_proposers() -> Iterator[None]:
    """Reword an error about a model, for when that model is the proposer."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace("model.path", "selfplay.proposer.model")) from None


def proposer_shape(config: Config) -> ModelShape | None:
    """Check a proposer model that runs here, and return its sizes."""
    if (own := config.for_proposer) is None or is_url(own.model.path):
        return None
    with as_the_proposers():
        architecture = read_architecture(own.model.path, own.model.revision)
        refuse_untrainable(own.model.path, architecture, config.sampler.name)
    return ModelShape.of(architecture)


def check_files(config: Config) -> None:
    """Check the files that the config names, and report every missing one at once."""
    used = config.mix.in_use
    checks: list[Callable[[], object]] = [partial(read_template, config.prompt)]
    if "selfplay" in used:
        kinds = make_kinds(config.selfplay, config.options)
        checks += [partial(_check_seeds, source, kinds) for source in config.selfplay.seeds]
        checks.append(partial(Grounding, config.selfplay.proposer, kinds))
        libraries = [kind for kind in kinds if isinstance(kind, LibraryKind)]
        checks += [partial(_check_library, kind, config) for kind in libraries[:1]]
    for name, rows in (("dataset", config.dataset), ("supervised", config.supervised)):
        if name in used:
            checks += [partial(is_on_hub, source, name) for source in rows.path]
    problems = [
        f"eval.data.{name}: there is no file {file}."
        for name, file in config.eval.data.items()
        if not Path(file).expanduser().is_file()
    ]
    for check in checks:
        try:
            check()
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError(" ".join(problems))


def check_gpus(config: Config) -> str | None:
    """Check that this machine has enough GPUs. On a cluster, Ray is asked later instead."""
    wanted, found = config.cluster.devices_per_node, len(local_gpus())
    if config.cluster.address or config.model.device in ("cpu", "mps") or found >= wanted:
        return None
    if found or config.model.device == "cuda" or config.sampler.name == "vllm":
        raise UserError(
            f"The run needs {wanted} CUDA GPU(s), and this machine has {found}. Lower "
            "cluster.devices_per_node, or on a CPU use sampler=torch and model.device=cpu."
        )
    if wanted > 1:
        return f"Warning: there is no GPU, so the {wanted} devices are CPU processes."
    return None


def check_extras(config: Config) -> None:
    require_extras(needed_extras(config))
    gym.check_settings(config.dataset.path, config.dataset.gym, "dataset.gym")
    gym.check_settings(config.eval.benchmarks, config.eval.gym, "eval.gym")


def check_model(config: Config) -> str | None:
    architecture = read_architecture(config.model.path, config.model.revision)
    refuse_untrainable(config.model.path, architecture, config.sampler.name)
    if config.learner.sequence_parallel > 1 and not can_pack(architecture):
        refuse_sequence_parallel()
    shape = ModelShape.of(architecture)
    if shape and shape.heads % config.learner.sequence_parallel:
        raise UserError(f"learner.sequence_parallel must divide the model's {shape.heads} heads.")
    proposer = proposer_shape(config)
    gpus, device = local_gpus(), config.model.device
    needs_gpus = device == "cuda" or (device == "auto" and (gpus or config.sampler.name == "vllm"))
    if not (shape and needs_gpus and config.cluster.check_memory):
        return None
    gib = min(filter(None, gpus), default=config.cluster.device_gib)
    memory = estimate(_as_it_runs_here(config), shape, gib, proposer)
    if memory.problem:
        raise UserError(f"{memory} {memory.problem} To try anyway, set cluster.check_memory=false.")
    return str(memory)


def _as_it_runs_here(config: Config) -> Config:
    model = replace(config.model, precision=gpu_precision(config.model.precision))
    frees_memory = config.learner.cpu_offload and not shares_host_memory()
    return replace(config, model=model, learner=replace(config.learner, cpu_offload=frees_memory))


def describe_disk(config: Config) -> str | None:
    """Say how much disk the run needs, or raise UserError if there is too little."""
    shape = ModelShape.of(read_architecture(config.model.path, config.model.revision))
    if shape is None:
        return None
    proposer = proposer_shape(config) if config.selfplay.proposer.train else None
    shapes = [shape, proposer] if proposer else [shape]
    trained = sum(shape.trained_under(config.learner) for shape in shapes)
    return require_disk(config, sum(shape.stored for shape in shapes), trained)


def check_disk(config: Config) -> None:
    describe_disk(config)


# Each returns what the user should know, and raises UserError if this machine cannot do the run.
MACHINE_CHECKS: list[Callable[[Config], str | None]] = [
    check_gpus,
    check_torch,
    check_compiler,
    check_extras,
    check_model,
    check_disk,
]
CHECKS = [check_files, *MACHINE_CHECKS]


def needed_extras(config: Config) -> list[str]:
    needs = {"vllm": config.sampler.name == "vllm", "ray": config.cluster.uses_ray}
    needs["openai"] = is_url(config.selfplay.proposer.model)
    rows = [
        getattr(config, name) for name in ("dataset", "supervised") if name in config.mix.in_use
    ]
    sources = [*config.eval.benchmarks, *(source for section in rows for source in section.path)]
    needs[gym.EXTRA] = any(map(gym.is_gym, sources))
    return [extra for extra, is_needed in needs.items() if is_needed]


def check_evaluation(config: EvalCommandConfig, given: Collection[str]) -> None:
    """Check the settings of `azr eval`. `given` are the keys that the user set."""
    if not config.responses and "model.path" not in given:
        raise UserError("Name what to score: model.path=MODEL or responses=FILE.")
    if not config.benchmarks or (config.responses and "benchmarks" not in given):
        raise UserError("Name a benchmark, such as benchmarks=[gsm8k].")
    unread: tuple[str, ...] = ("endpoint.", "model.name")
    where = "unless model.path is a URL"
    if is_url(config.model.path):
        own = [f"model.{field.name}" for field in fields(config.model) if field.name != "name"]
        unread, where = ("sampler", "tools.", *own), "on an endpoint"
        require_extras(["openai"])
    for key in given:
        if config.responses and key.partition(".")[0] not in _READ_WITH_RESPONSES:
            raise UserError(f"{key} has no effect on saved responses. Leave out one of the two.")
        if not config.responses and key.startswith(unread) and key != "model.path":
            raise UserError(f"{key} has no effect {where}. Leave it out.")
        if key in _TRAINING_ONLY:
            raise UserError(f"{key} has no effect on `azr eval`. {_TRAINING_ONLY[key]}")
    if RETENTION in expand(config.benchmarks, config.data, ""):
        if config.responses or is_url(config.model.path):
            raise UserError("retention can be scored only on a model that runs here.")
    elif config.start:
        raise UserError("start has no effect without retention in benchmarks.")
    _refuse_unused_generators(config.benchmarks, given, "gym.")
    if config.sampler.name == "vllm":
        require_extras(["vllm"])


def _check_library(kind: LibraryKind, config: Config) -> None:
    with closing(start_verifier(config.sandbox)) as verifier:
        kind.prepare(verifier)


def _check_seeds(source: str, kinds: list[DomainKind]) -> None:
    for path in seed_files([source]):
        read_sound_seeds(path, kinds)
