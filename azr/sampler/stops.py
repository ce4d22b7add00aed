"""Where a reply ends. The tokenizer runs only after a token that could complete a stop string."""

from collections.abc import Sequence
from functools import lru_cache

from azr.model.vocabulary import Vocabulary

_PART_OF_A_CHARACTER = "\ufffd"
_CHARACTER_BYTES = 4


class Stops:
    """The end tokens and stop strings of a request."""

    def __init__(self, vocabulary: Vocabulary, strings: tuple[str, ...]) -> None:
        self._vocabulary, self._strings = vocabulary, strings
        # A token holds at least a byte, so this many cover any stop string that has just ended.
        self._reach = max((len(stop.encode()) for stop in strings), default=0) + 1
        self._could_end = dict.fromkeys(vocabulary.end_tokens, True)  # filled as tokens turn up

    def first_end(self, tokens: Sequence[int], start: int) -> int | None:
        """Return the length at which the reply ends, if it does after its first `start` tokens."""
        for length, token in enumerate(tokens[start:], start + 1):
            if token not in self._could_end:
                self._could_end[token] = self._could_complete_a_string(token)
            if self._could_end[token] and self._ends_at(tokens, length):
                return length
        return None

    def _ends_at(self, tokens: Sequence[int], length: int) -> bool:
        if tokens[length - 1] in self._vocabulary.end_tokens:
            return True
        # A tail that starts inside a character may hide the bytes that follow it, so go back.
        for reach in range(self._reach, self._reach + _CHARACTER_BYTES):
            tail = self._vocabulary.decode(tokens[max(0, length - reach) : length])
            if any(stop in tail for stop in self._strings):
                return True
            if not tail.startswith(_PART_OF_A_CHARACTER):
                break
        return False

    def _could_complete_a_string(self, token: int) -> bool:
        if not self._strings:
            return False
        text = self._vocabulary.decode([token])
        return any(
            stop in text
            or any(text.startswith(stop[start:]) for start in range(1, len(stop)))
            or (_PART_OF_A_CHARACTER in text and not stop.isascii())
            for stop in self._strings
        )


stops_of = lru_cache(maxsize=64)(Stops)
