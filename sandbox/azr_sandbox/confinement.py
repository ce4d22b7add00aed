"""What the Linux kernel lets a worker do: a Landlock ruleset for files, seccomp for the rest."""

import errno
import importlib.util
import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from landlockpy import Ruleset
    from seccompy import ArgCmp, Filter

_SHARED_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")

_COMPUTING = """
    brk clock_getres clock_gettime close dup dup2 dup3 exit exit_group fstat futex getcwd
    getdents64 getegid geteuid getgid getpid getppid getrandom getrusage gettid gettimeofday getuid
    lseek lstat mmap mprotect mremap munmap newfstatat pread64 read readlink readlinkat
    readv restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity
    sched_yield set_robust_list setitimer sigaltstack stat statx time write writev
"""
_SCRIPTS_ONLY = """
    access alarm chdir clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait faccessat
    faccessat2 fchdir fdatasync fsync ftruncate getitimer getsockname
    landlock_add_rule landlock_create_ruleset nanosleep pause pipe2 poll ppoll
    pselect6 pwrite64 recvfrom select sysinfo times umask uname
"""
# Landlock keeps these inside the script's folder.
_CHANGING_FOLDERS = "mkdir mkdirat rename renameat renameat2 rmdir unlink unlinkat"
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
    libraries = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    # Packages that were installed into the user's working folder do not open it to scripts.
    here = Path.cwd()
    others = [
        f for f in (*package_folders(), *libraries) if not here.is_relative_to(Path(f).resolve())
    ]
    paths = [*readable_paths(), *_site_folders(), *others, "/dev/urandom", "/usr/share/zoneinfo"]
    return [os.path.realpath(path) for path in dict.fromkeys(paths) if os.path.exists(path)]


@cache
def package_folders() -> list[str]:
    """Return the folders that hold installed packages, in the order in which Python searches them.

    Other folders on `sys.path` are the user's own, and may hold the answers or a secret.
    """
    needed = [*numpy_home(), *_home_of("landlockpy"), *_site_folders()]
    searched = [Path(entry).absolute() for entry in sys.path]
    found = [str(path) for path in searched if str(path) in needed or any(path.glob("*.dist-info"))]
    return list(dict.fromkeys([*found, *needed]))


@cache
def numpy_home() -> list[str]:
    if not (home := _home_of("numpy")):
        raise ModuleNotFoundError("the sandbox needs numpy: pip install numpy")
    return home


def _home_of(package: str) -> list[str]:
    """Return the folder that the package is imported from, if it is installed."""
    spec = importlib.util.find_spec(package)
    return [str(Path(spec.origin).parents[1])] if spec and spec.origin else []


def _site_folders() -> list[str]:
    return [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]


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

    server = Filter(default=Action.ERRNO | errno.EPERM)
    _for_each(server, "allow", f"{_COMPUTING} {_SERVER_ONLY} landlock_restrict_self")
    server.allow("madvise", args=[ArgCmp(2, CmpOp.LT, _FIRST_PRIVILEGED_ADVICE)])
    server.allow("openat", args=[_masked(2, os.O_ACCMODE | os.O_CREAT | os.O_TRUNC, 0)])
    for command in _HARMLESS_FCNTL:
        server.allow("fcntl", args={1: command})
    if for_scripts:
        _for_each(server, "allow", f"{_SCRIPTS_ONLY} {_CHANGING_FOLDERS}")
        _for_each(server, "errno", _PRETENDED, 0)
        # Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
        for mode in (os.O_WRONLY, os.O_RDWR):
            server.allow("openat", args=[_masked(2, os.O_ACCMODE, mode)])
        for command in _SCRIPT_FCNTL:
            server.allow("fcntl", args={1: command})
        for command in _DESCRIPTOR_IOCTLS:
            server.allow("ioctl", args={1: command})
        # asyncio talks to itself over a connected pair, which cannot be pointed elsewhere.
        server.allow(
            "socketpair",
            args=[ArgCmp(0, CmpOp.EQ, _AF_UNIX), _masked(1, _SOCK_TYPE_MASK, _SOCK_STREAM)],
        )
        server.allow("sendto", args={4: 0})
    server.errno("ioctl", errno.ENOTTY)
    server.errno("clone3", errno.ENOSYS)  # its flags cannot be inspected; libc falls back to clone
    return server.program, _child_filter(for_scripts).program


@cache
def read_only_filter() -> bytes:
    """Return the child's filter for a script that changes no file. It needs no Landlock."""
    child = _child_filter(for_scripts=True)
    for mode in (os.O_WRONLY, os.O_RDWR):
        child.errno("openat", errno.EACCES, args=[_masked(2, os.O_ACCMODE, mode)])
    _for_each(child, "errno", _CHANGING_FOLDERS, errno.EACCES)
    return child.program


def _child_filter(for_scripts: bool) -> "Filter":
    from seccompy import Action, Filter

    child = Filter(default=Action.ALLOW)
    if for_scripts:
        child.allow("clone", args=[_masked(0, _CLONE_THREAD, _CLONE_THREAD)])
        child.allow("prlimit64", args={0: 0, 2: 0})  # reading its own limits
    _for_each(child, "errno", _SERVER_ONLY, errno.EPERM)
    return child


def _masked(index: int, mask: int, value: int) -> "ArgCmp":
    from seccompy import ArgCmp, CmpOp

    return ArgCmp(index, CmpOp.MASKED_EQ, value, mask=mask)


def _for_each(rules: "Filter", action: str, syscalls: str, *details: int) -> None:
    for syscall in syscalls.split():
        with suppress(ValueError):  # this architecture has no such call
            getattr(rules, action)(syscall, *details)
