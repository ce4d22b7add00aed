"""A model that repeats itself must not stall the trainer: every reader takes linear time."""

import gc
import time
from functools import partial

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from azr.graders.exact import exact_key, squad_key
from azr.graders.gym import answer_spellings
from azr.graders.math_answers import has_box, read_math
from azr.graders.math_notation import read_choice, read_quantity, tidy
from azr.graders.math_structure import read_chain, read_listing
from azr_sandbox.replies import find_answer
from azr_sandbox.replies.programs import read_function, read_script
from azr_sandbox.rows import KINDS


def read_as_the_math_worker_does(answer):
    text = read_choice(tidy(answer))[1]
    return read_listing(text), read_chain(text), read_quantity(text).with_letter_as_unit()


READERS = {
    "math": lambda reply: (read_math(reply), has_box(reply)),
    "math notation": read_as_the_math_worker_does,
    "exact": lambda reply: (exact_key(reply), squad_key(reply)),
    "gym": partial(answer_spellings, is_number=False),
    "function": partial(read_function, name="f", stub="def f(x):\n"),
    "script": partial(read_script, prelude=""),
    **{kind: partial(find_answer, kind=kind) for kind in KINDS if kind.startswith("code")},
}
PIECES = [
    *"1 \n\t.,;:-=*_$`~'\"\\(){}[]<>#^/%aAxf√²个",
    *("1,000", "e5", " or ", " not ", "million", " cm", "the ", "answer: ", " is ", "####"),
    *(r"\boxed{", r"\text{", r"\frac{", r"\approx", r"\pm", r"^\circ", r"\overline", r"\in "),
    *("<think>", "</think>", "<answer>", "</answer>", "<|im_end|>", "```", "```output\n"),
    *("```python\n", "def f(x):\n", "    return x\n", "x = g\n", "assert f(1) == ", "f(", "Error"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=3).map("".join)
# The longer replies take 16 times as long in linear time, and 256 times in quadratic time.
SHORT, LONG, MOST_GROWTH = 1_000, 16_000, 64
NOISE_SECONDS = 0.05


def seconds(read, reply):
    gc.disable()  # a collection takes as long as the other tests have made the heap
    try:
        began = time.thread_time()
        read(reply)
        return time.thread_time() - began
    finally:
        gc.enable()


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
@settings(max_examples=40, phases=[Phase.explicit, Phase.generate])
@given(texts, texts.filter(bool), texts)
@example("", "1", "")
@example(r"\text{", "1", "")
@example("", "answer: ", "")
@example("", "~", "a~")
@example("", ".", "!a")
@example("", "``` ", "")
@example("```\ng = 1\ndef f(x): return g\n```\n```\n", "g = 1\n", "")
def test_time_grows_no_faster_than_the_reply(name, start, repeated, end):
    short, long = (start + repeated * (size // len(repeated)) + end for size in (SHORT, LONG))
    read = READERS[name]
    allowed = MOST_GROWTH * seconds(read, short) + NOISE_SECONDS
    assert any(seconds(read, long) < allowed for _ in range(3))  # a busy machine slows one try
