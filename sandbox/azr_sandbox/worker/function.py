"""Calling a program's `f` in this process, and reporting what came of it.

A program can write its own report. That earns it nothing: it does not know the expected answer,
and no report can blame the sandbox.
"""

from __future__ import annotations

import _thread
import builtins
import gc
import os
import sys
import time

from azr_sandbox.values import NotPlainError, render, render_arguments
from azr_sandbox.worker import floor
from azr_sandbox.worker.imports import COMMON_MODULES, PURE_SYS, is_allowed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

Module = type(sys)

_CLOCKS = (
    "asctime", "clock_gettime", "clock_gettime_ns", "ctime", "gmtime", "localtime", "monotonic",
    "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time", "process_time_ns", "sleep",
    "thread_time", "thread_time_ns", "time", "time_ns",
)  # fmt: skip
_THREAD_STARTS = ("start_new", "start_new_thread", "start_joinable_thread")
_OS_STATE = ("getpid", "getppid", "times", "urandom", "getrandom", "uname", "mkfifo", "mknod")


class FunctionRunner:
    """Calls a program's `f` in a forked child.

    It is built once, in the server, so that a child has little left to do.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self._report_fd: int = settings["report_fd"]
        self._ruleset_fd: int | None = settings["ruleset_fd"]
        self._readable: list[str] = settings["readable"]
        self._may_import: bool = settings["flavour"] != "bare"
        # Before the imports below, which keep their own references to these.
        vars(_thread).update(dict.fromkeys(_THREAD_STARTS, self._forbidden("starting a thread")))
        if self._may_import:
            for name in sorted(COMMON_MODULES):
                __import__(name)
        if settings["flavour"] == "numpy":
            sys.path += settings["packages"]
            __import__("numpy")
            del sys.path[-len(settings["packages"]) :]
        self._remove_clocks_and_entropy()
        self._sys = Module("sys")
        vars(self._sys).update({name: getattr(sys, name) for name in PURE_SYS})
        salt = hash("salt") % 2**32  # some builds put some objects at one address in every run
        self._builtins = vars(builtins) | {
            "id": lambda value: id(value) + salt,
            "__import__": self._import,
            "open": self._forbidden("opening a file"),
            "exit": sys.exit,
            "quit": sys.exit,
        }
        self._program = self._new_program()
        self._compiled: dict[str, Any] = {}
        self._literal_names = {"inf": float("inf"), "nan": float("nan"), "math": Module("math")}
        vars(self._literal_names["math"]).update(inf=float("inf"), nan=float("nan"))
        compile("def f(): pass", "<warm-up>", "exec")  # the first call builds the syntax tables
        # The last digits of an address are its place in a page, which would be the same each run.
        sizes = range(0, 480, 16)
        self._padding = [bytes(size) for size in sizes for _ in range(hash(str(size)) % 61)]

    def prepare(self, job: dict[str, Any]) -> int | None:
        return self._ruleset_fd

    def run(self, job: dict[str, Any]) -> NoReturn:
        floor.watch(self._readable, self._forbid)
        for number, (given, is_literal) in enumerate(job["inputs"]):
            if number:
                self._program = self._new_program()
            self._report(*self._outcome(job["sources"], given, is_literal))
        os._exit(0)

    def _new_program(self) -> Any:
        program = sys.modules["program"] = Module("program")
        vars(program)["__builtins__"] = self._builtins
        return program

    def _outcome(self, sources: list[str], given: str, is_literal: bool) -> tuple[str, ...]:
        try:
            return self._call(sources, given, is_literal)
        except MemoryError:
            pass  # reported below, once the frames that hold the memory are gone
        except BaseException as error:
            return "raised", type(error).__name__, _message(error)
        vars(self._program).clear()
        return ("memory",)

    def _call(self, sources: list[str], given: str, is_literal: bool) -> tuple[str, ...]:
        names = vars(self._program)
        for source in sources:
            if source not in self._compiled:
                self._compiled[source] = compile(source, "<program>", "exec", dont_inherit=True)
            exec(self._compiled[source], names)
        if not callable(function := names.get("f")):
            return ("no_function",)
        scope = self._literal_names if is_literal else names
        args, kwargs = eval(f"(lambda *args, **kwargs: (args, kwargs))({given}\n)", scope)
        try:
            # Written before the call, which may change its arguments.
            literal_input = "" if is_literal else render_arguments(args, kwargs)
        except NotPlainError:
            literal_input = ""
        value = function(*args, **kwargs)
        try:
            return "returned", render(value), literal_input
        except NotPlainError as error:
            return "not_plain", str(error)

    def _report(self, status: str, text: str = "", extra: str = "") -> None:
        self._send("".join(field.replace("\0", "\\0") + "\0" for field in (status, text, extra)))

    def _send(self, text: str) -> None:
        unsent = text.encode(errors="backslashreplace")
        while unsent:
            unsent = unsent[os.write(self._report_fd, unsent) :]

    def _forbid(self, reason: str) -> NoReturn:
        # Ending the process, rather than raising, leaves the program nothing to catch.
        self._report("forbidden", reason[:200])
        os._exit(0)

    def _forbidden(self, act: str) -> Any:
        return lambda *args, **kwargs: self._forbid(f"{act} is not allowed")

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if type(fromlist) is list and not fromlist and globals is locals is not None:
            # C code, such as strptime, loads a helper this way and takes it from sys.modules.
            __import__(name)
            return None
        if level or not (self._may_import and is_allowed(name)):
            self._forbid(f"importing {name} is not allowed")
        return self._sys if name == "sys" else __import__(name, None, None, fromlist)

    def _remove_clocks_and_entropy(self) -> None:
        """Replace clocks and sources of randomness with functions that end the program.

        Allowed modules hold references to them, and comparing two runs can miss their use by
        chance.
        """
        clock = self._forbidden("reading the clock")
        vars(time).update(dict.fromkeys(_CLOCKS, clock))
        for module in (os, sys.modules["posix"]):
            vars(module).update(dict.fromkeys(_OS_STATE, self._forbidden("using the system")))
        if random := sys.modules.get("random"):
            vars(random).update(
                dict.fromkeys([*random.__all__, "_inst"], self._forbidden("randomness"))
            )
        if datetime := sys.modules.get("datetime"):
            # A built-in type's attributes are read-only, except through the dict behind them.
            gc.get_referents(vars(datetime.date))[0].update(today=clock)
            gc.get_referents(vars(datetime.datetime))[0].update(now=clock, utcnow=clock)
            sys._clear_type_cache()


def _message(error: BaseException) -> str:
    try:
        return str(error)[:200]
    except BaseException:
        return ""
