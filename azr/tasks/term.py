"""A term of the proposer's intrinsic reward, which measures a task and not how it was answered."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from azr.config.schema import IntrinsicConfig
from azr.tasks.kind import DomainKind
from azr.tasks.task import Task


class Term(ABC):
    """The base of a domain's terms, and of the wrapper around a user's function."""

    def __init__(self, name: str, config: IntrinsicConfig) -> None:
        self.name, self.config = name, config

    @abstractmethod
    def measure(self, kind: DomainKind, task: Task, examples: Sequence[Task]) -> float | None:
        """Return the term's raw value, or None if it does not apply to this kind."""

    def note(self, kind: DomainKind, task: Task) -> None:  # noqa: B027
        """Hear of a seed, or of a valid proposal when its step ends."""

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint must keep, under keys that self-play itself does not use."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Take this term's keys from the whole state of self-play, if they are there."""
