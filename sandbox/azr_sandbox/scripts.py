"""Running a whole script, with stdin, exit codes and files, for `/run_code`."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from azr_sandbox.execution import Limits
from azr_sandbox.forkserver import Breach, ForkServer
from azr_sandbox.pool import Pool, Preparation, SandboxError

MAX_FILE_BYTES = 16 << 20  # stdout and stderr are files too
MAX_FOLDER_BYTES = 64 << 20
MAX_FOLDER_ENTRIES = 1000

UNCONFINED = (
    "this host's kernel cannot confine a script's writes, so the script was not run. Use a host or "
    "a service with Landlock, or allow such scripts with sandbox.unconfined_scripts=true (in "
    "Python, Sandbox(unconfined_scripts=True); for a service, --unconfined-scripts)"
)

_MAIN = "__main__.py"


@dataclass(frozen=True)
class Script:
    """A script's code, its stdin, the files it starts with, and the files to fetch afterwards.

    `modules` are installed modules that you trust. A local sandbox imports them once for all such
    scripts, and allows them on a host without the kernel's confinement too.

    A `read_only` script can write no file, even in its own folder. Only such a script runs by
    default on a host that cannot confine writes.
    """

    code: str
    stdin: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)
    fetch: Sequence[str] = ()
    modules: Sequence[str] = ()
    read_only: bool = False

    def __post_init__(self) -> None:
        try:
            "".join((self.code, self.stdin, *self.files, *self.fetch)).encode()
        except UnicodeEncodeError:
            raise ValueError("the code, stdin or a path holds a lone surrogate") from None
        if len(self.files) + len(self.fetch) > MAX_FOLDER_ENTRIES:
            raise ValueError(f"more than {MAX_FOLDER_ENTRIES} files")
        for name in (*self.files, *self.fetch):
            path = PurePosixPath(name)
            if (
                not path.parts
                or path.is_absolute()
                or ".." in path.parts
                or "\0" in name
                or len(name.encode()) > 255
            ):
                raise ValueError(
                    f"{name!r:.80} is not a short relative path inside the script's folder"
                )
        paths = {PurePosixPath(name) for name in self.files}
        taken = {PurePosixPath(_MAIN), *(parent for path in paths for parent in path.parents)}
        if paths & taken or any(path.parts[0] == _MAIN for path in paths):
            raise ValueError(f"a file has the name of a folder, or is called {_MAIN}")


@dataclass(frozen=True)
class ScriptResult:
    """How a script ended, what it wrote, and the limit that it broke, if any."""

    code: int  # negative for a signal
    stdout: str
    stderr: str
    files: dict[str, bytes]  # those of `fetch` that exist
    seconds: float
    cpu_seconds: float
    breach: Breach | None


def may_run(pool: Pool, script: Script) -> bool:
    return script.read_only or pool.runs_any_script


def run_script(pool: Pool, script: Script, limits: Limits) -> ScriptResult:
    if not may_run(pool, script):
        raise SandboxError(UNCONFINED)

    def attempt(server: ForkServer) -> ScriptResult:
        """Run the script in a new folder, so that a retry finds nothing of a lost attempt."""
        with _scratch_folder() as root:
            folder, streams = root / "work", [root / name for name in ("stdin", "stdout", "stderr")]
            files = {folder / name: content for name, content in script.files.items()}
            files |= dict(zip(streams, (script.stdin.encode(), b"", b""), strict=True))
            for path, content in (files | {folder / _MAIN: script.code.encode()}).items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            job = {
                "folder": str(folder),
                "file": str(folder / _MAIN),
                "streams": list(map(str, streams)),
            }
            began = time.monotonic()
            ended = server.run(
                job | limits.for_job() | {"file_bytes": MAX_FILE_BYTES},
                lambda: _is_overfull(folder),
            )
            seconds = time.monotonic() - began
            breach = (
                "output" if ended.code == -signal.SIGXFSZ or _is_overfull(folder) else ended.breach
            )
            stdout, stderr = (path.read_bytes().decode(errors="replace") for path in streams[1:])
            fetched = {} if breach else dict(_fetch(folder, script.fetch))
            return ScriptResult(
                ended.code, stdout, stderr, fetched, seconds, ended.cpu_seconds, breach
            )

    key = Preparation("script", modules=tuple(script.modules), read_only=script.read_only)
    return pool.attempt(attempt, key)


def _fetch(folder: Path, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    room = MAX_FOLDER_BYTES  # one file can be asked for under many spellings
    for name in dict.fromkeys(names):
        with suppress(OSError, RuntimeError):
            path = (folder / name).resolve()
            if (
                path.is_relative_to(folder)
                and path.is_file()
                and (room := room - path.stat().st_size) >= 0
            ):
                yield name, path.read_bytes()


def _is_overfull(folder: Path) -> bool:
    entries = size = 0
    unread = [str(folder)]
    while unread:
        try:
            with os.scandir(unread.pop()) as listing:
                for entry in listing:
                    status = entry.stat(follow_symlinks=False)
                    entries, size = entries + 1, size + status.st_size
                    if entries > MAX_FOLDER_ENTRIES + 1 or size > MAX_FOLDER_BYTES:
                        return True
                    if stat.S_ISDIR(status.st_mode):
                        unread.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue  # the script is still at work
        except OSError:
            return True  # a folder that we cannot measure could hide anything
    return False


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    root = Path(tempfile.mkdtemp(prefix="azr-script-")).resolve()
    try:
        yield root
    finally:
        try:
            shutil.rmtree(root)
        except (OSError, RecursionError):  # folders nested too deep for Python, or made unreadable
            for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                subprocess.run([*command, root], stderr=subprocess.DEVNULL, check=False)
