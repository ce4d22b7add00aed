from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.graders.math import MathGrader
from azr.graders.math_answers import last_boxes, read_math
from azr.graders.questions import math_judge

RIGHT = [
    # bare LaTeX and bare equations
    (r"\frac{\sqrt{3}}{2}", r"\dfrac{\sqrt3}{2}"),
    (r"2\pi", r"\pi \cdot 2"),
    ("y = 2x + 3", "y=3+2x"),
    ("x^2+2x+1", "(x+1)^2"),
    (r"\left( 3, \frac{\pi}{2} \right)", r"(3, \pi/2)"),
    (r"\text{Evelyn}", "Evelyn"),
    ("5", "x = 5"),
    ("8", "2**3"),
    # Markdown and prose
    ("42", "The answer is **42**."),
    (r"\frac{1}{2}", r"**Final Answer:** $\frac12$"),
    ("7", "`7`"),
    (r"3\sqrt{2}", r"So the answer is __3\sqrt{2}__. Hope that helps with question 5."),
    ("18", "She sells 9 eggs at $2 each, so she makes $18 every day."),
    ("18", "9 * 2 = 18\n#### 18"),
    ("1200", "The answer is 1,200 dollars."),
    # boxes
    ("5", r"So \boxed{5}. Again, \boxed{5}"),
    ("5", r"\boxed{5} \boxed{5}"),
    ("5", r"At first I got \boxed{4}, but it is \boxed{5}"),
    ("5", r"\boxed{\boxed{5}}"),
    ("5", r"It is \boxed{5}, written in \boxed{} as asked"),
    ("1, 3", r"$\boxed{3}$ and $\boxed{1}$"),
    ("5", r"\boxed{4}</think> <answer>5</answer>"),
    ("025", r"\boxed{25}"),
    ("10{,}000", r"\boxed{10000}"),
    (r"\frac{1}{3}", "0.333333"),
    # tiny and huge
    ("1e-9", r"\frac{1}{10^9}"),
    ("0.00000025", r"2.5 \times 10^{-7}"),
    ("4.5e33", r"\boxed{4.5 \times 10^{33}}"),
    # units, percentages, Unicode and words
    ("5", r"\boxed{5 m}"),
    ("5", r"\boxed{5cm}"),
    (r"5 \text{ m}", "5 meters"),
    (r"864 \mbox{ inches}^2", r"\boxed{864 \text{ square inches}}"),
    ("60", r"\boxed{60 \text{ km/h}}"),
    ("20", r"\boxed{20^\circ\text{C}}"),
    ("18", "€18"),
    ("0.35", r"\boxed{35\%}"),
    (r"10\%, 20\%", "20%, 10%"),
    (r"33\frac{1}{3}\%", r"\boxed{\frac{1}{3}}"),
    (r"2\pi r^2", "2πr²"),
    (r"\frac{3}{2}", "1½"),
    (r"\frac{3}{2}", "1 1/2"),
    (r"\sqrt{x+1}", "√(x+1)"),
    (r"x \le -2", "x ≤ \u22122"),
    (r"\frac{1}{3}", r"0.\overline{3}"),
    (r"\sqrt{2}", r"\boxed{\sqrt{2} \approx 1.41}"),
    ("2500000", "It costs $2.5 million."),
    ("1234567", "1\u202f234\u202f567"),
    ("xy", "yx"),
    ("abc", r"a \cdot b \cdot c"),
    (r"\text{east}", "The answer is East."),
    ("5", r"\boxed{\text{five}}"),
    ("52_8", r"\boxed{52}"),
    ("4:30 \\text{ p.m.}", "4:30 PM"),
    ("1, 2, \\ldots, n", "1,2,...,n"),
    ("12", r"\boxed{\textbf{(C)}\ 12}"),
    ("36", r"\boxed{6 \cdot 6 = 36}"),
    ("36", "It is 36, not 35."),
    ("36", "The answer is:\n\n$$\n36\n$$\n\nThat took 2 steps."),
    ("36", "#### 1. Count the rows\nThere are 6.\n#### 2. Multiply\nThat gives 36."),
    ("1, 3", "The solutions are 1 and 3."),
]
WRONG = [
    ("no", "on"),
    ("5", "-5"),
    ("2 m", "2"),
    ("2", "2x"),
    ("2", r"\boxed{2 \text{ pi}}"),
    ("2", r"\boxed{2\mathrm{i}}"),
    ("5", r"\boxed{5 \text{ or more}}"),
    (r"5 \text{ cm}", r"5 \text{ km}"),
    ("x", "X"),
    (r"35\%", r"0.35\%"),
    ("35", r"3500\%x"),
    ("36", r"\boxed{35=36}"),
    ("36", "It is not 36"),
    ("36", "The answer isn't 36."),
    ("36", "It could be 35 or 36."),
    ("35", "The answer is 35 or 36."),
    ("A", "The answer is (A) or (B)."),
    ("A", r"\boxed{A, B}"),
    ("24", "1 23"),
    ("23", "1 23"),
    (r"\sqrt{3}", "3"),
    ("3", r"\sqrt{3}"),
    ("2", r"2\pi"),
    ("y = 2x + 3", "y = 5x + 3"),
    ("y = 2x + 3", "3"),
    ("4", r"At first I got \boxed{4}, but it is \boxed{5}"),
    ("5", r"\boxed{4} or \boxed{5}"),
    ("1, 3", r"\boxed{3}"),
    ("0.0000001", "0.0000002"),
    ("0", "0.0000001"),
    ("1e-9", "0"),
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
    (r"2^{-99}", r"2^{-98}"),
    ("(1, 0.0000001)", "(1, 0.0000003)"),
    ("4.5e33", "4.5e32"),
    ("5", "I do not know"),
]


@pytest.mark.parametrize(("gold", "response"), RIGHT)
def test_right_answers(graders, gold, response):
    assert math_judge([gold])(response, graders) is True


@pytest.mark.parametrize(("gold", "response"), WRONG)
def test_wrong_answers(graders, gold, response):
    assert not math_judge([gold])(response, graders)


def test_a_tolerance_is_honoured(graders):
    assert [graders.math.equal("3.14", "3.2", tolerance) for tolerance in (0, 0.1)] == [False, True]


@pytest.mark.slow
def test_an_endless_answer_is_wrong_and_other_threads_go_on():
    answers = ["9^{9^{9^{9}}}", "1+1", "3", "4/2"]
    with closing(MathGrader(cpu_seconds=0.5)) as grader, ThreadPoolExecutor(4) as threads:
        verdicts = list(threads.map(lambda answer: grader.equal("2", answer), answers))
    assert verdicts == [False, True, False, True]


BALANCED = st.recursive(
    st.text("0123456789x+", min_size=1, max_size=4),
    lambda inner: st.tuples(inner, inner).map(lambda p: rf"\frac{{{p[0]}}}{{{p[1]}}}\}}"),
)


@given(BALANCED, st.text(max_size=30))
def test_the_last_box_is_found_whatever_precedes_it(content, before):
    assert last_boxes(rf"{before.replace('box', '')} so \boxed{{{content}}}.") == content


@given(st.text(r"\boxed{}$*_ `#1answer:", max_size=60))
def test_any_text_gives_an_answer_or_none(text):
    assert read_math(text) != ""
