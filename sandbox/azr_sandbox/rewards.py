"""The verifier as a reward function for other trainers: 1.0 for a right answer, else 0.0.

A fault of the sandbox's raises SandboxError, and a malformed task ValueError. Neither is a zero.
"""

import atexit
import json
import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from azr_sandbox.pool import SandboxError
from azr_sandbox.replies import extract_answer
from azr_sandbox.replies.layout import with_reasoning
from azr_sandbox.rows import KINDS, Verifier
from azr_sandbox.sandbox import Sandbox

_TASK_FIELDS = ("kind", "program", "snippet", "input", "output", "inputs", "outputs")
_ANSWER_KINDS = tuple(kind for kind in KINDS if not kind.startswith("run"))

_lock = threading.Lock()
_sandboxes: dict[int, Sandbox] = {}  # by process, because a forked trainer needs its own


def verl_reward(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    *,
    sandbox: Verifier | None = None,
    **_: Any,
) -> float:
    """Score one reply for verl: 1.0 if its answer is correct, and 0.0 if not.

    `solution_str` is the model's reply. `ground_truth` is the task `{kind, program, input,
    output}`, as a mapping or as JSON. It may also be the output alone, with the other fields in
    `extra_info`. The kind defaults to `data_source`.

    Without `sandbox`, each process starts one `Sandbox` and reuses it. A failure of the sandbox
    raises SandboxError, and a malformed task raises ValueError.
    """
    if isinstance(ground_truth, str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(ground_truth)
            if isinstance(parsed, dict) and ("program" in parsed or parsed.get("kind") in KINDS):
                ground_truth = parsed
    given = ground_truth if isinstance(ground_truth, Mapping) else {"output": ground_truth}
    fields = [("kind", data_source), *(extra_info or {}).items(), *given.items()]
    task = {str(name).lower(): value for name, value in fields if value is not None}
    return _score(task, text_of(solution_str), sandbox or shared_sandbox())


def trl_reward(
    completions: Sequence[Any], *, sandbox: Verifier | None = None, **columns: Any
) -> list[float]:
    """Score a batch of completions for TRL: 1.0 for each correct answer, and 0.0 for the others.

    A completion is a string or a list of chat messages, of which the last is read. TRL passes the
    data set's columns as keywords. They must include `kind`, `program`, `input` and `output` (or
    `inputs` and `outputs`). Seed files and the tasks that `azr share` exports have them.

    Without `sandbox`, each process starts one `Sandbox` and reuses it. A failure of the sandbox
    raises SandboxError, and a malformed task raises ValueError.
    """
    verifier = sandbox or shared_sandbox()
    columns = {name.lower(): column for name, column in columns.items()} | columns

    def score(index: int) -> float:
        task = {name: columns[name][index] for name in _TASK_FIELDS if name in columns}
        return _score(task, text_of(completions[index]), verifier)

    with ThreadPoolExecutor(verifier.workers) as threads:
        return list(threads.map(score, range(len(completions))))


def text_of(completion: Any) -> str:
    """Return a completion's text, with its reasoning. Of several chat messages, the last counts."""
    if isinstance(completion, str):
        return completion
    message = completion if isinstance(completion, Mapping) else completion[-1]
    content = message.get("content") or ""
    if isinstance(content, list):  # a message in parts
        content = "".join(part.get("text") or "" for part in content)
    return with_reasoning(content, message)


def _score(task: Mapping[str, Any], reply: str, verifier: Verifier) -> float:
    if (kind := task.get("kind")) not in _ANSWER_KINDS:
        raise ValueError(
            f"a task's 'kind' must be one of {', '.join(_ANSWER_KINDS)}, not {kind!r}. "
            "azr.TaskSet().trl_reward knows the other kinds"
        )
    # Lists from a parquet file arrive as numpy arrays.
    row = {
        name: value.tolist() if hasattr(value, "tolist") else value for name, value in task.items()
    }
    verdict = verifier.grade(row | {"answer": extract_answer(reply, kind)})
    if verdict.verdict == "error":
        raise (SandboxError if verdict.cause == "sandbox" else ValueError)(verdict.reason)
    return float(verdict.verdict == "correct")


def shared_sandbox() -> Sandbox:
    """Return this process's own sandbox, which starts when it is first needed."""
    with _lock:
        if (process := os.getpid()) not in _sandboxes:
            _sandboxes[process] = Sandbox()
        return _sandboxes[process]


@atexit.register
def _close_shared_sandbox() -> None:
    if sandbox := _sandboxes.get(os.getpid()):
        sandbox.close()
