"""What a domain finds out about a task: what it repeats, how large it is, and if it is any use."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote

from azr.tasks.task import Task
from azr.types import derive_seed

BEHAVIOUR_FORMAT = 2


@dataclass(frozen=True)
class Profile:
    """The first five fields are stored with a task. The others decide whether it is stored."""

    shape: str  # equal for tasks of one structure, whatever they are padded with
    behaviour: str = ""  # equal for tasks that do the same, and empty if that is unknown
    size: int = 0  # of the parts that matter, in the domain's own unit
    is_lean: bool = True  # whether all parts matter
    family: str = ""  # equal for tasks that differ only in an input's values, or else empty
    guess_rate: float = 0.0  # how often a blind guess would solve it
    is_trivial: bool = False
    is_noise: bool = False  # whether only luck can solve it, like a checksum
    is_reserved: bool = False  # whether it matches a held-out task

    @property
    def keys(self) -> list[str]:
        """A task repeats any other with which it shares one of these."""
        return [key for key in (self.behaviour, self.family) if key]

    def to_text(self, task: Task) -> str:
        """Return the `behaviour` field of the task's row."""
        lean = "lean" if self.is_lean else "padded"
        keys = (quote(key, "", errors="surrogatepass") for key in (self.behaviour, self.family))
        return f"{BEHAVIOUR_FORMAT}:{task.id}:{self.size}:{lean}:{'/'.join(keys)}:{self.shape}"

    @classmethod
    def from_text(cls, text: object, task: Task) -> Self | None:
        """Parse what `to_text` wrote. Return None for another format, or if the task was edited."""
        pattern = r"(\d+:\w+):(\d{1,9}):(lean|padded):([^:]*):(.*)"
        match = re.fullmatch(pattern, str(text), re.DOTALL)
        if match is None or match[1] != f"{BEHAVIOUR_FORMAT}:{task.id}":
            return None
        behaviour, _, family = (unquote(k, errors="surrogatepass") for k in match[4].partition("/"))
        return cls(match[5], behaviour, int(match[2]), match[3] == "lean", family)


def stored_profile(text: object, task: Task, shape_of: Callable[[Task], str]) -> Profile:
    """Return the profile of a task in a checkpoint of any release, with no help from a sandbox."""
    if profile := Profile.from_text(text, task):
        return profile
    match = re.fullmatch(r"1:(\w+):(\w+):[\d,]*:(\w+)", str(text))
    if match and match[1] == f"{derive_seed(task.program, task.inputs[0]) % 16**8:08x}":
        return Profile(match[3], match[2], is_lean=match[3] == shape_of(task))
    return Profile(shape_of(task))
