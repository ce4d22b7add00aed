from collections import Counter
from random import Random

import pytest

from azr.config.schema import BufferConfig, CompositeConfig, SelfPlayConfig, SolverConfig
from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.selection import choose_for_solver, count_parts, draw, settled
from azr.tasks.task import Task
from tests.helpers import kinds

# Twenty seeds, and then four tasks from each of steps 1 to 5.
TASKS = [
    Task("def f(x):\n    return x", (str(n),), (str(n),), step=max(0, n // 4 - 4))
    for n in range(40)
]
BUFFER = Buffer(kinds(["code_o"])[0], BufferConfig(), None)
for task in TASKS:
    BUFFER.add(task)


def steps_chosen(**solver):
    config = SelfPlayConfig(solver=SolverConfig(**{"tasks": 6} | solver))
    chosen = choose_for_solver(BUFFER, TASKS[-4:], 5, config, Random(1))
    assert len(set(chosen)) == len(chosen)
    return Counter(task.step for task in chosen)


@pytest.mark.parametrize(
    ("solver", "total", "some"),
    [
        ({}, 6, {5: 4}),
        ({"tasks": 2}, 4, {5: 4}),
        ({"choice": "half_new"}, 6, {5: 3}),
        ({"new_steps": 1}, 6, {5: 4, 4: 2}),
        ({"same_step": False, "new_steps": 1}, 6, {5: 0, 4: 4}),
        ({"choice": "uniform", "tasks": 99}, 40, {0: 20, 5: 4}),
    ],
)
def test_the_solvers_tasks(solver, total, some):
    steps = steps_chosen(**solver)
    assert steps.total() == total and {step: steps[step] for step in some} == some


def test_recent_weighs_a_task_by_its_step_plus_one():
    random = Random(0)
    steps = Counter(draw([TASKS[0], TASKS[30]], 1, "recent", random)[0].step for _ in range(2000))
    assert steps[3] / 2000 == pytest.approx(4 / 5, abs=0.03)


def test_steps_can_share_a_snapshot():
    config = SelfPlayConfig(buffer=BufferConfig(refresh_every=3))
    assert [settled(BUFFER, step, config)[-1].step for step in range(1, 6)] == [0, 0, 0, 3, 3]


def test_the_composite_schedule():
    def counts(step):
        config, random = CompositeConfig(0.5, start_step=10, max_parts=1, grows=True), Random(0)
        return Counter(count_parts(config, step, random) for _ in range(2000))

    assert [sorted(counts(step)) for step in (9, 150, 151, 9999)] == [
        [0],
        [0, 1],
        [0, 1, 2],
        [0, 1, 2, 3],
    ]
    assert [counts(step)[0] / 2000 for step in (10, 9999)] == pytest.approx([0.5, 0.2], abs=0.04)
