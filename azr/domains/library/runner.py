"""Runs inside the sandbox: imports the package, and describes it or evaluates calls of it.

The job comes as JSON on stdin. Each report is a line of JSON, so a crash loses only the last.
"""

import builtins
import datetime
import decimal
import enum
import fractions
import inspect
import io
import itertools
import json
import os
import pkgutil
import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

MARK = "\x1e"  # starts a report, since compiled code can print too
FIRST_ITEMS, _MOST_ITEMS = 5, 30  # of an iterator that has more than the most
_LONGEST_RESULT, _CALL_SECONDS, _MOST_TIMEOUTS = 400, 0.25, 2
_BUILTINS = """
    abs all any bool bytes chr dict divmod enumerate filter float frozenset int isinstance iter len
    list map max min next ord pow range reversed round set slice sorted str sum tuple zip
"""
_VALUES = {
    "Decimal": decimal.Decimal,
    "Fraction": fractions.Fraction,
    "islice": itertools.islice,
    **{name: getattr(datetime, name) for name in ("date", "datetime", "timedelta")},
}
_EVENTS = {"socket": "the network", "urllib": "the network", "subprocess": "other programs"}
_EVENTS |= dict.fromkeys(("open", "os", "shutil", "tempfile", "glob", "sqlite3"), "files")
_CLOCKS = "time time_ns monotonic monotonic_ns perf_counter process_time localtime gmtime sleep"
_needs: list[list[str]] = []  # a list for the call that is running, if one is


class _TimeUpError(BaseException):
    """Raised in a call that takes too long. Ordinary handlers let it pass."""


def main() -> None:
    job, out = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    sys.stdout = sys.stderr = io.StringIO()

    def report(**fields: object) -> None:
        print(f"\n{MARK}{json.dumps(fields)}", file=out, flush=True)

    _watch()
    try:
        module = builtins.__import__(job["name"], fromlist=["_"])
        api = _public(module)
    except BaseException as error:
        report(failure=f"{type(error).__name__}: {error}"[:300])
        return
    report(compiled=_compiled_modules())
    if "calls" not in job:
        inside = [m.name for m in pkgutil.iter_modules(getattr(module, "__path__", []))]
        functions = [_described(name, value) for name, value in api.items()]
        report(functions=functions, doc=module.__doc__ or "", modules=inside)
        return
    timeouts: list[str] = job["slow"]
    for call, setup in job["calls"]:
        function = call.partition("(")[0]
        is_slow = timeouts.count(function) >= _MOST_TIMEOUTS
        outcome = {"error": "timeout"} if is_slow else _outcome(call, setup, module, api)
        timeouts += [function] * (outcome.get("error") == "timeout")
        report(**outcome)


def _public(module: Any) -> dict[str, Any]:
    """Return the module's own functions and classes, without those that it merely imports."""
    listed, home = getattr(module, "__all__", None), module.__name__.partition(".")[0].strip("_")
    api = {}
    for name in listed or dir(module):
        with suppress(Exception):
            value = getattr(module, name)
            owner = str(getattr(value, "__module__", None) or home).partition(".")[0].strip("_")
            is_error = isinstance(value, type) and issubclass(value, BaseException)
            if callable(value) and name[0] != "_" and (listed or owner == home) and not is_error:
                api[name] = value
    return api


def _described(name: str, value: Any) -> dict[str, Any]:
    parameters = None
    with suppress(TypeError, ValueError):
        parameters = [
            [
                p.name,
                _annotation(p),
                p.kind.name,
                None if p.default is p.empty else _shown(p.default),
            ]
            for p in inspect.signature(value).parameters.values()
        ]
    methods = [
        _described(own, method)
        for own, method in (vars(value).items() if isinstance(value, type) else ())
        if own[0] != "_" and inspect.isroutine(method) and not isinstance(method, staticmethod)
    ]
    doc = value.__doc__ if isinstance(value.__doc__, str) else ""
    return {"name": name, "parameters": parameters, "doc": doc, "methods": methods}


def _annotation(parameter: inspect.Parameter) -> str:
    given = parameter.annotation
    return "" if given is parameter.empty else given.__name__ if type(given) is type else str(given)


def _shown(default: object) -> str:
    return repr(default) if isinstance(default, int | float | str | None) else "..."


def _compiled_modules() -> list[str]:
    """Name the compiled extensions that were loaded, but for those that the sandbox knows."""
    known = {*sys.stdlib_module_names, "numpy"}
    files = {name: getattr(module, "__file__", None) for name, module in sys.modules.copy().items()}
    return [n for n, f in files.items() if str(f).endswith(".so") and n.split(".")[0] not in known]


def _outcome(
    call: str, setup: list[str] | None, module: Any, api: dict[str, Any]
) -> dict[str, Any]:
    """Evaluate a call twice. With a `setup`, it is the package's own example, and may use more."""

    def evaluate() -> dict[str, str]:
        scope = _VALUES | api
        if setup is None:
            scope["__builtins__"] = {name: getattr(builtins, name) for name in _BUILTINS.split()}
        else:
            top = module.__name__.partition(".")[0]
            scope = {top: sys.modules[top], **vars(module)}
            for statement in setup:
                exec(statement, scope)
        return _result(eval(call, scope))

    _needs.append(needs := [])
    state = random.getstate()
    # Compiled code hears no signal until it returns, so the sandbox's own timer ends the process.
    signal.setitimer(signal.ITIMER_PROF, 3 * _CALL_SECONDS)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CALL_SECONDS, _CALL_SECONDS)
    try:
        outcome = evaluate()
        needs += ["randomness or memory"] * (outcome != evaluate())
    except _TimeUpError:
        outcome = {"error": "timeout"}
    except BaseException as error:
        outcome = {"error": type(error).__name__}
        needs += ["files or the network"] * isinstance(error, OSError)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        _needs.pop()
    needs += ["randomness"] * (random.getstate() != state)
    return {"needs": needs[0]} if needs else outcome


def _result(value: Any) -> dict[str, str]:
    """Write a value. An iterator is read out, and `form` says which expression does that."""
    form, is_lazy = "plain", isinstance(value, Iterator)
    if is_lazy or type(value) in (list, tuple):
        items = [
            list(itertools.islice(item, _MOST_ITEMS + 1)) if isinstance(item, Iterator) else (item,)
            for item in itertools.islice(value, _MOST_ITEMS + 1)
        ]
        if items and all(type(item) is list and len(item) <= _MOST_ITEMS for item in items):
            form, value = "nested", items if len(items) <= _MOST_ITEMS else object()
        elif any(type(item) is list for item in items):
            value = object()
        elif is_lazy:
            form, value = "list", [item for (item,) in items]
            if len(value) > _MOST_ITEMS:
                form, value = "first", value[:FIRST_ITEMS]
    text = _written(value)
    if "<" in "".join(text.replace('"', "'").split("'")[::2]) or "\n" in text:
        return {"error": "not_plain"}  # such as an object's address
    return {"text": text, "form": form} if len(text) <= _LONGEST_RESULT else {"error": "too_long"}


def _written(value: Any) -> str:
    """Write a value as `repr` does, but with enums by name, and sets in order."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if type(value) is dict:
        return "{" + ", ".join(f"{_written(k)}: {_written(v)}" for k, v in value.items()) + "}"
    if type(value) not in (list, tuple, set) or not value:
        return repr(value)
    parts = list(map(_written, value))
    if type(value) is set:
        return "{" + ", ".join(sorted(sorted(parts), key=len)) + "}"
    inside = ", ".join(parts)
    return f"[{inside}]" if type(value) is list else f"({inside}{',' * (len(parts) == 1)})"


def _watch() -> None:
    """Note what a call reaches for. This only tells why it is no task: the sandbox confines it."""

    def noting(need: str, function: Callable[..., Any]) -> Any:
        def noted(*arguments: Any, **keywords: Any) -> Any:
            for needs in _needs:
                needs.append(need)
                raise PermissionError(f"a task cannot use {need}")
            return function(*arguments, **keywords)

        return noted

    def hear(event: str, details: tuple[Any, ...]) -> None:
        if _needs and (need := _EVENTS.get(event.partition(".")[0])):
            path = str(details[0]) if event in ("open", "os.listdir", "os.scandir") else ""
            is_written = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
            if is_written or not path.startswith(tuple(filter(None, sys.path))):  # as in an import
                _needs[-1].append(need)

    def time_up(*_: object) -> None:
        raise _TimeUpError

    signal.signal(signal.SIGVTALRM, time_up)
    for name in _CLOCKS.split():
        setattr(time, name, noting("the clock", getattr(time, name)))
    os.urandom = noting("randomness", os.urandom)
    for name in ("exists", "isfile", "isdir"):
        setattr(os.path, name, _unless_installed(getattr(os.path, name)))
    with suppress(PermissionError):  # the portable floor allows neither of these
        sys.addaudithook(hear)
        methods = builtins.__import__("gc").get_referents(vars(datetime.datetime))[0]
        for name in ("now", "utcnow"):
            methods[name] = classmethod(noting("the clock", methods[name]))


def _unless_installed(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """These tests raise no audit event. A package may look for its own data, such as a locale."""

    def noted(path: Any) -> bool:
        if _needs and not str(path).startswith(tuple(filter(None, sys.path))):
            _needs[-1].append("files")
        return test(path)

    return noted


if __name__ == "__main__":
    main()
