"""The parts of the `trl` and `gpu` benchmarks. Each runs in a process of its own."""

import multiprocessing
import os
import resource
import sys
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

_EXIT_SECONDS = 5


class PartError(Exception):
    """Raised when a part fails, or is stopped at its time limit."""


def apart(
    module: str, function: str, *arguments: Any, seconds: float | None = None
) -> dict[str, Any]:
    """Return the figures of one function of this package, and its peak memory as `gib`."""
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(writer, module, function, *arguments))
    process.start()
    writer.close()
    try:
        if not reader.poll(seconds):
            raise PartError("out of time")
        figures = reader.recv()
        process.join(_EXIT_SECONDS)
        if isinstance(figures, str):
            raise PartError(figures)
        return figures
    except EOFError:
        raise PartError("its process died") from None
    finally:
        process.kill()
        process.join()


def _run(writer: Connection, module: str, function: str, *arguments: Any) -> None:
    os.dup2(2, 1)  # only the table belongs on stdout
    try:
        figures = getattr(import_module(f"{__name__}.{module}"), function)(*arguments)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        writer.send(f"{type(error).__name__}: {' '.join(str(error).split())[:80]}")
        return
    unit = 2**30 if sys.platform == "darwin" else 2**20
    writer.send(figures | {"gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit})
