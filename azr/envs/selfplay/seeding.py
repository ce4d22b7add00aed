"""Seeds that the model writes itself, starting from the identity function. No weights change."""

from collections.abc import Sequence
from itertools import count

from azr.config.schema import Config
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.proposer import Proposer, explain_barren
from azr.envs.selfplay.sampling import RoleSampler
from azr.tasks.seeds import add_generated
from azr.errors import UserError
from azr.tasks.domain import DomainKind
from azr.types import Progress, Sampler, derive_seed

_IDENTITY = "def f(a):\n    return a"


async def bootstrap(
    config: Config,
    roles: RoleSampler,
    sampler: Sampler,
    buffers: Sequence[Buffer],
    size: int,
    progress: Progress,
) -> None:
    """Fill the empty buffers to `size`: programs first, since the other kinds build on them."""
    empty = [buffer for buffer in buffers if not buffer]
    values = [
        "'Hello world'",
        "[3, 1, 2]",
        "{'a': 1}",
        *map(str, range(config.selfplay.proposer.inputs)),
    ]
    for buffer in empty:
        if isinstance(buffer.kind, DomainKind):
            add_generated(buffer, 1, config.run.seed, roles.verifier)
        else:
            buffer.add(buffer.kind.verify(buffer.kind.draft(_IDENTITY, values), roles.verifier))
    proposer, fruitless = Proposer(config, roles, buffers), 0
    for wave in count(1):
        if not (short := [buffer for buffer in empty if len(buffer) < size]):
            return
        first = [buffer for buffer in short if buffer.kind.writes_programs] or short
        mutator = roles.mutator(buffers, derive_seed(config.run.seed, "seed", wave))
        proposals = await proposer.propose(sampler, first, 0, f"seed-{wave}", mutator)
        sizes = ", ".join(f"{b.kind.name} {min(len(b), size)}/{size}" for b in empty)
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
                f"{why} Or use `azr seed source=generator`."
            )
