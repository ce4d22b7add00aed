"""Making seed buffers, from the model or from the program generator. No weights change."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from random import Random

from azr.cluster.start import run_to_end, start_sampler
from azr.config.schema import SeedConfig
from azr.data.files import write_lines
from azr.envs.selfplay.buffer import Buffer
from azr.domains.python.generator import generate_tasks
from azr.envs.selfplay.sampling import RoleSampler
from azr.envs.selfplay.seeding import bootstrap
from azr.tasks.seeds import add_generated
from azr.envs.selfplay.variants import InputMutator
from azr.errors import UserError
from azr.graders.verifier import start_verifier
from azr.runs.display import Display
from azr.tasks.domain import DomainKind
from azr.tasks.registry import make_kinds
from azr.types import Progress, derive_seed
from azr_sandbox.rows import Verifier

_TRIES_PER_ROW = 200


def run_seeding(config: SeedConfig) -> list[Path]:
    """Write a file for each kind. If seeding stops early, the files hold what it had made."""
    rules = config.selfplay.buffer
    kinds = make_kinds(config.selfplay, config.options, config.run.seed)
    # The grammar has few operations, so its programs often behave alike.
    by_behaviour = rules.by_behaviour and config.source == "model"
    unbounded = replace(rules, size=1 << 62, by_behaviour=by_behaviour)
    paths = [_free_path(config.output, kind.name) for kind in kinds]
    with ExitStack() as stack:
        display = stack.enter_context(Display())
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        buffers = [Buffer(kind, unbounded, verifier) for kind in kinds]
        try:
            if config.source == "generator":
                _from_generator(config, buffers, verifier, display)
            else:
                from azr.model.vocabulary import load_prompt_builder  # it imports torch

                prompts = load_prompt_builder(config.model, config.prompt, config.sampler)
                sampler = start_sampler(config.model, config.sampler, display, stack)
                roles = RoleSampler(config, prompts, verifier)
                display.phase("proposing")
                run_to_end(
                    bootstrap(config, roles, sampler, buffers, config.count, display), verifier
                )
        finally:
            for path, buffer in zip(paths, buffers, strict=True):
                if len(buffer) >= min(2, config.count):
                    rows = buffer.state_dict()[: config.count]
                    write_lines(path, (row | {"step": 0} for row in rows))
    return paths


def _free_path(output: str, kind: str) -> Path:
    path = Path(output).expanduser() / f"{kind}.jsonl"
    if path.exists():
        raise UserError(f"{path} exists already. Remove it, or choose another output= folder.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"output={output} cannot be written: {error.strerror}.") from None
    return path


def _from_generator(
    config: SeedConfig, buffers: Sequence[Buffer], verifier: Verifier, progress: Progress
) -> None:
    for buffer in buffers:
        name = buffer.kind.name
        progress.phase(f"generating {name}")
        if isinstance(buffer.kind, DomainKind):
            add_generated(buffer, config.count, config.run.seed, verifier)
            remedy = "Lower count=, or see to the kind's `generate` method."
        else:
            _add_from_grammar(buffer, config, verifier)
            remedy = "Raise difficulty=, or lower count= or selfplay.proposer.inputs."
        if len(buffer) < config.count:
            raise UserError(
                f"The generator ran out of new {name} tasks after {len(buffer)}. {remedy}"
            )
        progress.say(f"{name}: {len(buffer)} tasks of {buffer.distinct_shapes} shapes")


def _add_from_grammar(buffer: Buffer, config: SeedConfig, verifier: Verifier) -> None:
    mutator = InputMutator([], verifier, seed=0)  # as when the seeds are loaded
    random, refused = Random(derive_seed(config.run.seed, buffer.kind.name)), 0
    for task in generate_tasks(buffer.kind, verifier, random, range(1, config.difficulty + 1)):
        # Measuring behaviour runs the program, so the checks that need no run come first.
        behaviour = None if buffer.refusal(task) else mutator.examine(task).behaviour
        refused = refused + 1 if buffer.refusal(task, behaviour) else 0
        if not refused:
            buffer.add(task, behaviour)
        if len(buffer) >= config.count or refused > _TRIES_PER_ROW:
            return
