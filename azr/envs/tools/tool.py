"""What every tool provides."""

from abc import ABC, abstractmethod
from typing import ClassVar


class Tool(ABC):
    """The model writes `<name>request</name>`, and reads `<reply_tag>reply</reply_tag>`.

    A user's own is made with no arguments, and may be called from several threads at once.
    """

    name: ClassVar[str]
    reply_tag: ClassVar[str] = "information"
    purpose: ClassVar[str]  # completes the sentence "Write <name>...</name> to"

    @abstractmethod
    def call(self, request: str) -> str:
        """Tell the model of its own mistakes in the reply. An exception is the tool's fault."""
