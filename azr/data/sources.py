"""Where a source of training rows is: generated, in a file, or on the Hub."""

from pathlib import Path

from azr.data import generated, gym
from azr.data.records import ENDINGS
from azr.errors import UserError


def is_on_hub(source: str, section: str) -> bool:
    """Whether `source` names a Hub data set. Raises UserError if it looks like a missing file."""
    if source in generated.SETS or gym.is_gym(source) or Path(source).expanduser().is_file():
        return False
    if Path(source).is_dir() or not (source.endswith(ENDINGS) or source.startswith(tuple("/.~"))):
        return True
    raise UserError(f"{section}.path: there is no file {source}.")
