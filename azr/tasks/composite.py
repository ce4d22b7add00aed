"""Composite functions: a new `f` that is built from earlier programs, shown as `g_0`, `g_1`..."""

import ast
import builtins
from collections.abc import Sequence

from azr.tasks.source import renamed, top_level_names
from azr.tasks.task import RejectedError, Task
from azr_sandbox.syntax import parse_program


def part_names(parts: Sequence[Task]) -> list[str]:
    return [f"g_{number}" for number in range(len(parts))]


def parts_source(parts: Sequence[Task]) -> str:
    named = zip(parts, part_names(parts), strict=True)
    return "\n\n".join(renamed(part.program, "f", name) for part, name in named)


def composed(draft: Task, parts: Sequence[Task]) -> Task:
    """The draft with its parts in front. Raises RejectedError if it does not build on them all."""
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
