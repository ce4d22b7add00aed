"""A model that repeats itself must not stall the trainer: every reader takes linear time."""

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
from tests.helpers import takes_linear_time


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
    assert takes_linear_time(READERS[name], lambda n: start + repeated * (n // len(repeated)) + end)
