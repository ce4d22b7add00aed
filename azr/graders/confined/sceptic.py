"""Finds out whether tests can fail, by running them on results that are right for no function."""

from itertools import count
from pathlib import Path
from typing import Any

from . import suite, wire

_MAX_CALLS = 100_000  # tests may loop until a result is right
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")


class _Nonsense:
    """Equals nothing, and bears any use, so that only a real check fails on it."""

    def __init__(self, truth: bool) -> None:
        self._truth = truth

    def __bool__(self) -> bool:
        return self._truth

    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Any:
        return iter(())

    def __float__(self) -> float:
        return float("nan")

    def __getattr__(self, name: str) -> Any:
        return self

    def _itself(self, *args: Any, **kwargs: Any) -> Any:
        return self

    def _never(self, other: object) -> bool:
        return False

    __call__ = __getitem__ = __abs__ = __neg__ = __round__ = _itself
    __lt__ = __le__ = __gt__ = __ge__ = _never


for _name in _OPERATORS:
    setattr(_Nonsense, f"__{_name}__", _Nonsense._itself)
    setattr(_Nonsense, f"__r{_name}__", _Nonsense._itself)


def main() -> None:
    job = wire.loads(Path("job").read_bytes())

    def fails_on(truth: bool) -> bool:
        calls = count()

        def function(*args: Any, **kwargs: Any) -> _Nonsense:
            if next(calls) > _MAX_CALLS:
                raise TimeoutError
            return _Nonsense(truth)

        return suite.run(job["tests"], job["function"], {job["function"]: function}) is not None

    Path("result").write_bytes(wire.dumps(fails_on(True) or fails_on(False)))
