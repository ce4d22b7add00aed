"""A sampler that says what a test chooses, under the real engines' rules for ending a reply."""

import asyncio

from transformers import AutoConfig

from azr.model.vocabulary import Vocabulary
from azr.sampler.engine import SampleInFlight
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
        for sample in SampleInFlight.all_of(0, request):
            self._write(sample)
            finished = sample.finish(VOCABULARY)
        return asyncio.sleep(0, finished[0][1])

    def _write(self, sample):
        for token in TOKENIZER.encode(self.say(TOKENIZER.decode(sample.request.prompt))):
            if sample.extend([token], [-1.0], 0, VOCABULARY):
                break
