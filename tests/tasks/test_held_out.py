import hashlib
import json

import pytest

from azr.data.bundled import bundled
from azr.domains.python.held_out import BEHAVIOURS_FILE, reserved_shapes, reserved_tasks
from azr.tasks.behaviour import examine
from azr.tasks.task import Task
from tests.helpers import USUAL_KINDS, kinds, read_rows

FROZEN = {
    "heldout": "9a754c0de39a65ade8e4485e3548415a6dd6ffb09be5a06e5b806f887d94de89",
    "validation": "63067add834336268a307eef81afab9ca41c17e699346b184701ca73c17ca0ca",
}


@pytest.mark.parametrize("name", FROZEN)
def test_the_sets_are_frozen(name):
    files = sorted(bundled(f"seeds/{name}").glob("*.jsonl"))
    assert hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest() == FROZEN[name]
    assert {kind: len(set(tasks)) for kind, tasks in reserved_tasks(name).items()} == dict.fromkeys(
        USUAL_KINDS, 200
    )


def test_they_share_no_shape_with_the_seeds():
    files = [file for file in bundled("seeds").glob("*/*.jsonl") if file.parent.name not in FROZEN]
    seeds = {Task.from_row(row).shape for file in files for row in read_rows(file)}
    assert len(seeds) > 100
    assert not seeds & reserved_shapes()


@pytest.mark.slow
@pytest.mark.parametrize("name", FROZEN)
def test_the_true_answer_to_every_task_is_correct(sandbox, name):
    for kind in kinds():
        for task in reserved_tasks(name)[kind.name]:
            answer = {"code_i": task.inputs[0], "code_o": task.outputs[0], "code_f": task.program}[
                kind.name
            ]
            assert kind.grade(task, answer, sandbox).verdict == "correct"
            assert kind.name != "code_o" or kind.verify(task, sandbox) == task


def test_the_stored_behaviours_are_what_is_measured_now(sandbox):
    stored = json.loads(bundled(BEHAVIOURS_FILE).read_text())
    for key, texts in stored.items():
        name, kind = key.split("/")
        for task, text in list(zip(reserved_tasks(name)[kind], texts.split(), strict=True))[::25]:
            assert examine(task, [], sandbox).behaviour.to_text(task) == text
