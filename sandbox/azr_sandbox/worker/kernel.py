"""Applying the Linux confinement that the pool prepared in `confinement.py`."""

from __future__ import annotations

import ctypes
import os
import struct

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_SECCOMP_MODE_FILTER = 2
_LANDLOCK_RESTRICT_SELF = 446  # the same on every architecture
_SIGKILL = 9
_INSTRUCTION_BYTES = 8


class Kernel:
    """Confines the server once, with the long filter, and each child with a short one."""

    def __init__(self, server_filter: bytes, child_filter: bytes) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._prctl, self._syscall = libc.prctl, libc.syscall
        self._prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]
        self._syscall.argtypes = [ctypes.c_long] * 3
        self._buffers: list[object] = []
        self._child_filter = self._filter_program(child_filter)
        _check(self._prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        self._load(self._filter_program(server_filter))

    def confine_child(self, ruleset_fd: int | None) -> None:
        _check(self._prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0))
        if ruleset_fd is not None:
            _check(self._syscall(_LANDLOCK_RESTRICT_SELF, ruleset_fd, 0))
            os.close(ruleset_fd)  # an open ruleset could be widened for later children
        self._load(self._child_filter)

    def _filter_program(self, instructions: bytes) -> bytes:
        """The kernel's `struct sock_fprog` for a compiled filter."""
        if not instructions:
            return b""
        buffer = ctypes.create_string_buffer(instructions, len(instructions))
        self._buffers.append(buffer)
        return struct.pack("HP", len(instructions) // _INSTRUCTION_BYTES, ctypes.addressof(buffer))

    def _load(self, program: bytes) -> None:
        if program:
            _check(self._prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
