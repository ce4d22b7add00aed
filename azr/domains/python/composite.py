"""Composite tasks, whose program calls the functions of earlier ones."""

import ast
import builtins
from collections.abc import Sequence
from random import Random

from azr.config.schema import CompositeConfig
from azr.domains.python.source import renamed, top_level_names
from azr.errors import RejectedError
from azr.tasks.task import Task
from azr_sandbox.syntax import parse_program

_GROWTH_STARTS, _GROWTH_EVERY = 101, 50
_MOST_PARTS, _HIGHEST_CHANCE = 3, 0.8


def count_parts(config: CompositeConfig, step: int, random: Random) -> int:
    """Draw how many programs a composite prompt builds on. 0 means an ordinary prompt."""
    if not config.chance or step < config.start_step:
        return 0
    growth = max(0, (step - _GROWTH_STARTS) // _GROWTH_EVERY) if config.grows else 0
    most = max(config.max_parts, min(_MOST_PARTS, config.max_parts + growth))
    chance = max(config.chance, min(_HIGHEST_CHANCE, config.chance + 0.01 * growth))
    return random.randint(config.min_parts, most) if random.random() < chance else 0


def part_names(parts: Sequence[Task]) -> list[str]:
    return [f"g_{number}" for number in range(len(parts))]


def parts_source(parts: Sequence[Task]) -> str:
    named = zip(parts, part_names(parts), strict=True)
    return "\n\n".join(renamed(part.program, "f", name) for part, name in named)


def parts_listing(parts: Sequence[Task]) -> str:
    """Return the parts as a prompt shows them, with a call of each."""
    calls = "\n".join(
        f"# {name}({part.inputs[0]}) gives {part.outputs[0]}".replace("\n", " ")
        for name, part in zip(part_names(parts), parts, strict=True)
    )
    return f"{parts_source(parts)}\n\n{calls}"


def composed(draft: Task, parts: Sequence[Task]) -> Task:
    """Put the parts in front of the draft. Raises RejectedError if it does not use them all."""
    names = set(part_names(parts))
    if clash := names & top_level_names(draft.program):
        raise RejectedError.invalid("composite", f"the program defines {min(clash)} itself")
    entries = [n for n in parse_program(draft.program).body if getattr(n, "name", "") == "f"]
    nodes = [node for entry in entries for node in ast.walk(entry)]
    calls = [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in names]
    if unused := names - {ast.unparse(call.func) for call in calls}:
        raise RejectedError.invalid("composite", f"f never calls {min(unused)}")
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    if shadowed := names & own:
        raise RejectedError.invalid("composite", f"f has a {min(shadowed)} of its own")
    passed = {n.id for call in calls for n in ast.walk(call) if isinstance(n, ast.Name)}
    if foreign := passed - own - names - vars(builtins).keys():
        raise RejectedError.invalid(
            "composite", f"f passes on {min(foreign)}, which is not its own"
        )
    return Task(f"{parts_source(parts)}\n\n{draft.program}", draft.inputs, own_part=draft.program)
