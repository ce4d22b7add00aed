"""The verifier's decision."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    """The verifier's decision on one row.

    `verdict` is `valid` or `invalid` for a task, and `correct` or `wrong` for an answer. `error`
    means that the sandbox failed or the task has no usable output. It is never a wrong answer.

    `reason` explains the verdict, and `cause` names a failure in one word, for counting. For a
    valid task, `output` is its result, and `literal_input` is its input as a literal, if one
    exists.
    """

    verdict: Literal["valid", "invalid", "correct", "wrong", "error"]
    reason: str
    cause: str | None = None  # the reason in one word, for counting
    output: str | None = None  # of a valid task
    literal_input: str | None = None  # of a valid task, if a literal can stand for its input

    def to_dict(self) -> dict[str, str]:
        """Return the fields that are not None, ready for JSON."""
        return {name: value for name, value in vars(self).items() if value is not None}
