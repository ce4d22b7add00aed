"""The archive: what its buffers hold, refuse and forget."""

import json

from azr.config.schema import BufferConfig, SelfPlayConfig
from azr.selfplay.archive import DUPLICATE, REPEATED_SHAPE, SAME_BEHAVIOUR, Archive, Entry
from azr.tasks.profile import Profile
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task


def empty(name="code_o", size=99, max_per_shape=None):
    config = SelfPlayConfig([name], buffer=BufferConfig(max_per_shape=max_per_shape))
    return Archive(make_kinds(config), size)


def adding(n, given="1", step=0, name="code_o"):
    """All have one shape, and each `n` its own behaviour."""
    task = Task(f"def f(x):\n    return x + {n}", (given,), ("0",), step=step)
    return Entry.of(empty(name).buffers[name].kind, task, Profile("sum", f"plus{n}"))


def filled(entries, name="code_o", **config):
    archive = empty(name, **config)
    archive.add(entries)
    return archive.buffers[name]


def repeat(buffer, entry):
    return buffer.repeat(entry.task.id, entry.profile)


def test_the_oldest_task_is_evicted_and_may_come_back():
    entries = [adding(n, step=n) for n in range(4)]
    buffer = filled(entries, size=3, max_per_shape=9)
    assert list(buffer) == [entry.task for entry in entries[1:]]
    assert buffer.rows() == [entry.row for entry in entries[1:]]
    assert (buffer.count_up_to(2), buffer.shapes) == (2, {"sum": 3})
    assert repeat(buffer, entries[0]) is None
    assert repeat(buffer, adding(1, "2")) == SAME_BEHAVIOUR


def test_an_evicted_task_is_no_longer_a_failure_and_takes_no_more_attempts():
    first, second = adding(1), adding(2)
    buffer = filled([first, second])
    for entry in (first, second):
        buffer.note_attempts(entry.task.id, 4, 0, 0.0)
    buffer.keep_newest(1)
    buffer.note_attempts(first.task.id, 4, 0, 0.0)
    assert buffer.failed == buffer.ids == [second.task.id]


def test_a_shape_stays_known_after_it_has_left_the_buffer():
    archive, restored = (empty(size=1, max_per_shape=2) for _ in range(2))
    archive.add([adding(1), adding(2)])
    restored.load_state_dict(archive.state_dict())
    for each in (archive, restored):
        assert repeat(each.buffers["code_o"], adding(3)) == REPEATED_SHAPE


def test_without_the_shape_rule_only_a_repeat_of_program_and_input_is_refused():
    buffer = filled([adding(1), adding(1, step=5), adding(2), adding(3)])
    assert len(buffer) == 3
    tried = (adding(1), adding(1, "2"), adding(4))
    assert [repeat(buffer, entry) for entry in tried] == [DUPLICATE, None, None]


def test_the_shape_rule_binds_only_kinds_that_write_programs():
    assert repeat(filled([adding(1)], max_per_shape=2), adding(3)) is None
    assert repeat(filled([adding(1), adding(2)], max_per_shape=2), adding(3)) == REPEATED_SHAPE
    handed = [adding(n, name="code_f") for n in (1, 2, 3)]
    assert repeat(filled(handed[:2], "code_f", max_per_shape=2), handed[2]) is None


def test_state_survives_a_round_trip():
    original, restored = empty(), empty(max_per_shape=3)
    original.add([adding(1), adding(2, step=3)])
    restored.add([adding(9)])
    restored.load_state_dict(json.loads(json.dumps(original.state_dict())))
    buffer = restored.buffers["code_o"]
    assert buffer.entries == original.buffers["code_o"].entries
    assert [repeat(buffer, e) for e in (adding(9), adding(2, "5"))] == [None, SAME_BEHAVIOUR]


def test_the_last_solve_rate_and_all_attempts_are_stored_and_restored():
    entries = [adding(1), adding(2), adding(3)]
    archive, restored = empty(), empty()
    archive.add(entries)
    for place, successes in ((1, 4), (1, 0), (0, 0), (0, 1)):
        archive.buffers["code_o"].note_attempts(entries[place].task.id, 4, successes, successes / 4)
    restored.load_state_dict(archive.state_dict())
    buffer = restored.buffers["code_o"]
    assert [
        tuple(map(row.get, ("solve_rate", "attempts", "successes"))) for row in buffer.rows()
    ] == [
        (0.25, 8, 1),
        (0.0, 8, 4),
        (None, None, None),
    ]
    assert buffer.failed == [entries[1].task.id]
