"""One line of the doctor's verdict."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Finding:
    """The result of one check, which is printed as one line."""

    level: Literal["ok", "warn", "FAIL"]
    topic: str
    text: str

    @classmethod
    def of(cls, topic: str, text: str, remedy: str | None = None, fatal: bool = False) -> Self:
        """Make a finding: `ok` without a remedy, and with one `warn`, or `FAIL` if `fatal`."""
        if remedy:
            return cls("FAIL" if fatal else "warn", topic, f"{text} {remedy}")
        return cls("ok", topic, text)

    def __str__(self) -> str:
        return f"{self.level:5}{self.topic:11}{self.text}"
