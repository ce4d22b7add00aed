"""A trace: each statement that a call runs, with its parts' values and the variables it changed.

    def f # s='sets'; ch='t'
    i = s.find(ch) # i=2
    if i < 0 # False
    return s[i + 1:] + s[:i] # i + 1=3; s[i + 1:]='s'; s[:i]='se'
    => 'sse'

No step is left out. A call whose trace would be too long has none.
"""

from collections.abc import Sequence
from typing import Any

from azr.domains.python.instrument import instrumented
from azr.prompts.question import TRACE_ANSWER
from azr.tasks.task import Task
from azr_sandbox import SandboxError
from azr_sandbox.literals import read_value
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import ParseError
from azr_sandbox.values import same


def trace_of(task: Task, verifier: Verifier) -> list[str]:
    """Return the lines of the trace, or none unless the traced run gives the task's own output."""
    if (program := instrumented(task.program)) is None:
        return []
    verdict = verifier.grade(Row("run", program, task.inputs[:1]))
    if verdict.verdict == "error":
        raise SandboxError(verdict.reason)
    recorded: Any = verdict.output and read_value(verdict.output)
    match recorded:
        case (lines, result, error) if (lines or error) and _is_own(task.outputs[0], result, error):
            if not error and str(lines[-1][-1]).startswith("gives "):  # the last line says it
                lines[-1].pop()
            return [*map(_written, lines), f"{TRACE_ANSWER}{task.outputs[0]}"]
    return []


def trace_together(tasks: Sequence[Task], verifier: Verifier) -> None:
    """Trace one program's tasks in one call, for a verifier that remembers."""
    if tasks[1:] and (program := instrumented(tasks[0].program)):
        verifier.validate(program, [task.inputs[0] for task in tasks], len(tasks))


def _is_own(output: str, result: object, error: object) -> bool:
    if error or output == "NoError":
        return output == (error or "NoError")
    try:
        return same(read_value(output), result)
    except ParseError:
        return False


def _written(line: Sequence[str]) -> str:
    statement, *notes = line
    return f"{statement} # {'; '.join(notes)}" if notes else statement
