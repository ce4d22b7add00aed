"""Making seed buffers, from the model or from the program generator. No weights change."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path
from random import Random

from azr.cluster.start import run_to_end, start_sampler
from azr.config.schema import SeedConfig
from azr.data.files import write_lines
from azr.domains.python.generator import generate_tasks
from azr.domains.python.kind import PYTHON
from azr.errors import UserError
from azr.graders.verifier import start_verifier
from azr.runs.display import Display
from azr.selfplay.archive import Archive, Buffer, Entry
from azr.selfplay.environment import SelfPlay
from azr.selfplay.seeding import add_generated
from azr.tasks.kind import DomainKind
from azr.tasks.registry import make_kinds
from azr.types import Progress, derive_seed
from azr_sandbox.rows import Verifier

_UNBOUNDED = 1 << 62
_TRIES_PER_ROW = 200


def run_seeding(config: SeedConfig) -> list[Path]:
    """Write a file for each kind. If seeding stops early, the files hold what it had made."""
    config = deepcopy(config)
    config.selfplay.buffer.size = _UNBOUNDED
    archive = Archive(make_kinds(config.selfplay, config.options, config.run.seed), _UNBOUNDED)
    paths = [_free_path(config.output, name) for name in archive.buffers]
    with ExitStack() as stack:
        display = stack.enter_context(Display())
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        try:
            if config.source == "generator":
                _from_generator(config, list(archive.buffers.values()), verifier, display)
            else:
                from azr.trainer.build import make_setup  # it imports torch

                selfplay = SelfPlay(make_setup(config, verifier, display, stack))
                sampler = start_sampler(config.model, config.sampler, display, stack)
                archive = selfplay.archive
                display.phase("proposing")
                run_to_end(selfplay.write_seeds(sampler, config.count), verifier)
        finally:
            for path, buffer in zip(paths, archive.buffers.values(), strict=True):
                if len(buffer) >= min(2, config.count):
                    write_lines(path, (row | {"step": 0} for row in buffer.rows()[: config.count]))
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
        if buffer.kind.domain != PYTHON or _has_own_tasks(buffer.kind):
            add_generated(buffer, config.count, config.run.seed, verifier)
            remedy = "Lower count=, or see to the kind's `generate` method."
        else:
            _add_from_grammar(buffer, config, verifier)
            remedy = "Raise difficulty=, or lower count= or selfplay.proposer.inputs."
        if len(buffer) < config.count:
            raise UserError(
                f"The generator ran out of new {name} tasks after {len(buffer)}. {remedy}"
            )
        progress.say(f"{name}: {len(buffer)} tasks of {len(buffer.shapes)} shapes")


def _has_own_tasks(kind: DomainKind) -> bool:
    return not kind.scored_as and kind.generate(Random(0)) is not None


def _add_from_grammar(buffer: Buffer, config: SeedConfig, verifier: Verifier) -> None:
    """Count shapes as written. The grammar has few operations, so its programs often act alike."""
    kind, limit = buffer.kind, buffer.kind.limits().per_shape
    random, refused = Random(derive_seed(config.run.seed, kind.name)), 0
    shapes: Counter[str] = Counter()
    for task in generate_tasks(kind, verifier, random, range(1, config.difficulty + 1)):
        shape, refused = kind.shape_of(task), refused + 1
        is_new = task.id not in buffer.entries and (limit is None or shapes[shape] < limit)
        if is_new and not (profile := kind.profile(task, verifier)).is_reserved:
            buffer.add(Entry.of(kind, task, profile))
            shapes[shape], refused = shapes[shape] + 1, 0
        if len(buffer) >= config.count or refused > _TRIES_PER_ROW:
            return
