"""A question with a known way to judge a response."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from azr.data.digests import digest_value
from azr.data.records import Record
from azr.errors import UserError
from azr.graders.code import BrokenTestsError, CodeGrader
from azr.graders.math import MathGrader
from azr.prompts.question import Question
from azr.types import Tokens, derive_seed
from azr_sandbox.rows import Verifier


class Graders:
    """The graders that a run shares. Each starts its processes when first used."""

    def __init__(self, verifier: Verifier) -> None:
        self.verifier = verifier
        self.code = CodeGrader(verifier)
        self.math = MathGrader()

    def close(self) -> None:
        self.math.close()


# From a response to its score, where 1 is right. None: the response holds no answer.
Judge = Callable[[str, Graders], float | None]


@dataclass(frozen=True)
class Problem:
    """A question from a data set or a benchmark, with the function that scores a response."""

    id: str
    place: str  # its file and line, for messages
    question: Question[str]
    judge: Judge
    kind: str | None = None  # the part of its set that it is also counted in
    alias: str | None = None  # its id in other tools
    solution: str | None = None  # a worked answer, to be imitated
    answers: tuple[str, ...] = ()  # where they are text
    math_golds: tuple[str, ...] = ()
    plain_tokens: int = 512  # room for a reply in the plain style
    reasoning_tokens: int = 8096  # and in the others
    # Whether a response that was cut off had got as far as its answer.
    survives_cut: Callable[[str], bool] = lambda response: True
    is_users: bool = False  # its judge is a user's function
    task: tuple[str, ...] = ()  # what it asks about, where the wording around that is ours
    record: Record | None = field(default=None, compare=False)  # a benchmark's row, with its gold
    copy_of: str | None = None  # the id of the first problem in its set that is the same
    tokens: Tokens = ()  # if given, the prompt in every style. The response is then one token
    # The settings that it is judged by. None if a user's code judges it, and may read anything.
    rules: tuple[object, ...] | None = None

    @cached_property
    def prompt_digest(self) -> str:
        """A digest of all that a model is shown of it, in any style."""
        asked = self.question.instruction
        return digest_value([asked.earlier, asked.text, self.question.completion.text])[:16]

    @cached_property
    def content_digest(self) -> str:
        """A digest of all that it was made from, and so of its gold answer or its tests."""
        fields = ascii(dict(self.record.fields)) if self.record else None
        return digest_value([self.prompt_digest, self.task, fields])

    @property
    def fingerprint(self) -> dict[str, str]:
        """The digest that is stored with a result. Rewording a task's prompt does not change it."""
        if self.task:
            return {"task_digest": f"{derive_seed(self.task):014x}"}
        return {"digest": self.digest}

    @property
    def digest(self) -> str:
        """A hash of the question's text, which identifies it whatever its id and place."""
        return f"{derive_seed(self.question.instruction.text):014x}"

    async def has_unparsed_gold(self, graders: Graders) -> bool:
        """Whether a gold answer cannot be parsed, so that only its own spelling is right."""
        checks = (asyncio.to_thread(graders.math.can_parse, gold) for gold in self.math_golds)
        return not all(await asyncio.gather(*checks))

    def score(self, response: str, graders: Graders) -> float | None:
        try:
            return self.judge(response, graders) if response.strip() or self.is_users else None
        except BrokenTestsError as error:
            raise UserError(f"{self.place}: {error}.") from None

    async def score_all(
        self, responses: Sequence[str], cut_off: Sequence[bool], graders: Graders
    ) -> list[float | None]:
        """Score the responses in threads, each distinct one once.

        A user's function stays on the main thread, since it may use signals or shared state.
        """
        pairs = zip(responses, cut_off, strict=True)
        counted = [None if cut and not self.survives_cut(text) else text for text, cut in pairs]
        distinct = [text for text in dict.fromkeys(counted) if text is not None]
        if self.is_users:
            scores = [self.score(text, graders) for text in distinct]
        else:
            scores = await asyncio.gather(
                *(asyncio.to_thread(self.score, text, graders) for text in distinct)
            )
        return [None if text is None else scores[distinct.index(text)] for text in counted]
