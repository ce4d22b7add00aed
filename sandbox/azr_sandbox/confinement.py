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
    getdents64 getegid geteuid getgid getpid getppid getrandom getrusage gettid gettimeofday getuid
    lseek lstat mmap mprotect mremap munmap newfstatat pread64 read readlink readlinkat
    readv restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity
    sched_yield set_robust_list setitimer sigaltstack stat statx time write writev
"""
# Landlock keeps those that name a path inside the script's folder.
_SCRIPTS_ONLY = """
    access alarm chdir clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait faccessat
    faccessat2 fchdir fdatasync fsync ftruncate getitimer getsockname
    landlock_add_rule landlock_create_ruleset mkdir mkdirat nanosleep pause pipe2 poll ppoll
    pselect6 pwrite64 recvfrom rename renameat renameat2 rmdir select sysinfo times umask uname
    unlink unlinkat
"""
# Landlock does not cover these, so they report success and do nothing. `shutil.copy` needs that.
_PRETENDED = "chmod fchmod fchmodat flock listxattr llistxattr utimensat"
_SERVER_ONLY = "clone fork kill prctl prlimit64 setrlimit wait4"

_HARMLESS_FCNTL = (0, 1, 2, 3, 1030)  # duplicating and reading flags, but not signals or locks
_SCRIPT_FCNTL = (4, 5, 6, 7)  # setting flags, and the advisory locks that sqlite takes
_DESCRIPTOR_IOCTLS = (0x5421, 0x5450, 0x5451)  # FIONBIO, FIONCLEX, FIOCLEX
_FIRST_PRIVILEGED_ADVICE = 100  # root could poison pages that other processes share
_CLONE_THREAD = 0x10000
_AF_UNIX, _SOCK_STREAM, _SOCK_TYPE_MASK = 1, 1, 0xF


def readable_paths() -> list[str]:
    """Return the paths that a program may read: the interpreter's own files, and numpy's."""
    stdlib = sysconfig.get_path("stdlib")
    paths = [stdlib, os.path.dirname(stdlib), sysconfig.get_config_var("DESTSHARED") or stdlib]
    paths += [
        os.path.join(folder, name) for folder in numpy_home() for name in ("numpy", "numpy.libs")
    ]
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


def script_readable_paths() -> list[str]:
    """Return the paths that a script may read, which include every installed package."""
    paths = [*readable_paths(), *package_folders(), "/dev/urandom", "/usr/share/zoneinfo"]
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


@cache
def package_folders() -> list[str]:
    return list(dict.fromkeys([*numpy_home(), *map(sysconfig.get_path, ("purelib", "platlib"))]))


@cache
def numpy_home() -> list[str]:
    spec = importlib.util.find_spec("numpy")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the sandbox needs numpy: pip install numpy")
    return [str(Path(spec.origin).parents[1])]


def file_rules(readable: list[str], writable: list[str]) -> "Ruleset":
    """Build a Landlock ruleset that allows only these paths. Raise OSError without Landlock."""
    from landlockpy import AccessFS, Ruleset, Scope

    reading = (AccessFS.READ_FILE, AccessFS.READ_DIR)  # on files, and on folders besides
    writing = (
        AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE,
        AccessFS.READ_DIR
        | AccessFS.MAKE_REG
        | AccessFS.MAKE_DIR
        | AccessFS.REFER
        | AccessFS.REMOVE_FILE
        | AccessFS.REMOVE_DIR,
    )
    ruleset = Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET)
    for paths, (on_files, on_folders) in (
        ([*readable, *_SHARED_LIBRARIES], reading),
        (writable, writing),
    ):
        for path in filter(os.path.exists, paths):
            ruleset.allow_path(path, on_files | on_folders if os.path.isdir(path) else on_files)
    return ruleset


@cache
def syscall_filters(for_scripts: bool) -> tuple[bytes, bytes]:
    """Return two seccomp filters: the server's allow-list, and what each child also gives up.

    Children inherit the server's filter.
    """
    from seccompy import Action, ArgCmp, CmpOp, Filter

    def masked(index: int, mask: int, value: int) -> ArgCmp:
        return ArgCmp(index, CmpOp.MASKED_EQ, value, mask=mask)

    server, child = Filter(default=Action.ERRNO | errno.EPERM), Filter(default=Action.ALLOW)
    _for_each(server, "allow", f"{_COMPUTING} {_SERVER_ONLY} landlock_restrict_self")
    server.allow("madvise", args=[ArgCmp(2, CmpOp.LT, _FIRST_PRIVILEGED_ADVICE)])
    server.allow("openat", args=[masked(2, os.O_ACCMODE | os.O_CREAT | os.O_TRUNC, 0)])
    for command in _HARMLESS_FCNTL:
        server.allow("fcntl", args={1: command})
    if for_scripts:
        _for_each(server, "allow", _SCRIPTS_ONLY)
        _for_each(server, "errno", _PRETENDED, 0)
        # Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
        for mode in (os.O_WRONLY, os.O_RDWR):
            server.allow("openat", args=[masked(2, os.O_ACCMODE, mode)])
        for command in _SCRIPT_FCNTL:
            server.allow("fcntl", args={1: command})
        for command in _DESCRIPTOR_IOCTLS:
            server.allow("ioctl", args={1: command})
        # asyncio talks to itself over a connected pair, which cannot be pointed elsewhere.
        server.allow(
            "socketpair",
            args=[ArgCmp(0, CmpOp.EQ, _AF_UNIX), masked(1, _SOCK_TYPE_MASK, _SOCK_STREAM)],
        )
        server.allow("sendto", args={4: 0})
        child.allow("clone", args=[masked(0, _CLONE_THREAD, _CLONE_THREAD)])
        child.allow("prlimit64", args={0: 0, 2: 0})  # reading its own limits
    server.errno("ioctl", errno.ENOTTY)
    server.errno("clone3", errno.ENOSYS)  # its flags cannot be inspected; libc falls back to clone
    _for_each(child, "errno", _SERVER_ONLY, errno.EPERM)
    return server.program, child.program


def _for_each(rules: "Filter", action: str, syscalls: str, *details: int) -> None:
    for syscall in syscalls.split():
        with suppress(ValueError):  # this architecture has no such call
            getattr(rules, action)(syscall, *details)
