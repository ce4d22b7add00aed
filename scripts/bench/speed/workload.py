"""The step that both trainers are given."""

from dataclasses import dataclass
from random import Random
from typing import Any

LEARNING_RATE = 1e-6


@dataclass(frozen=True)
class Workload:
    model: str
    precision: str
    prompts: int
    samples: int
    prompt_tokens: int
    reply_tokens: int
    uneven: bool = False  # lengths then run from a quarter of these to seven quarters

    def texts(self, tokenizer: Any) -> list[str]:
        """Random words of one token each, so that no two prompts share a start."""
        random = Random(0)
        words = [tokenizer.decode([number]) for number in range(1000, 6000)]
        words = [
            w for w in words if w[0] == " " and w[1:].isalpha() and len(tokenizer.tokenize(w)) == 1
        ]
        shares = [
            0.25 + 1.5 * (n + 0.5) / self.prompts if self.uneven else 1 for n in range(self.prompts)
        ]
        random.shuffle(shares)
        return ["".join(random.choices(words, k=round(s * self.prompt_tokens))) for s in shares]

    def reply_length(self, last_prompt_token: int) -> int:
        share = Random(last_prompt_token).uniform(0.25, 1.75) if self.uneven else 1
        return round(share * self.reply_tokens)
