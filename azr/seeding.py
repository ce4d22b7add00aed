"""Making seed buffers, from the model or from the program generator. No weights change."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from random import Random

from azr.assembly import run_to_end, start_model, start_verifier
from azr.config.schema import BufferConfig, SeedConfig
from azr.episode import Progress, Sampler, derive_seed
from azr.errors import UserError
from azr.jsonl import write_lines
from azr.runs.display import Display
from azr.selfplay.buffer import Buffer
from azr.selfplay.generator import generate_tasks
from azr.selfplay.proposing import Proposer, explain_barren
from azr.tasks.player import Player
from azr.tasks.registry import make_kinds
from azr_sandbox.rows import Verifier

_IDENTITY = "def f(a):\n    return a"
_TRIES_PER_ROW = 200


def run_seeding(config: SeedConfig) -> list[Path]:
    """Write a file for each kind. If seeding stops early, the files hold what it had made."""
    unbounded = BufferConfig(1 << 62, config.selfplay.buffer.max_per_shape)
    buffers = [
        Buffer(kind, unbounded)
        for kind in make_kinds(config.selfplay.kinds, config.selfplay.proposer)
    ]
    files = {_free_path(config.output, buffer.kind.name): buffer for buffer in buffers}
    with ExitStack() as stack:
        display = stack.enter_context(Display(config.selfplay.kinds))
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        try:
            if config.source == "generator":
                _from_generator(config, buffers, verifier, display)
            else:
                _, sampler, prompter = start_model(
                    config.model, config.prompt, config.sampler, display, stack
                )
                _start_from_identity(buffers, verifier, config.selfplay.proposer.inputs)
                proposer = Proposer(config, Player(config, prompter, verifier), buffers)
                run_to_end(_from_model(config, buffers, proposer, sampler, display), verifier)
        finally:
            for path, buffer in files.items():
                if len(buffer) >= min(2, config.count):
                    write_lines(
                        path, (row | {"step": 0} for row in buffer.state_dict()[: config.count])
                    )
    return list(files)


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
        progress.phase(f"generating {buffer.kind.name}")
        random = Random(derive_seed(config.run.seed, buffer.kind.name))
        tasks = generate_tasks(buffer.kind, verifier, random, range(1, config.difficulty + 1))
        refused = 0
        while len(buffer) < config.count:
            task = next(tasks, None)
            if task is None or refused > _TRIES_PER_ROW:
                raise UserError(
                    f"The generator ran out of new {buffer.kind.name} tasks after {len(buffer)}. "
                    "Raise difficulty=, or lower count= or selfplay.proposer.inputs."
                )
            refused = refused + 1 if buffer.refusal(task) else 0
            if not refused:
                buffer.add(task)
        progress.say(f"{buffer.kind.name}: {len(buffer)} tasks of {buffer.distinct_shapes} shapes")


def _start_from_identity(buffers: Sequence[Buffer], verifier: Verifier, inputs: int) -> None:
    values = ["'Hello world'", "[3, 1, 2]", "{'a': 1}", *map(str, range(inputs))]
    for buffer in buffers:
        buffer.add(buffer.kind.verify(buffer.kind.draft(_IDENTITY, values), verifier))


async def _from_model(
    config: SeedConfig,
    buffers: Sequence[Buffer],
    proposer: Proposer,
    sampler: Sampler,
    progress: Progress,
) -> None:
    """Programs first, since the other kinds build on them."""
    progress.phase("proposing")
    fruitless = 0
    for wave in count(1):
        short = [buffer for buffer in buffers if len(buffer) < config.count]
        if not short:
            return
        proposals = await proposer.propose(
            sampler, [b for b in short if b.kind.writes_programs] or short, wave
        )
        sizes = ", ".join(
            f"{b.kind.name} {min(len(b), config.count)}/{config.count}" for b in buffers
        )
        progress.say(f"round {wave}: {sizes}")
        fruitless = 0 if any(proposal.is_new for proposal in proposals) else fruitless + 1
        if fruitless >= config.selfplay.patience:
            why = (
                "It repeats itself. Try a higher sampler.temperature or selfplay.proposer.prompts."
            )
            if proposer.barren_waves:
                why = explain_barren(proposals, config)
            raise UserError(
                f"The model made no valid new proposal in {fruitless} rounds: "
                f"{why} Or use source=generator."
            )
