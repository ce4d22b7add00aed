"""From a question to a request that fits the model's context."""

from dataclasses import dataclass
from typing import Any

from azr.episode import Request
from azr.tasks.question import Question
from azr.tasks.styles import Style


@dataclass(frozen=True)
class Prompter:
    style: Style
    context_tokens: int

    def longest_prompt(self, wanted: int) -> int:
        """A model with a short context keeps a quarter of it for the reply."""
        return min(wanted, self.context_tokens * 3 // 4)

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
