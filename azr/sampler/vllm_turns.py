"""Lets two vLLM engines live in one process, although vLLM keeps a pass's state in globals."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

_LOCK = Lock()


class Turns:
    """Gives an engine turns in which it has vLLM to itself. Make it after the engine's start."""

    def __init__(self) -> None:
        from vllm.v1.worker import workspace

        # The next engine to start replaces this scratch memory, which our CUDA graphs point into.
        self._globals, self._workspace = workspace, workspace._manager

    @contextmanager
    def take(self) -> Iterator[None]:
        with _LOCK:
            if self._globals._manager is not self._workspace:
                self._globals._manager = self._workspace
                if torch.cuda.is_initialized():  # the other's graphs use the same memory as ours
                    torch.cuda.synchronize()
            yield
