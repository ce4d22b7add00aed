"""Calls a program on many inputs, and finds which of its arguments and its code matter.

It reports a line of JSON after each stage, so a stage that never ends loses nothing before it.
"""

from __future__ import annotations

import ast
import json
import math
import os

from azr_sandbox.worker import floor
from azr_sandbox.worker.function import FunctionRunner
from azr_sandbox.worker.reduction import Reduction
from azr_sandbox.worker.ticks import (
    STAGE_TICKS,
    UNKNOWN,
    Caller,
    WithoutTicks,
    compiled,
    with_marks,
    with_ticks,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, NoReturn

_LEAST_TICKS = 2_000  # for a call
_WARM_UP = {
    "program": "def f(a):\n    return [b + 0 for b in a if b] if a else str(a)",
    "input": "[1]",
    "others": ["[]"],
    "arguments": [{"keyword": "", "value": "[1]", "probes": ["[0]", "[2]", "[3, 4]"]}],
    "order": [0],
    "probes": 3,
}


class StudyRunner(FunctionRunner):
    """Studies a program in a forked child, under the rules of any other call."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._names = {"__builtins__": self._builtins, "inf": math.inf, "nan": math.nan}
        self._names["math"] = math
        for _ in range(10):  # so that each child finds this code loaded and specialised
            json.dumps(list(self._stages(_WARM_UP)))

    def run(self, job: dict[str, Any]) -> NoReturn:
        floor.watch(self._readable, self._forbid)
        try:
            for result in self._stages(job):
                self._send(json.dumps(result) + "\n")
        finally:
            os._exit(0)

    def _stages(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        caller = Caller(self._names)
        code = compiled(with_marks(with_ticks(ast.parse(job["program"]))))
        known = {job["input"]: caller.outcome(code, job["input"])}
        details = {job["input"]: caller.details(job["input"])}
        caller.call_ticks = max(_LEAST_TICKS, 3 * (STAGE_TICKS - caller.stage_ticks))

        def outcome(arguments: str) -> str:
            if arguments not in known:
                known[arguments] = caller.outcome(code, arguments)
            return known[arguments]

        def finished(**result: Any) -> dict[str, Any]:
            caller.stage_ticks = STAGE_TICKS
            return result

        def evidence(inputs: list[str]) -> dict[str, str]:
            return {given: known[given] for given in inputs if known[given] != UNKNOWN}

        for given in job["others"]:
            if given not in known:
                known[given], details[given] = caller.outcome(code, given), caller.details(given)
        inputs = [job["input"], *job["others"]]
        yield finished(trials=[(known[given], *details[given]) for given in inputs])
        if (arguments := job.get("arguments")) is None:
            return
        live = [place for place in job["order"] if _matters(place, arguments, outcome)]
        yield finished(live=live)
        shared = [_probe(arguments, live, number) for number in range(job["probes"])]
        yield finished(shared=[found if found[0] == "=" else "!" for found in map(outcome, shared)])
        tree = with_ticks(ast.parse(job["program"]))
        reduction = Reduction(caller, evidence(shared), evidence(inputs[:1]), evidence(inputs[1:]))
        reduction.reduce(tree)
        core = ast.unparse(WithoutTicks().visit(tree))
        yield finished(core=core, is_told_apart=reduction.is_told_apart)


def _probe(arguments: list[dict[str, Any]], places: list[int], number: int) -> str:
    """Return the task's input, with shared values at these places."""
    values = [argument["value"] for argument in arguments]
    for rank, place in enumerate(places):
        probes = arguments[place]["probes"]
        values[place] = probes[(number * (4 * rank + 1) + 3 * rank) % len(probes)]
    return _joined(arguments, values)


def _joined(arguments: list[dict[str, Any]], values: list[str]) -> str:
    return ", ".join(a["keyword"] + value for a, value in zip(arguments, values, strict=True))


def _matters(place: int, arguments: list[dict[str, Any]], outcome: Any) -> bool:
    """Whether changing this argument alone ever changes the outcome."""
    for base in (None, 0, 1, 2):
        values = [a["value"] if base is None else a["probes"][base] for a in arguments]
        first = outcome(_joined(arguments, values))
        for probe in arguments[place]["probes"][: None if base is None else 6]:
            if outcome(_joined(arguments, [*values[:place], probe, *values[place + 1 :]])) != first:
                return True
    return False
