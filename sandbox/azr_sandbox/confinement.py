"""What the Linux kernel lets a worker do: a Landlock ruleset for files, seccomp for the rest."""

import errno
import importlib.util
import os
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from landlockpy import Ruleset
    from seccompy import Filter

_SHARED_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")

_COMPUTING = """
    brk clock_getres clock_gettime close dup dup2 dup3 exit exit_group fstat futex getcwd
    getdents64 getegid geteuid getgid getpid getppid getrandom gettid gettimeofday getuid lseek
    lstat madvise mbind mmap mprotect mremap munmap newfstatat pread64 read readlink readlinkat
    readv restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity
    sched_yield set_robust_list setitimer sigaltstack stat statx time write writev
"""
_SERVER_ONLY = "clone fork kill prctl prlimit64 setrlimit wait4"
_HARMLESS_FCNTL = (0, 1, 2, 3, 1030)  # duplicating and flags, but not signals or locks


def readable_paths() -> list[str]:
    """The interpreter's own files, and numpy's."""
    stdlib = sysconfig.get_path("stdlib")
    paths = [stdlib, os.path.dirname(stdlib), sysconfig.get_config_var("DESTSHARED") or stdlib]
    paths += [
        os.path.join(folder, name) for folder in numpy_home() for name in ("numpy", "numpy.libs")
    ]
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


@cache
def numpy_home() -> list[str]:
    spec = importlib.util.find_spec("numpy")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the sandbox needs numpy: pip install numpy")
    return [str(Path(spec.origin).parents[1])]


def file_rules(readable: list[str]) -> "Ruleset":
    """Reading below `readable` and nothing else. Raises OSError where there is no Landlock."""
    from landlockpy import AccessFS, Ruleset, Scope

    ruleset = Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET)
    for path in filter(os.path.exists, [*readable, *_SHARED_LIBRARIES]):
        listing = AccessFS.READ_DIR if os.path.isdir(path) else AccessFS.NONE
        ruleset.allow_path(path, AccessFS.READ_FILE | listing)
    return ruleset


@cache
def syscall_filters() -> tuple[bytes, bytes]:
    """The server's allow-list, which children inherit, and what each child gives up on top."""
    from seccompy import Action, ArgCmp, CmpOp, Filter

    server = Filter(default=Action.ERRNO | errno.EPERM)
    _for_each(server, "allow", f"{_COMPUTING} {_SERVER_ONLY} landlock_restrict_self")
    write_flags = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    server.allow("openat", args=[ArgCmp(2, CmpOp.MASKED_EQ, 0, mask=write_flags)])
    for command in _HARMLESS_FCNTL:
        server.allow("fcntl", args={1: command})
    server.errno("ioctl", errno.ENOTTY)
    server.errno("clone3", errno.ENOSYS)  # its flags cannot be inspected; libc falls back to clone

    child = Filter(default=Action.ALLOW)
    _for_each(child, "errno", _SERVER_ONLY, errno.EPERM)
    return server.program, child.program


def _for_each(rules: "Filter", action: str, syscalls: str, *details: int) -> None:
    for syscall in syscalls.split():
        with suppress(ValueError):  # this architecture has no such call
            getattr(rules, action)(syscall, *details)
