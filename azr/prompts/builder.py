"""From a question to a request that fits the model's context."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from azr.prompts.question import Question
from azr.prompts.styles import Style
from azr.types import Request

T = TypeVar("T")


@dataclass(frozen=True)
class PromptBuilder:
    """Turns questions into requests, in one prompt style and within the model's context."""

    style: Style
    context_tokens: int
    max_tokens: int = 1 << 30  # `prompt.max_tokens`

    @property
    def max_prompt_tokens(self) -> int:
        """The longest prompt allowed. At least a quarter of the context is kept for the reply."""
        return min(self.max_tokens, self.context_tokens * 3 // 4)

    def fits(self, question: Question[Any]) -> bool:
        return len(self.style.encode(question)) <= self.max_prompt_tokens

    def with_hint(self, question: Question[T], hint: str) -> Question[T]:
        """Add as much of the hint as leaves room to reply."""
        hinted = replace(question, hint=hint.rstrip())
        if hint and len(self.style.encode(hinted)) > self.context_tokens * 3 // 4:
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
