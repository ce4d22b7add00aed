"""A run's first tasks: from seed files, from a kind's generator, or written by the model."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from random import Random

from azr.envs.setup import Setup
from azr.errors import UserError
from azr.selfplay.archive import Archive, Buffer, Entry
from azr.selfplay.health import explain_barren, is_barren
from azr.selfplay.played import Proposal
from azr.tasks.kind import DomainKind
from azr.tasks.profile import Profile
from azr.tasks.questions import ask_solver
from azr.tasks.seeds import Seed, read_sound_seeds, rerun, seed_files
from azr.types import derive_seed
from azr_sandbox import Verifier

_GENERATED_SEEDS, _DRAWS_PER_SEED = 256, 50


def load_seeds(archive: Archive, buffers: Sequence[Buffer], setup: Setup) -> None:
    """Fill these buffers from the files. One that stays empty gets its kind's generated tasks."""
    rules = setup.config.selfplay
    for path in seed_files(rules.seeds):
        seeds = read_sound_seeds(path, [buffer.kind for buffer in buffers])
        seeds = [seed for seed in seeds if seed.drafts][: rules.max_seeds]
        rerun(seeds, setup.sandbox)
        archive.add(_usable(path, seeds, setup))
    for buffer in buffers:
        if not (buffer or rules.model_seeds):
            wanted = min(rules.max_seeds or _GENERATED_SEEDS, rules.buffer.size)
            add_generated(buffer, wanted, setup.config.run.seed, setup.sandbox)
        if not (buffer or rules.model_seeds):
            raise UserError(
                f"selfplay.seeds holds no usable {buffer.kind.name} task. "
                "Add a file of them, set selfplay.model_seeds, raise prompt.max_tokens if they "
                f"are too long, or leave {buffer.kind.name} out of selfplay.kinds."
            )


def add_generated(buffer: Buffer, count: int, run_seed: int, verifier: Verifier) -> None:
    """Fill a buffer to `count` tasks from its kind's own generator, or as far as that goes."""
    kind = buffer.kind
    kind.prepare(verifier)
    drafts = kind.generated(Random(derive_seed(run_seed, "seeds", kind.name)))
    drafts = islice(drafts, max(_GENERATED_SEEDS, count * _DRAWS_PER_SEED))
    new = (draft for draft in drafts if not buffer.repeat(draft.id, Profile(kind.shape_of(draft))))
    for task in kind.worthwhile(new, verifier):
        if not (profile := kind.profile(task, verifier)).is_reserved:
            buffer.add(Entry.of(kind, task, profile))
        if len(buffer) >= count:
            return


async def write_seeds(
    archive: Archive,
    size: int,
    propose: Callable[[Sequence[DomainKind], str], Awaitable[list[Proposal]]],
    setup: Setup,
) -> None:
    """Have the model fill the empty buffers to `size`, those first that others borrow from."""
    config, empty = setup.config, [buffer for buffer in archive.buffers.values() if not buffer]
    for kind in (buffer.kind for buffer in empty):
        archive.add(_first_entry(kind, config.run.seed, setup.sandbox))
    fruitless = 0
    for wave in count(1):
        if not (short := [buffer.kind for buffer in empty if len(buffer) < size]):
            return
        first = [kind for kind in short if not kind.borrows_programs] or short
        proposals = await propose(first, f"seed-{wave}")
        archive.add(entry for proposal in proposals for entry in proposal.new_entries)
        sizes = ", ".join(f"{b.kind.name} {min(len(b), size)}/{size}" for b in empty)
        setup.progress.say(f"round {wave}: {sizes}")
        fruitless = 0 if any(proposal.is_new for proposal in proposals) else fruitless + 1
        if fruitless >= config.selfplay.patience:
            why = (
                "It repeats itself. Try a higher sampler.temperature or selfplay.proposer.prompts."
            )
            raise UserError(
                f"The model made no valid new proposal in {fruitless} rounds: "
                f"{explain_barren(proposals, config) if is_barren(proposals) else why} "
                "Or use `azr seed source=generator`."
            )


def _usable(path: Path, seeds: Sequence[Seed], setup: Setup) -> list[Entry]:
    entries = []
    notes: Counter[str] = Counter()
    for seed in seeds:
        changes = set()
        if seed.problem:
            changes.add("dropped")
        elif seed.repairs:
            changes.add("repaired")
        for kind, task in seed.tasks.items():
            # One whose answer is too long for a reply stays, as an example for the proposer.
            if not setup.prompts.fits(ask_solver(kind, task)):
                changes.add("too long for a prompt")
            elif seed.profiles[kind].is_reserved:
                changes.add("left out for a held-out shape or behaviour")
            else:
                entries.append(Entry.of(kind, replace(task, step=0), seed.profiles[kind]))
        notes.update(changes)
    if notes:
        counts = ", ".join(f"{count} {note}" for note, count in sorted(notes.items()))
        setup.progress.say(
            f"{path}: of {len(seeds)} rows, {counts}. `azr check` explains repairs and drops."
        )
    return entries


def _first_entry(kind: DomainKind, run_seed: int, verifier: Verifier) -> list[Entry]:
    random = Random(derive_seed(run_seed, "seeds", kind.name))
    if task := kind.first_task(random, verifier):
        return [Entry.of(kind, task, Profile(kind.shape_of(task)))]
    return []
