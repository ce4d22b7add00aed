"""A sampler that says what a test chooses, under the real engines' rules for ending a reply."""

import asyncio

from transformers import AutoConfig

from azr.model.vocabulary import Vocabulary
from azr.sampler.engine import has_ended, make_reply
from tests.helpers import SMOKE_MODEL
from tests.tiny import TOKENIZER

VOCABULARY = Vocabulary.of(TOKENIZER, AutoConfig.from_pretrained(SMOKE_MODEL))
END = TOKENIZER.eos_token


class Speaker:
    """`say` gives the text that follows a prompt's text."""

    def __init__(self, say):
        self.say, self.requests = say, []

    def submit(self, request):
        self.requests.append(request)
        return asyncio.sleep(0, [self._reply(request) for _ in range(request.samples)])

    def _reply(self, request):
        tokens = []
        for token in TOKENIZER.encode(self.say(TOKENIZER.decode(request.prompt))):
            tokens.append(token)
            if len(tokens) == request.max_tokens or has_ended(tokens, request, VOCABULARY):
                break
        return make_reply(tokens, [-1.0] * len(tokens), [0] * len(tokens), request, VOCABULARY)
