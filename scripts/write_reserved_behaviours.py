"""Rewrite seeds/behaviours.json, which saves each run from measuring the held-out programs."""

from azr.data.bundled import bundled
from azr.data.files import write_json
from azr.tasks.behaviour import examine
from azr.domains.python.held_out import BEHAVIOURS_FILE, RESERVED_SETS, reserved_tasks
from azr.tasks.task import Task
from azr_sandbox import Sandbox


def behaviour_text(task: Task, sandbox: Sandbox) -> str:
    behaviour = examine(task, [], sandbox).behaviour
    assert behaviour, task
    return behaviour.to_text(task)


if __name__ == "__main__":
    with Sandbox() as sandbox:
        texts = {
            f"{name}/{kind}": " ".join(behaviour_text(task, sandbox) for task in tasks)
            for name in RESERVED_SETS
            for kind, tasks in reserved_tasks(name).items()
        }
    write_json(bundled(BEHAVIOURS_FILE), texts)
