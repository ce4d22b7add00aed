import hashlib
import json

import pytest

from azr.config.schema import SelfPlayConfig
from azr.data.bundled import bundled
from azr.domains.python.behaviour import signature_in
from azr.domains.python.held_out import BEHAVIOURS_FILE, reserved_shapes, reserved_tasks
from azr.domains.python.shape import shape_of
from azr.domains.python.source import renamed
from azr.tasks.profile import BEHAVIOUR_FORMAT
from azr.tasks.registry import make_kinds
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
    seeds = {shape_of(Task.from_row(row).program) for file in files for row in read_rows(file)}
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
    assert stored["format"] == BEHAVIOUR_FORMAT
    for name in FROZEN:
        for kind in kinds():
            for task in reserved_tasks(name)[kind.name][::25]:
                assert signature_in(kind.profile(task, sandbox).behaviour) in stored["behaviours"]


@pytest.mark.parametrize("folder", ["generator", "smoke"])
def test_the_seeds_stored_profiles_are_what_is_measured_now(sandbox, folder):
    for kind in kinds():
        for row in read_rows(bundled(f"seeds/{folder}/{kind.name}.jsonl"))[::16]:
            task = Task.from_row(row)
            assert kind.profile(task, sandbox).to_text(task) == row["behaviour"]


def disguised(program):
    """The same function, in a form that has another shape even without its padding."""
    entry = "def f(*given):\n    unused = 7\n    return next(map(g, *zip(given)))"
    return f"{renamed(program, 'f', 'g')}\n{entry}"


@pytest.mark.parametrize("run_seed", [1, 2])
def test_a_held_out_program_is_known_in_disguise_and_on_another_input(sandbox, run_seed):
    (kind,) = make_kinds(SelfPlayConfig(["code_o"]), seed=run_seed)
    for task in reserved_tasks("heldout")["code_f"][run_seed::20]:
        draft = Task(disguised(task.program), task.inputs[-1:])
        profile = kind.profile(kind.verify(draft, sandbox), sandbox)
        assert profile.is_reserved and profile.shape not in reserved_shapes()


RARE_BRANCH = "def f(text):\n    return 'up' + text.removeprefix('l')"


@pytest.mark.parametrize(
    "task",
    [
        Task(disguised(RARE_BRANCH), ("'Day'",)),
        Task(disguised(RARE_BRANCH), ("'level'",)),  # which no shared input is like
        Task(disguised(RARE_BRANCH), ("'Day'",), message="A hint"),
        Task(disguised(RARE_BRANCH), ("'Day'",), data={"bug": "def f(text): return text"}),
    ],
)
def test_neither_a_rare_input_nor_a_tasks_other_fields_hide_a_held_out_program(sandbox, task):
    assert any(
        held.program == RARE_BRANCH
        for name in FROZEN
        for tasks in reserved_tasks(name).values()
        for held in tasks
    )
    (kind,) = kinds(["code_o"])
    assert kind.profile(kind.verify(task, sandbox), sandbox).is_reserved


@pytest.mark.parametrize(
    ("body", "given"), [("x.removeprefix('foo')", "'food'"), ("x.endswith('qq')", "'aqq'")]
)
def test_a_program_on_which_the_shared_inputs_show_nothing_is_not_held_out(sandbox, body, given):
    (kind,) = kinds(["code_o"])
    task = kind.verify(Task(disguised(f"def f(x):\n    return {body}"), (given,)), sandbox)
    assert not kind.profile(task, sandbox).is_reserved
