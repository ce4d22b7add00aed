"""From a question to a request that fits the model's context."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from azr.episode import Request
from azr.tasks.question import Question
from azr.tasks.styles import Style

T = TypeVar("T")


@dataclass(frozen=True)
class Prompter:
    style: Style
    context_tokens: int

    def longest_prompt(self, wanted: int) -> int:
        """A model with a short context keeps a quarter of it for the reply."""
        return min(wanted, self.context_tokens * 3 // 4)

    def with_hint(self, question: Question[T], hint: str) -> Question[T]:
        """As much of it as leaves room to reply."""
        hinted = replace(question, hint=hint.rstrip())
        if hint and len(self.style.encode(hinted)) > self.longest_prompt(self.context_tokens):
            return self.with_hint(question, hint[: len(hint) // 2])
        return hinted

    def request(
        self,
        question: Question[Any],
        samples: int,
        max_tokens: int,
        seed: int,
        temperature: float,
        top_p: float,
    ) -> Request:
        prompt = self.style.encode(question)
        max_tokens = min(max_tokens, self.context_tokens - len(prompt))
        stop = self.style.stop(question)
        return Request(prompt, samples, max_tokens, seed, temperature, top_p, stop)
