"""Runs a solution on calls that it is handed. It never sees a test or an expected value."""

import io
import sys
from pathlib import Path
from typing import Any

from . import wire


def main() -> None:
    job = wire.loads(Path("job").read_bytes())
    sys.stdout = _Discard()
    module = sys.modules["solution"] = type(sys)("solution")
    names = vars(module)
    exec(compile(job["program"], "<solution>", "exec", dont_inherit=True), names)
    function = eval(job["function"], names)
    outcomes = [_outcome(function, call, job["abridge"]) for call in job["calls"]]
    Path("result").write_bytes(wire.dumps(outcomes))


def _outcome(function: Any, call: str, abridge: bool) -> tuple[str, str]:
    args, kwargs = wire.from_text(call)
    try:
        value = function(*args, **kwargs)
    except Exception as error:
        return "raised", type(error).__name__
    return "returned", wire.to_text(wire.abridged(value) if abridge else value)


class _Discard(io.TextIOBase):
    """A stream that drops what the solution prints."""

    def write(self, text: str) -> int:
        return len(text)
