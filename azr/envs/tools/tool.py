"""What every tool provides."""

from abc import ABC, abstractmethod
from typing import ClassVar


class Tool(ABC):
    """Something that the model can call in the middle of a reply. Subclass it to add your own.

    The model writes `<name>request</name>`, and reads `<reply_tag>reply</reply_tag>`. Its prompt
    says "Write <name>...</name> to", followed by `purpose`.

        class Reverse(azr.Tool):
            name = "reverse"
            purpose = "reverse a text"

            def call(self, request):
                return request[::-1]

    Name the class in `tools.use`, as `file.py:Reverse`. It is constructed with no arguments, and
    may be called from several threads at once.
    """

    name: ClassVar[str]
    reply_tag: ClassVar[str] = "information"
    purpose: ClassVar[str]  # completes the sentence "Write <name>...</name> to"

    @abstractmethod
    def call(self, request: str) -> str:
        """Return the text that the model reads in reply to `request`.

        Report the model's own mistakes in that text. An exception or an empty reply counts as a
        fault of the tool, and the call is retried up to `tools.retries` times.
        """
