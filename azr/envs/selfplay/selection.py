"""Which buffer tasks the proposer is shown, and which ones the solver is trained on."""

import math
from collections.abc import Sequence
from heapq import nlargest
from random import Random

from azr.config.schema import CompositeConfig, SelfPlayConfig
from azr.envs.selfplay.buffer import Buffer
from azr.tasks.task import Task

_GROWTH_STARTS, _GROWTH_EVERY = 101, 50
_ENOUGH_LINES = 3
_MOST_PARTS, _HIGHEST_CHANCE = 3, 0.8


def settled(buffer: Buffer, step: int, config: SelfPlayConfig) -> list[Task]:
    """Return the tasks that the buffer held at its last refresh before this step."""
    return buffer.up_to((step - 1) // config.buffer.refresh_every * config.buffer.refresh_every)


def draw(pool: Sequence[Task], count: int, how: str, random: Random) -> list[Task]:
    """Draw up to `count` different tasks, in the way that `selfplay.proposer.choice` describes."""
    count = max(0, min(count, len(pool)))
    if how == "uniform":
        return random.sample(pool, count)

    def weight(task: Task) -> int:
        if how == "recent":
            return task.step + 1
        return min(task.program.count("\n"), _ENOUGH_LINES) ** 2 or 1

    # The largest of these keys are a weighted draw without replacement.
    return nlargest(count, pool, key=lambda task: math.log(1 - random.random()) / weight(task))


def choose_for_solver(
    buffer: Buffer, fresh: list[Task], step: int, config: SelfPlayConfig, random: Random
) -> list[Task]:
    """Choose the tasks that the solver trains on. `fresh` are this step's proposals."""
    tasks, most = _new_and_older(buffer, fresh, step, config, random), config.solver.code_f_tasks
    if most is None or buffer.kind.writes_programs:
        return tasks
    return draw(tasks, most, "uniform", random)


def _new_and_older(
    buffer: Buffer, fresh: list[Task], step: int, config: SelfPlayConfig, random: Random
) -> list[Task]:
    solver, older = config.solver, settled(buffer, step, config)
    fresh = fresh if solver.same_step else []
    if solver.choice in ("uniform", "recent"):
        return draw(older + fresh, solver.tasks, solver.choice, random)
    room = solver.tasks // 2 if solver.choice == "half_new" else max(solver.tasks, len(fresh))
    chosen = fresh if len(fresh) <= room else random.sample(fresh, room)
    if solver.new_steps:
        lately = [task for task in older if task.step >= max(1, step - solver.new_steps)]
        chosen = chosen + draw(lately, room - len(chosen), "uniform", random)
    taken = set(chosen)
    rest = [task for task in draw(older, solver.tasks, "uniform", random) if task not in taken]
    return chosen + rest[: max(0, solver.tasks - len(chosen))]


def choose_for_labels(
    buffer: Buffer, fresh: list[Task], step: int, config: SelfPlayConfig, random: Random
) -> list[Task]:
    """Choose the tasks that get labels with no answer sampled: all new ones, then older ones."""
    if not (config.labels.tasks and buffer.kind.writes_programs):
        return []
    fresh = fresh if config.solver.same_step else []
    older = settled(buffer, step, config)
    return fresh + draw(older, config.labels.tasks - len(fresh), "uniform", random)


def count_parts(config: CompositeConfig, step: int, random: Random) -> int:
    """Draw how many programs a composite prompt builds on. 0 means an ordinary prompt."""
    if not config.chance or step < config.start_step:
        return 0
    growth = max(0, (step - _GROWTH_STARTS) // _GROWTH_EVERY) if config.grows else 0
    most = max(config.max_parts, min(_MOST_PARTS, config.max_parts + growth))
    chance = max(config.chance, min(_HIGHEST_CHANCE, config.chance + 0.01 * growth))
    return random.randint(config.min_parts, most) if random.random() < chance else 0
