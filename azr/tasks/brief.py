"""What a proposer's prompt is grounded in, and how that is worded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from azr.prompts.question import comment, fence
from azr.tasks.task import Task

# Words that most programs hold, whatever they are about.
_EVERYDAY = """
    return else elif while import from range result lambda none true false self with list text
    select where create table insert into values
"""


@dataclass(frozen=True)
class Brief:
    """What one proposer prompt shows: examples, and a topic, a passage or tasks to start from.

    `TaskKind.ask_grounded` turns it into a question.
    """

    examples: Sequence[Task] = ()
    solve_rates: Mapping[Task, float] = field(default_factory=dict)  # of the examples, if shown
    source: str | None = None  # recorded with each task that comes of it
    topic: str | None = None
    passage: str | None = None  # from the user's corpus
    target: Task | None = None  # which the solver fails
    base: Task | None = None  # which the solver has mastered, to be made harder
    parents: Sequence[Task] = ()  # to build on, as many as the kind's `count_parents` asked for
    seed: int = 0  # differs from prompt to prompt, for `TaskKind.seeded_random`

    @property
    def request(self) -> str:
        """The grounding, as a paragraph for the think and direct styles."""
        if self.topic:
            return f"This time, the topic is: {self.topic}. The task must make real use of it."
        if self.passage:
            return f"This time, take the idea from this passage.\n\n{fence('text', self.passage)}"
        if self.target:
            return (
                "The solver fails on the program below. This time, write an easier relative of it, "
                f"which practises one of its steps.\n\n{fence('', self.target.program)}"
            )
        if self.base:
            return (
                "The solver has mastered the program below. This time, write a harder one that "
                f"does what it does, and one step more.\n\n{fence('', self.base.program)}"
            )
        return ""

    @property
    def heading(self) -> str:
        """The grounding, as comments for the plain style."""
        if self.topic:
            return comment(f"Uses {self.topic}")
        if self.passage:
            return comment(f"{self.passage}\nA small function on the same subject")
        if self.target:
            return comment(f"Too hard:\n{self.target.program}\nA simpler version")
        if self.base:
            return comment(f"Too easy:\n{self.base.program}\nThe same, with one step more")
        return ""

    def is_followed_by(self, task: Task, topics: Sequence[str]) -> bool | None:
        """Whether a task that uses these topics is on the brief's topic or passage, if any."""
        written = "\n".join([task.program, *task.inputs, task.message or ""])
        if self.topic:
            is_phrase = " " in self.topic
            is_named = (_share_a_word if is_phrase else mentions)(written, self.topic)
            return self.topic in topics or is_named
        return _share_a_word(written, self.passage) if self.passage else None

    def rate_of(self, example: Task) -> str:
        """Say how the solver did on an example, or return "" if that is not shown."""
        rate = self.solve_rates.get(example)
        return "" if rate is None else f"The solver got it right {rate:.0%} of the time."


def mentions(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text, re.IGNORECASE))


def _share_a_word(one: str, other: str) -> bool:
    words, others = (set(re.findall(r"[^\W\d_]{4,}", text.lower())) for text in (one, other))
    return bool(words & others - {*_EVERYDAY.split()})
