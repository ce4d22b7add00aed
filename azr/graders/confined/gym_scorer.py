"""Runs inside the sandbox: scores the spellings of one answer with reasoning-gym's own scorer.

Some scorers evaluate the answer as Python. The sandbox keeps such an answer from the machine, and
the hook below keeps it from reading the right answer or printing a score of its own. An answer that
crashes the scorer, or takes it more than `_SECONDS` of CPU time, scores 0.
"""

import json
import signal
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

import reasoning_gym
import sympy

_SECONDS = 2
_MATHEMATICS = {
    *sympy.functions.__all__,
    "Symbol",
    "Function",
    "Integer",
    "Float",
    "Rational",
    "pi",
    "oo",
}


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)


def refuse_code(event: str, arguments: tuple[Any, ...]) -> None:
    """Let a scorer evaluate only literals, arithmetic, one-letter names and SymPy's functions."""
    if event != "exec" or arguments[0].co_names == ("sympy",):  # its parser's own import
        return
    caller = str(sys._getframe(1).f_globals.get("__name__"))
    if caller.startswith(("reasoning_gym", "sympy.parsing")):
        for name in names_in(arguments[0]):
            if len(name) > 1 and name not in _MATHEMATICS:
                raise PermissionError(f"an answer may not use {name}")


if __name__ == "__main__":
    job = json.load(sys.stdin)
    generator = reasoning_gym.create_dataset(job["generator"], **job["settings"])
    if job["generator"] in ("arc_agi", "rearc"):  # they compare tuples, which JSON made lists
        metadata = job["entry"]["metadata"]
        metadata["output"] = tuple(map(tuple, metadata["output"]))
    print("ready", flush=True)
    sys.addaudithook(refuse_code)
    signal.setitimer(signal.ITIMER_PROF, _SECONDS)
    scores = [float(generator.score_answer(answer, job["entry"])) for answer in job["spellings"]]
    print(f"\n{max(scores)}")
