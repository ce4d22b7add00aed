from azr.config.schema import BufferConfig
from azr.domains.python.held_out import reserved_tasks
from azr.envs.selfplay.buffer import DUPLICATE, REPEATED_SHAPE, RESERVED, Buffer
from azr.tasks.task import Task
from tests.helpers import kinds

CODE_O, CODE_F = kinds(["code_o", "code_f"])


def adding(n, given="1", step=0):
    return Task(f"def f(x):\n    return x + {n}", (given,), ("0",), step=step)


def filled(tasks, kind=CODE_O, **config):
    buffer = Buffer(kind, BufferConfig(**config), None)
    for task in tasks:
        buffer.add(task)
    return buffer


def test_the_oldest_task_is_evicted_and_may_come_back():
    tasks = [adding(n, step=n) for n in range(4)]
    buffer = filled(tasks, size=3)
    assert list(buffer) == tasks[1:]
    assert buffer.refusal(tasks[0]) is None


def test_without_the_shape_rule_only_a_repeat_of_program_and_input_is_refused():
    buffer = filled([adding(1), adding(1, step=5), adding(2), adding(3)])
    assert len(buffer) == 3
    assert [buffer.refusal(task) for task in (adding(1), adding(1, "2"), adding(4))] == [
        DUPLICATE,
        None,
        None,
    ]


def test_the_shape_rule_binds_only_kinds_that_write_programs():
    assert filled([adding(1)], max_per_shape=2).refusal(adding(3)) is None
    assert filled([adding(1), adding(2)], max_per_shape=2).refusal(adding(3)) == REPEATED_SHAPE
    assert filled([adding(1), adding(2)], CODE_F, max_per_shape=2).refusal(adding(3)) is None


def test_a_held_out_shape_is_refused_even_in_disguise():
    for name in ("heldout", "validation"):
        original = reserved_tasks(name)["code_i"][0]
        disguised = Task(f"{original.program}  # mine", ("0",), ("0",))
        assert filled([]).refusal(disguised) == RESERVED


def test_state_survives_a_round_trip():
    original, restored = (
        filled([adding(1, step=3), adding(2)]),
        filled([adding(9)], max_per_shape=3),
    )
    restored.load_state_dict(original.state_dict())
    assert list(restored) == list(original)
    assert restored.refusal(adding(5)) is None


def test_a_tasks_last_solve_rate_is_stored_and_restored():
    tasks = [adding(1), adding(2)]
    buffer, restored = filled(tasks), filled([])
    for rate in (1.0, 0.0, None):
        buffer.note_solve_rate(tasks[0], rate)
    restored.load_state_dict(buffer.state_dict())
    assert [row.get("solve_rate") for row in restored.state_dict()] == [0.0, None]
