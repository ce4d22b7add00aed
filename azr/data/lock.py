"""One process at a time writes to a folder."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from azr.errors import UserError


def hold(folder: Path, stack: ExitStack, key: str) -> None:
    """Make the folder, and hold it until `stack` closes. `key` is the option that names it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(FileLock(folder / ".lock", blocking=False, thread_local=False))
    except Timeout:
        raise UserError(
            f"Another process is working in {folder}. Stop it, or choose another {key}."
        ) from None
    except OSError as error:
        raise UserError(
            f"{key}={folder} cannot be written: {error.strerror}. Choose another folder."
        ) from None
