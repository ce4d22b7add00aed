"""Runs tests against a proxy that replays what a solution returned. No solution runs here."""

import builtins
import time
from pathlib import Path
from typing import Any

from . import suite, wire


class _Proxy:
    """Notes each call that it has no outcome for, and lets the reference answer that one."""

    def __init__(self, outcomes: dict[str, tuple[str, str]], reference: Any) -> None:
        self._outcomes = outcomes
        self._reference = reference
        self.unanswered: dict[str, None] = {}
        self.reference_seconds = 0.0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = wire.to_text((args, kwargs))
        if call not in self._outcomes:
            self.unanswered[call] = None
            return self._ask_reference(*wire.from_text(call))
        status, text = self._outcomes[call]
        if status == "returned":
            return wire.from_text(text)
        kind = getattr(builtins, text, None)
        raise kind if isinstance(kind, type) and issubclass(kind, Exception) else Exception

    def _ask_reference(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._reference is None:
            raise suite.Unanswered
        began = time.process_time()
        try:
            return self._reference(*args, **kwargs)
        finally:
            self.reference_seconds += time.process_time() - began


def main() -> None:
    job = wire.loads(Path("job").read_bytes())
    reference: dict[str, Any] = {"__name__": "reference"}
    exec(compile(job["reference"], "<reference>", "exec", dont_inherit=True), reference)
    proxy = _Proxy(job["outcomes"], reference.get(job["function"]))
    failure = suite.run(job["tests"], job["function"], reference | {job["function"]: proxy})
    Path("result").write_bytes(
        wire.dumps((failure, list(proxy.unanswered), proxy.reference_seconds))
    )
